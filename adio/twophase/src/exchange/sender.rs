//! What a rank sends to the aggregators of other nodes: the pieces that it alone has of a chunk and, as a relay, the
//! node's pooled ones. Each travels as a header and a message with its bytes. A piece of the rank's own uses the
//! program's buffer where that is contiguous.

use std::collections::BTreeMap;
use std::ops::Range;

use adio_core::wire::encode;
use adio_core::{Direction, Result};

use super::budget::Budget;
use super::contribution::Contribution;
use super::mailbox::Mailbox;
use super::protocol::{ExchangeAction, Packet, PieceHeader, Tag};
use super::relay::Relay;
use super::schedule::Schedule;
use crate::fault;
use crate::node::Extents;
use crate::plans::Piece;

#[derive(Clone)]
enum Origin {
    /// These of the access's data bytes.
    Own(Range<u64>),
    /// The chunk at this place in the pool.
    Pool(usize),
    /// The aggregator expects a piece, and the node's only rank has none.
    Nothing,
}

#[derive(Clone)]
struct Outgoing {
    turn: u64,
    origin: Origin,
    /// The round of the next for the same aggregator.
    next_round: Option<u64>,
}

pub(super) struct Sender {
    outgoing: Vec<Outgoing>,
    sent: usize,
    relay: Relay,
    budget: Budget,
}

impl Sender {
    pub(super) fn new(schedule: &Schedule, pieces: Vec<Piece>, mailbox: &mut Mailbox) -> Self {
        let own = pieces.into_iter().map(|piece| (schedule.domains.turn(&piece), Origin::Own(piece.data)));
        let relayed = (0..schedule.pooled.len()).filter(|&place| schedule.relay_of(place) == schedule.node_rank);
        let all = own.chain(relayed.map(|place| (schedule.pooled[place], Origin::Pool(place))));
        let mut outgoing: Vec<_> = all.map(|(turn, origin)| Outgoing { turn, origin, next_round: None }).collect();
        outgoing.sort_by_key(|outgoing| outgoing.turn);
        match schedule.far_sole_turn() {
            None => Self::greet(schedule, &mut outgoing, mailbox),
            Some(turn) if outgoing.is_empty() && schedule.is_alone_on_node() => {
                outgoing.push(Outgoing { turn, origin: Origin::Nothing, next_round: None });
            }
            Some(_) => {}
        }
        Self { outgoing, sent: 0, relay: Relay::default(), budget: Budget::new(schedule.rounds) }
    }

    /// Tells each aggregator that will get a piece the round of the first.
    fn greet(schedule: &Schedule, outgoing: &mut [Outgoing], mailbox: &mut Mailbox) {
        let mut first_rounds = BTreeMap::new();
        for Outgoing { turn, next_round, .. } in outgoing.iter_mut().rev() {
            let (round, aggregator) = schedule.domains.of_turn(*turn);
            *next_round = first_rounds.insert(aggregator, round);
        }
        for (aggregator, round) in first_rounds {
            fault::point();
            let hello = Packet::new(schedule.aggregators.ranks[aggregator], Tag::Hello, encode(&round));
            mailbox.post(ExchangeAction::Send(hello));
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.sent == self.outgoing.len() && self.relay.is_done()
    }

    /// Sends what the budget allows, and returns whether anything moved.
    pub(super) fn advance(
        &mut self,
        schedule: &Schedule,
        access: &Contribution,
        mailbox: &mut Mailbox,
    ) -> Result<bool> {
        let mut advanced = self.relay.advance(schedule, &mut self.budget);
        while self.budget.has_room() && self.send_next(schedule, access, mailbox)? {
            advanced = true;
        }
        Ok(advanced)
    }

    fn send_next(&mut self, schedule: &Schedule, access: &Contribution, mailbox: &mut Mailbox) -> Result<bool> {
        let Some(Outgoing { turn, origin, next_round }) = self.outgoing.get(self.sent).cloned() else {
            return Ok(false);
        };
        let ((round, aggregator), is_write) = (schedule.domains.of_turn(turn), schedule.direction == Direction::Write);
        let peer = schedule.aggregators.ranks[aggregator];
        let pooled = |extents, staging| {
            (Packet::new(peer, Tag::Data, staging), encode(&PieceHeader { round, next_round, pooled: Some(extents) }))
        };
        let (mut data, header) = match origin {
            Origin::Own(data) => {
                let mut header = encode(&PieceHeader { round, next_round, pooled: None });
                access.file().part(data.clone()).encode(&mut header);
                (self.own_packet(peer, access, data)?, header)
            }
            Origin::Pool(place) => {
                let Some((extents, staging)) = Relay::collect(schedule, place, &mut self.budget) else {
                    return Ok(false);
                };
                if !is_write && extents.len() > 0 {
                    self.relay.expect(place, extents.clone());
                }
                pooled(extents, staging)
            }
            Origin::Nothing => pooled(Extents::default(), Vec::new()),
        };
        data.piece = self.sent;
        self.sent += 1;
        let len = data.bytes().len() as u64;
        // The data goes first, so that an aggregator that has the header never waits for this rank to pack, and
        // a reply always finds its receive.
        if len > 0 {
            self.budget.spend(len);
            mailbox.post(if is_write { ExchangeAction::Send(data) } else { ExchangeAction::Receive(data) });
        }
        fault::point();
        mailbox.post(ExchangeAction::Send(Packet::new(peer, Tag::Header, header)));
        Ok(true)
    }

    /// The message that has the rank's own `data` bytes, or takes them.
    fn own_packet(&mut self, peer: usize, access: &Contribution, data: Range<u64>) -> Result<Packet> {
        let staging = match access {
            Contribution::InMemory(access) => {
                let memory = access.memory.part(data);
                if let lent @ Some(_) = memory.contiguous() {
                    return Ok(Packet { lent, ..Packet::new(peer, Tag::Data, Vec::new()) });
                }
                let mut staging = self.budget.buffer(memory.len());
                if access.direction == Direction::Write {
                    memory.pack(&mut staging);
                }
                staging
            }
            Contribution::FromSource(file, source) => {
                let mut staging = self.budget.buffer(data.end - data.start);
                source.pack(&file.part(data), &mut staging)?;
                staging
            }
        };
        Ok(Packet::new(peer, Tag::Data, staging))
    }

    /// A piece's bytes have left, or `received` of them have come.
    pub(super) fn on_data(&mut self, access: &Contribution, mut packet: Packet, received: usize) {
        match (&self.outgoing[packet.piece].origin, access) {
            (&Origin::Pool(place), _) if access.direction() == Direction::Read => {
                return self.relay.on_reply(place, packet.staging, received);
            }
            (Origin::Own(data), Contribution::InMemory(access)) if packet.lent.is_none() && received > 0 => {
                access.memory.part(data.start..data.start + received as u64).unpack(&packet.staging[..received]);
            }
            _ => {}
        }
        self.budget.refund(packet.bytes().len() as u64, packet.staging);
    }
}
