//! An aggregator's work for the ranks of other nodes: it stands in for them at its shared buffers.

use std::collections::{BTreeMap, VecDeque};

use adio_core::access::Access;
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::{Direction, Error, ErrorKind, Result, wire};
use serde::de::DeserializeOwned;

use super::budget::Budget;
use super::mailbox::Mailbox;
use super::protocol::{ExchangeAction, Packet, PieceHeader, Tag};
use super::schedule::{Chunk, NEVER, Schedule};
use crate::node::Extents;

/// One piece from another node.
struct RemotePiece {
    rank: usize,
    chunk: Chunk,
    shape: Shape,
}

/// Where a piece's bytes lie.
enum Shape {
    OfRank(Footprint),
    Pooled(Extents),
}

pub(super) struct RemotePieces {
    aggregator: usize,
    /// By round, how many announced pieces still lack their bytes or their request.
    unoffered: BTreeMap<u64, usize>,
    /// By round, the ranks whose next header is for that round. It is asked for once the round has a buffer.
    expected: BTreeMap<u64, Vec<usize>>,
    /// Headers that wait for room in the budget: at most one of each rank.
    headers: VecDeque<Packet>,
    /// By number, the writes whose bytes are on their way here.
    arriving: BTreeMap<usize, RemotePiece>,
    accepted: usize,
    /// By round, the reads that wait for their chunk. They are answered in that order, as their ranks expect.
    unanswered: BTreeMap<u64, Vec<RemotePiece>>,
    budget: Budget,
}

impl RemotePieces {
    pub(super) fn new(schedule: &Schedule, aggregator: usize) -> Self {
        let mut pieces = Self {
            aggregator,
            unoffered: BTreeMap::new(),
            expected: BTreeMap::new(),
            headers: VecDeque::new(),
            arriving: BTreeMap::new(),
            accepted: 0,
            unanswered: BTreeMap::new(),
            budget: Budget::new(schedule.rounds),
        };
        let sole_chunk = schedule.sole_turn.map(|turn| schedule.domains.of_turn(turn));
        if let Some((round, _)) = sole_chunk.filter(|&(_, its_aggregator)| its_aggregator == aggregator) {
            schedule.aggregators.last_ranks.iter().for_each(|&rank| pieces.expect(rank, round));
        }
        pieces
    }

    /// The first round that still lacks a remote rank's bytes or request.
    pub(super) fn first_unoffered(&self) -> u64 {
        self.unoffered.keys().next().copied().unwrap_or(NEVER)
    }

    /// The first round whose buffer is still needed for a reply.
    pub(super) fn first_unanswered(&self) -> u64 {
        self.unanswered.keys().next().copied().unwrap_or(NEVER)
    }

    pub(super) fn on_hello(&mut self, hello: &Packet) -> Result<()> {
        decode(&hello.staging).map(|(round, _)| self.expect(hello.peer, round))
    }

    pub(super) fn on_header(&mut self, header: Packet) {
        self.headers.push_back(header);
    }

    /// A write's bytes have come, or a reply has left.
    pub(super) fn on_data(&mut self, schedule: &Schedule, mut packet: Packet) {
        if schedule.direction == Direction::Write {
            let piece = self.arriving.remove(&packet.piece).expect("it was asked for");
            // SAFETY: the round counts as unoffered, so its slot is not being written out.
            unsafe { piece.copy(schedule, &mut packet.staging) };
            self.note_offered(piece.chunk.round);
        }
        self.budget.refund(packet.staging.len() as u64, packet.staging);
    }

    /// Serves the rounds below `limit`, which have buffers. Returns whether anything moved.
    pub(super) fn advance(&mut self, schedule: &Schedule, limit: u64, mailbox: &mut Mailbox) -> Result<bool> {
        let mut advanced = false;
        while self.budget.has_room()
            && let Some(header) = self.headers.pop_front()
        {
            self.accept(schedule, &header, mailbox)?;
            advanced = true;
        }
        for rank in self.expected.extract_if(..limit, |_, _| true).flat_map(|(_, ranks)| ranks) {
            mailbox.post(ExchangeAction::Probe(Some(rank), Tag::Header));
        }
        while self.budget.has_room() && self.reply_to_first(schedule, mailbox).is_some() {
            advanced = true;
        }
        Ok(advanced)
    }

