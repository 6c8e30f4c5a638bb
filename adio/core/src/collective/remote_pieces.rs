//! An aggregator's work for the ranks of other nodes: it stands in for them at its shared buffers.

use std::collections::{BTreeMap, VecDeque};

use super::exchange::{Chunk, Exchange};
use super::network::{Budget, Message, NEVER, copy_packed, decode_header};
use super::{Network, Tag};
use crate::Direction;
use crate::layout::Footprint;

/// How many ranks are asked for a header before other work gets its turn.
const PROBES_AT_A_TIME: usize = 64;

/// One piece of another node's rank.
struct RemotePiece {
    rank: usize,
    chunk: Chunk,
    file: Footprint,
}

pub(super) struct RemotePieces<'a> {
    exchange: &'a Exchange<'a>,
    network: &'a dyn Network,
    aggregator: usize,
    /// By round, the ranks whose next header is for that round.
    expected: BTreeMap<u64, VecDeque<usize>>,
    /// Writes whose bytes are on their way here.
    arriving: Vec<(RemotePiece, Message)>,
    /// By round, the reads that wait for their chunk. They are answered in that order, as their ranks expect.
    unanswered: BTreeMap<u64, Vec<RemotePiece>>,
    replies: Vec<(u64, Message)>,
    budget: Budget,
}

impl<'a> RemotePieces<'a> {
    pub(super) fn new(
        exchange: &'a Exchange<'a>,
        network: &'a dyn Network,
        aggregator: usize,
        first_rounds: Vec<(usize, u64)>,
    ) -> Self {
        let mut expected = BTreeMap::<u64, VecDeque<usize>>::new();
        first_rounds.into_iter().for_each(|(rank, round)| expected.entry(round).or_default().push_back(rank));
        let budget = Budget::new(exchange.rounds.buffer_size() / 2);
        Self {
            exchange,
            network,
            aggregator,
            expected,
            arriving: Vec::new(),
            unanswered: BTreeMap::new(),
            replies: Vec::new(),
            budget,
        }
    }

    /// The first round that still lacks a remote rank's bytes or request.
    pub(super) fn first_unoffered(&self) -> u64 {
        let arriving = self.arriving.iter().map(|(piece, _)| piece.chunk.round);
        self.expected.keys().next().copied().into_iter().chain(arriving).min().unwrap_or(NEVER)
    }

    /// The first round whose buffer is still needed for a reply.
    pub(super) fn first_unanswered(&self) -> u64 {
        self.unanswered.keys().next().copied().unwrap_or(NEVER)
    }

    pub(super) fn is_done(&self) -> bool {
        self.first_unoffered() == NEVER && self.unanswered.is_empty() && self.replies.is_empty()
    }

    /// Serves the rounds below `limit`, which have buffers. Returns whether anything moved.
    pub(super) fn advance(&mut self, limit: u64) -> bool {
        let open_rounds: Vec<u64> = self.expected.range(..limit).map(|(&round, _)| round).collect();
        let admitted = open_rounds.into_iter().fold(false, |admitted, round| self.admit(round) | admitted);
        admitted | self.unpack_arrivals() | self.answer()
    }

    fn admit(&mut self, round: u64) -> bool {
        let mut ranks = self.expected.remove(&round).unwrap_or_default();
        let before = ranks.len();
        for _ in 0..before.min(PROBES_AT_A_TIME) {
            let Some(rank) = self.budget.has_room().then(|| ranks.pop_front()).flatten() else { break };
            match self.network.try_receive(Some(rank), Tag::Header) {
                Some((_, header)) => self.accept(rank, round, &header),
                None => ranks.push_back(rank),
            }
        }
        let admitted = ranks.len() < before;
        if !ranks.is_empty() {
            self.expected.insert(round, ranks);
        }
        admitted
    }

    fn accept(&mut self, rank: usize, round: u64, header: &[u8]) {
        let (next_round, file) = decode_header(header);
        if next_round != NEVER {
            self.expected.entry(next_round).or_default().push_back(rank);
        }
        let file = file.expect("a layout decodes as it was encoded");
        let piece = RemotePiece { rank, chunk: self.exchange.chunk(round, self.aggregator), file };
        self.exchange.claim(piece.chunk, &piece.file);
        match self.exchange.direction {
            Direction::Read => self.unanswered.entry(round).or_default().push(piece),
            Direction::Write => {
                self.budget.spend(piece.file.len());
                let message = Message::receive(self.network, rank, self.budget.buffer(piece.file.len()));
                self.arriving.push((piece, message));
            }
        }
    }

    fn unpack_arrivals(&mut self) -> bool {
        let mut unpacked = false;
        for (RemotePiece { chunk, file, .. }, mut message) in
            self.arriving.extract_if(.., |(_, message)| message.arrived().is_some())
        {
            let (len, window) = (file.len(), chunk.slot(self.exchange.arena()).bytes);
            let _copying = self.exchange.time_copying();
            // SAFETY: the round counts as unoffered, so its slot is not being written out.
            unsafe { copy_packed(Direction::Write, file, &mut message.bytes, window, chunk.origin) };
            self.budget.refund(len, message);
            unpacked = true;
        }
        unpacked
    }

    fn answer(&mut self) -> bool {
        let mut advanced = false;
        for (len, message) in self.replies.extract_if(.., |(_, message)| message.arrived().is_some()) {
            self.budget.refund(len, message);
            advanced = true;
        }
        while self.budget.has_room() && self.reply_to_first().is_some() {
            advanced = true;
        }
        advanced
    }

    fn reply_to_first(&mut self) -> Option<()> {
        let mut pieces = self.unanswered.first_entry()?;
        let slot = pieces.get().last()?.chunk.slot(self.exchange.arena());
        let valid_end = slot.state.valid_end()?;
        let RemotePiece { rank, chunk, file } = pieces.get_mut().pop()?;
        if pieces.get().is_empty() {
            pieces.remove();
        }
        let len = file.bytes_below(valid_end);
        let mut packed = self.budget.buffer(len);
        let _copying = self.exchange.time_copying();
        // SAFETY: the slot is filled, and only this thread can release it.
        unsafe { copy_packed(Direction::Read, file.part(0..len), &mut packed, slot.bytes, chunk.origin) };
        self.budget.spend(len);
        self.replies.push((len, Message::send(self.network, rank, Tag::Data, packed)));
        Some(())
    }
}
