//! The phase in which bytes move between the ranks and the aggregators. It holds nothing that is under way, so it
//! can be dropped at any moment.

use adio_core::sync::Step;
use adio_core::{Direction, Result};

use super::aggregator::Aggregator;
use super::contribution::Contribution;
use super::local_pieces::LocalPieces;
use super::mailbox::Mailbox;
use super::protocol::{ExchangeEvent, Packet, Tag};
use super::schedule::Schedule;
use super::sender::Sender;
use crate::plans::Piece;

pub(super) struct Shuffle {
    schedule: Schedule,
    access: Contribution,
    local_pieces: LocalPieces,
    sender: Sender,
    aggregator: Option<Aggregator>,
}

impl Shuffle {
    /// Greets the aggregators of other nodes that will hear from this rank.
    pub(super) fn new(schedule: Schedule, access: Contribution, pieces: Vec<Piece>, mailbox: &mut Mailbox) -> Self {
        let node_ranks = &schedule.aggregators.node_ranks;
        let is_near = |piece: &Piece| node_ranks[piece.aggregator].is_some() || schedule.place_in_pool(piece).is_some();
        let (near, far) = pieces.into_iter().partition(is_near);
        Self {
            local_pieces: LocalPieces::new(&schedule, near),
            sender: Sender::new(&schedule, far, mailbox),
            aggregator: schedule.own_place().map(|place| Aggregator::new(&schedule, place)),
            schedule,
            access,
        }
    }

    pub(super) fn handle(&mut self, event: ExchangeEvent) -> Result<()> {
        let Self { schedule, access, sender, .. } = self;
        match (event, schedule.direction, &mut self.aggregator) {
            (ExchangeEvent::Sent(data @ Packet { tag: Tag::Data, .. }), Direction::Write, _) => {
                sender.on_data(access, data, 0)
            }
            (ExchangeEvent::Received(data @ Packet { tag: Tag::Data, .. }, len), Direction::Read, _) => {
                sender.on_data(access, data, len);
            }
            (ExchangeEvent::Received(packet, _), _, Some(Aggregator { remote_pieces, .. })) => match packet.tag {
                Tag::Hello => remote_pieces.on_hello(&packet)?,
                Tag::Header => remote_pieces.on_header(packet),
                _ => remote_pieces.on_data(schedule, packet),
            },
            (ExchangeEvent::Sent(reply @ Packet { tag: Tag::Data, .. }), _, Some(Aggregator { remote_pieces, .. })) => {
                remote_pieces.on_data(schedule, reply);
            }
            (ExchangeEvent::Served(round, file_end), _, Some(aggregator)) => {
                aggregator.on_served(schedule, round, file_end)
            }
            _ => {}
        }
        Ok(())
    }

    /// Ends with the lowest offset at which this rank's reads met the end of the file, or the store's first failure.
    pub(super) fn advance(&mut self, mailbox: &mut Mailbox) -> Result<Step<Result<u64>>> {
        let Self { schedule, access, local_pieces, sender, aggregator } = self;
        // Others wait for this rank's messages, so they leave before it turns to anything else.
        if sender.advance(schedule, access, mailbox)? {
            return Ok(Step::Advanced);
        }
        let advanced = local_pieces.advance(schedule, access)?
            | aggregator.as_mut().map_or(Ok(false), |aggregator| aggregator.advance(schedule, mailbox))?;
        let is_done = local_pieces.is_done()
            && sender.is_done()
            && aggregator.iter().all(Aggregator::is_done)
            && mailbox.sends + mailbox.receives == 0;
        Ok(match (is_done, advanced) {
            (true, _) => Step::Done(aggregator.take().map_or(Ok(u64::MAX), |aggregator| aggregator.file_end)),
            (false, true) => Step::Advanced,
            (false, false) => Step::Stalled,
        })
    }
}
