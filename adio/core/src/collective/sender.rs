//! A rank's pieces for the aggregators of other nodes. Each travels as a header with its clipped layout, and a
//! message with its bytes that uses the program's own buffer where that is contiguous.

use std::collections::BTreeMap;

use super::exchange::Exchange;
use super::network::{Budget, Message, NEVER, encode_header};
use super::{Network, Piece, Tag};
use crate::Direction;
use crate::access::Access;
use crate::memory::Buffer;

pub(super) struct Sender<'a> {
    network: &'a dyn Network,
    aggregators: &'a [usize],
    access: &'a Access,
    /// Last first, each with the round of the next piece for the same aggregator.
    unsent: Vec<(Piece, u64)>,
    first_rounds: BTreeMap<usize, u64>,
    flights: Vec<SentPiece>,
    budget: Budget,
}

struct SentPiece {
    header: Message,
    data: Message,
    memory: Buffer,
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        exchange: &Exchange<'a>,
        network: &'a dyn Network,
        access: &'a Access,
        pieces: Vec<Piece>,
    ) -> Self {
        let plan = exchange.job.plan;
        let mut first_rounds = BTreeMap::new();
        let with_next = |piece: Piece| {
            let next = first_rounds.insert(piece.aggregator, piece.round).unwrap_or(NEVER);
            (piece, next)
        };
        let unsent = pieces.into_iter().rev().map(with_next).collect();
        let budget = Budget::new(exchange.rounds.buffer_size() / 2);
        Self {
            network,
            aggregators: &plan.aggregators.ranks,
            access,
            unsent,
            first_rounds,
            flights: Vec::new(),
            budget,
        }
    }

    /// The rank of each aggregator that will get a piece, and the round of the first.
    pub(super) fn first_rounds(&self) -> Vec<(usize, u64)> {
        self.first_rounds.iter().map(|(&aggregator, &round)| (self.aggregators[aggregator], round)).collect()
    }

    pub(super) fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.flights.is_empty()
    }

    pub(super) fn advance(&mut self) -> bool {
        let mut advanced = false;
        let has_landed = |flight: &mut SentPiece| flight.data.arrived().is_some() && flight.header.arrived().is_some();
        for SentPiece { mut data, memory, .. } in self.flights.extract_if(.., has_landed) {
            if self.access.direction == Direction::Read && !data.bytes.is_empty() {
                let count = data.arrived().unwrap_or(0);
                memory.part(0..count as u64).unpack(&data.bytes[..count]);
            }
            self.budget.refund(memory.len(), data);
            advanced = true;
        }
        while self.budget.has_room()
            && let Some((piece, next_round)) = self.unsent.pop()
        {
            self.launch(piece, next_round);
            advanced = true;
        }
        advanced
    }

    fn launch(&mut self, piece: Piece, next_round: u64) {
        let (network, peer) = (self.network, self.aggregators[piece.aggregator]);
        let Access { direction, file, memory } = self.access.part(piece.data);
        self.budget.spend(memory.len());
        // The data goes first, so that an aggregator that has the header never waits for this rank to pack, and
        // a reply always finds its receive.
        let data = match (direction, memory.contiguous()) {
            // SAFETY: the program lends its buffer for the whole call, which outlasts the flight.
            (Direction::Write, Some(bytes)) => {
                Message::borrowing(unsafe { network.start_send(peer, Tag::Data, bytes) })
            }
            (Direction::Read, Some(bytes)) => {
                // SAFETY: as for the send.
                Message::borrowing(unsafe { network.start_receive(peer, Tag::Data, bytes) })
            }
            (Direction::Write, None) => {
                let mut packed = self.budget.buffer(memory.len());
                memory.pack(&mut packed);
                Message::send(network, peer, Tag::Data, packed)
            }
            (Direction::Read, None) => Message::receive(network, peer, self.budget.buffer(memory.len())),
        };
        let header = Message::send(network, peer, Tag::Header, encode_header(next_round, &file));
        self.flights.push(SentPiece { header, data, memory });
    }
}
