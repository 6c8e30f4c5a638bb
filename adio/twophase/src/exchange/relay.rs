//! A relay: the rank that stands in, at its node's pool, for the aggregators of other nodes.
//!
//! The node's ranks treat a pooled chunk as they do one of their own aggregators'. Once all have moved past it, the
//! relay sends their bytes, or their request, as one piece. A request holds no buffer while it is under way.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::Direction;

use super::budget::Budget;
use super::schedule::{POOL_SLOTS, Schedule};
use crate::node::Extents;

#[derive(Default)]
pub(super) struct Relay {
    /// The reads that have been asked for and not yet delivered, in order.
    awaited: VecDeque<AwaitedReply>,
    /// The places in the pool of those that have been delivered, and that some rank may not have taken.
    delivered: VecDeque<usize>,
}

struct AwaitedReply {
    place: usize,
    extents: Extents,
    /// The buffer, and how many bytes have come.
    reply: Option<(Vec<u8>, usize)>,
}

impl Relay {
    pub(super) fn is_done(&self) -> bool {
        self.awaited.is_empty() && self.delivered.is_empty()
    }

    /// What the node has claimed of a pooled chunk, once every rank has moved past it, and a buffer for the message.
    pub(super) fn collect(schedule: &Schedule, place: usize, budget: &mut Budget) -> Option<(Extents, Vec<u8>)> {
        let memory = &schedule.memory;
        (memory.least(|cursors| &cursors.offered) > schedule.pooled[place]).then_some(())?;
        let (chunk, arena) = (schedule.pooled_chunk(place), schedule.arena());
        let state = chunk.slot(arena).state;
        let extents = state.round().map(|_| chunk.coverage(arena).take(&state.bounds())).unwrap_or_default();
        state.unclaim();
        let mut staging = budget.buffer(extents.len());
        if schedule.direction == Direction::Write {
            let _copying = schedule.time_copying();
            // SAFETY: every rank has moved past this chunk, and none gets the slot again before the cursor rises.
            unsafe { extents.copy(Direction::Read, &mut staging, chunk.slot(arena).bytes, chunk.origin) };
        }
        memory.advance(&memory.cursors(schedule.node_rank).collected, place as u64 + 1);
        Some((extents, staging))
    }

    pub(super) fn expect(&mut self, place: usize, extents: Extents) {
        self.awaited.push_back(AwaitedReply { place, extents, reply: None });
    }

    pub(super) fn on_reply(&mut self, place: usize, staging: Vec<u8>, received: usize) {
        let awaited = self.awaited.iter_mut().find(|awaited| awaited.place == place);
        awaited.expect("it was asked for").reply = Some((staging, received));
    }

    /// Hands replies to the node's ranks as slots come free. Returns whether anything moved.
    pub(super) fn advance(&mut self, schedule: &Schedule, budget: &mut Budget) -> bool {
        let mut advanced = false;
        while self.release(schedule).or_else(|| self.deliver(schedule, budget)).is_some() {
            advanced = true;
        }
        advanced
    }

    fn release(&mut self, schedule: &Schedule) -> Option<()> {
        let place = *self.delivered.front()?;
        (schedule.memory.least(|cursors| &cursors.taken) > schedule.pooled[place]).then_some(())?;
        schedule.pooled_chunk(place).slot(schedule.arena()).state.empty();
        self.delivered.pop_front().map(drop)
    }

    fn deliver(&mut self, schedule: &Schedule, budget: &mut Budget) -> Option<()> {
        let next = self.awaited.front_mut()?;
        self.delivered.front().is_none_or(|oldest| next.place < oldest + POOL_SLOTS).then_some(())?;
        let (mut staging, received) = next.reply.take()?;
        let AwaitedReply { place, extents, .. } = self.awaited.pop_front()?;
        let chunk = schedule.pooled_chunk(place);
        let (_copying, slot) = (schedule.time_copying(), chunk.slot(schedule.arena()));
        // SAFETY: every rank has taken the slot's last chunk, and none looks at this one before the cursor rises.
        unsafe { extents.copy(Direction::Write, &mut staging, slot.bytes, chunk.origin) };
        slot.state.fill(extents.offset_of(received as u64).unwrap_or(extents.bounds().end));
        schedule.memory.cursors(schedule.node_rank).delivered.store(place as u64 + 1, SeqCst);
        schedule.memory.events().notify();
        self.delivered.push_back(place);
        budget.refund(staging.len() as u64, staging);
        Some(())
    }
}