    fn expect(&mut self, rank: usize, round: u64) {
        *self.unoffered.entry(round).or_default() += 1;
        self.expected.entry(round).or_default().push(rank);
    }

    fn note_offered(&mut self, round: u64) {
        let left = self.unoffered.get_mut(&round).expect("every piece is announced");
        *left -= 1;
        if *left == 0 {
            self.unoffered.remove(&round);
        }
    }

    fn accept(&mut self, schedule: &Schedule, header: &Packet, mailbox: &mut Mailbox) -> Result<()> {
        let (rank, (PieceHeader { round, next_round, pooled }, footprint)) = (header.peer, decode(&header.staging)?);
        next_round.into_iter().for_each(|next_round| self.expect(rank, next_round));
        let shape =
            pooled.map_or_else(|| Footprint::decode(footprint).map(Shape::OfRank), |it| Ok(Shape::Pooled(it)))?;
        let piece = RemotePiece { rank, chunk: schedule.chunk(round, self.aggregator), shape };
        if piece.len() == 0 {
            self.note_offered(round);
            return Ok(());
        }
        piece.claim(schedule);
        match schedule.direction {
            Direction::Read => {
                self.unanswered.entry(round).or_default().push(piece);
                self.note_offered(round);
            }
            Direction::Write => {
                self.accepted += 1;
                self.budget.spend(piece.len());
                let data = Packet::new(rank, Tag::Data, self.budget.buffer(piece.len()));
                mailbox.post(ExchangeAction::Receive(Packet { piece: self.accepted, ..data }));
                self.arriving.insert(self.accepted, piece);
            }
        }
        Ok(())
    }

    fn reply_to_first(&mut self, schedule: &Schedule, mailbox: &mut Mailbox) -> Option<()> {
        let mut pieces = self.unanswered.first_entry()?;
        let valid_end = pieces.get().last()?.chunk.slot(schedule.arena()).state.valid_end()?;
        let piece = pieces.get_mut().pop()?;
        if pieces.get().is_empty() {
            pieces.remove();
        }
        let mut packed = self.budget.buffer(piece.len());
        // SAFETY: the slot is filled, and only this aggregator can release it.
        unsafe { piece.copy(schedule, &mut packed) };
        packed.truncate(piece.bytes_below(valid_end) as usize);
        self.budget.spend(packed.len() as u64);
        mailbox.post(ExchangeAction::Send(Packet::new(piece.rank, Tag::Data, packed)));
        Some(())
    }
}

impl RemotePiece {
    fn len(&self) -> u64 {
        self.bytes_below(u64::MAX)
    }

    fn bytes_below(&self, offset: u64) -> u64 {
        match &self.shape {
            Shape::OfRank(file) => file.bytes_below(offset),
            Shape::Pooled(extents) => extents.bytes_below(offset),
        }
    }

    fn claim(&self, schedule: &Schedule) {
        match &self.shape {
            Shape::OfRank(file) => schedule.claim(self.chunk, file),
            Shape::Pooled(extents) => schedule.claim_pooled(self.chunk, extents),
        }
    }

    /// Copies the piece between its packed `bytes` and the buffer of its chunk.
    ///
    /// # Safety
    /// As for [`Access::copy`], with that buffer as the window.
    unsafe fn copy(&self, schedule: &Schedule, bytes: &mut [u8]) {
        let _copying = schedule.time_copying();
        let (direction, window, origin) =
            (schedule.direction, schedule.window(self.chunk, bytes.len() as u64), self.chunk.origin);
        match &self.shape {
            // SAFETY: by the caller's word.
            Shape::Pooled(extents) => unsafe { extents.copy(direction, bytes, window, origin) },
            Shape::OfRank(file) => {
                assert_eq!(file.len(), bytes.len() as u64);
                let (file, packed) =
                    (file.clone(), Layout::run(0, file.len()).expect("a slice's length is a valid run"));
                // SAFETY: the buffer is `bytes`, which outlive the copy; the window is the caller's to answer for.
                unsafe {
                    Access { direction, file, memory: Buffer::new(bytes.as_mut_ptr(), packed) }.copy(window, origin)
                }
            }
        }
    }
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8])> {
    wire::decode_start(bytes).ok_or_else(|| Error::new(ErrorKind::Internal, "another rank's message is damaged"))
}
