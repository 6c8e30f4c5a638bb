//! A rank's pieces for the aggregators of other nodes. Each travels as a header with its clipped layout, and a
//! message with its bytes that uses the program's own buffer where that is contiguous.

use std::collections::BTreeMap;

use adio_core::Direction;
use adio_core::access::Access;
use adio_core::wire::encode;

use super::budget::Budget;
use super::mailbox::Mailbox;
use super::protocol::{ExchangeAction, Packet, PieceHeader, Tag};
use super::schedule::Schedule;
use crate::fault;
use crate::plans::Piece;

pub(super) struct Sender {
    /// Last first, each with the round of the next piece for the same aggregator.
    pieces: Vec<(Piece, Option<u64>)>,
    unsent: usize,
    budget: Budget,
}

impl Sender {
    /// Tells each aggregator that will get a piece the round of the first.
    pub(super) fn new(schedule: &Schedule, pieces: Vec<Piece>, mailbox: &mut Mailbox) -> Self {
        let mut first_rounds = BTreeMap::new();
        let with_next = |piece: Piece| {
            let next = first_rounds.insert(piece.aggregator, piece.round);
            (piece, next)
        };
        let pieces: Vec<_> = pieces.into_iter().rev().map(with_next).collect();
        for (aggregator, round) in first_rounds {
            fault::point();
            mailbox.post(ExchangeAction::Send(Packet::new(
                schedule.aggregators.ranks[aggregator],
                Tag::Hello,
                encode(&round),
            )));
        }
        Self { unsent: pieces.len(), pieces, budget: Budget::new(schedule.rounds) }
    }

    pub(super) fn has_sent_all(&self) -> bool {
        self.unsent == 0
    }

    /// Sends what the budget allows, and returns whether there was anything.
    pub(super) fn advance(&mut self, schedule: &Schedule, access: &Access, mailbox: &mut Mailbox) -> bool {
        let before = self.unsent;
        while self.unsent > 0 && self.budget.has_room() {
            self.unsent -= 1;
            self.send(schedule, access, mailbox);
        }
        self.unsent < before
    }

    fn send(&mut self, schedule: &Schedule, access: &Access, mailbox: &mut Mailbox) {
        let (Piece { round, aggregator, data }, next_round) = self.pieces[self.unsent].clone();
        let (peer, Access { direction, file, memory }) = (schedule.aggregators.ranks[aggregator], access.part(data));
        self.budget.spend(memory.len());
        let lent = memory.contiguous();
        let mut staging = if lent.is_some() { Vec::new() } else { self.budget.buffer(memory.len()) };
        if direction == Direction::Write && lent.is_none() {
            memory.pack(&mut staging);
        }
        // The data goes first, so that an aggregator that has the header never waits for this rank to pack, and
        // a reply always finds its receive.
        let data = Packet { peer, tag: Tag::Data, piece: self.unsent, staging, lent };
        mailbox.post(if direction == Direction::Write {
            ExchangeAction::Send(data)
        } else {
            ExchangeAction::Receive(data)
        });
        fault::point();
        let mut header = encode(&PieceHeader { round, next_round });
        file.encode(&mut header);
        mailbox.post(ExchangeAction::Send(Packet::new(peer, Tag::Header, header)));
    }

    /// A piece's bytes have left, or `received` of them have come.
    pub(super) fn on_data(&mut self, access: &Access, packet: Packet, received: usize) {
        let memory = access.memory.part(self.pieces[packet.piece].0.data.clone());
        if packet.lent.is_none() && received > 0 {
            memory.part(0..received as u64).unpack(&packet.staging[..received]);
        }
        self.budget.refund(memory.len(), packet.staging);
    }
}
