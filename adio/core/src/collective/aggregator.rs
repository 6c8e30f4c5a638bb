//! An aggregator: reads or writes each of its chunks once every rank has moved past it, then frees the buffer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Network;
use super::arena::Arena;
use super::exchange::{Chunk, Exchange};
use super::network::NEVER;
use super::remote_pieces::RemotePieces;
use crate::access::Access;
use crate::driver::Handle;
use crate::hints::Hints;
use crate::layout::{Footprint, Layout};
use crate::memory::Buffer;
use crate::sync::{Ticket, WorkQueue};
use crate::{Direction, Result, catch_panic, independent};

pub(super) struct Aggregator<'a> {
    exchange: &'a Exchange<'a>,
    place: usize,
    remote_pieces: Option<RemotePieces<'a>>,
    /// Where I/O waits for a network, workers do it, and this thread goes on with the exchange.
    workers: Option<WorkQueue>,
    /// The rounds whose I/O has begun. Each ticket gives the offset at which the file ended, if it did.
    served: BTreeMap<u64, Ticket>,
    floor: u64,
    outcome: Result<()>,
    file_end: u64,
}

impl<'a> Aggregator<'a> {
    pub(super) fn new(
        exchange: &'a Exchange<'a>,
        place: usize,
        network: Option<&'a dyn Network>,
        remote_pieces: Vec<(usize, u64)>,
    ) -> Self {
        let store = exchange.job.store;
        let is_near =
            store.capabilities().cheap_calls || (store.cache().is_some() && exchange.direction == Direction::Write);
        Self {
            exchange,
            place,
            remote_pieces: network.map(|network| RemotePieces::new(exchange, network, place, remote_pieces)),
            workers: (!is_near).then(|| WorkQueue::new(2)),
            served: BTreeMap::new(),
            floor: 0,
            outcome: Ok(()),
            file_end: u64::MAX,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.floor == NEVER && self.remote_pieces.iter().all(RemotePieces::is_done)
    }

    /// The first failure, and the lowest offset at which a read met the end of the file.
    pub(super) fn finish(self) -> (Result<()>, u64) {
        (self.outcome, self.file_end)
    }

    pub(super) fn advance(&mut self) -> bool {
        let Exchange { memory, domains, node_rank, .. } = self.exchange;
        let limit = self.floor.saturating_add(self.exchange.depth());
        let visited = self.remote_pieces.as_mut().is_some_and(|remote_pieces| remote_pieces.advance(limit));

        // Read before the slots: whatever was claimed below this round is visible by then.
        let unoffered = domains.round_from(memory.least(|cursors| &cursors.offered), self.place);
        let unoffered = unoffered.min(self.remote_pieces.as_ref().map_or(NEVER, RemotePieces::first_unoffered));
        let due = self.claimed_rounds().filter(|round| *round < unoffered && !self.served.contains_key(round)).min();
        if let Some(round) = due {
            self.serve(round);
        }
        let released = self.release();

        let floor = self.claimed_rounds().fold(unoffered, u64::min);
        let has_risen = std::mem::replace(&mut self.floor, floor) != floor;
        memory.advance(&memory.cursors(*node_rank).floor, floor);
        visited || due.is_some() || released || has_risen
    }

    fn claimed_rounds(&self) -> impl Iterator<Item = u64> {
        let slots = (0..self.exchange.depth()).map(|round| self.exchange.chunk(round, self.place));
        slots.filter_map(|chunk| chunk.slot(self.exchange.arena()).state.round())
    }

    fn serve(&mut self, round: u64) {
        let Exchange { job, memory, direction, .. } = self.exchange;
        let service = Service {
            store: job.store.clone(),
            arena: self.exchange.arena().clone(),
            chunk: self.exchange.chunk(round, self.place),
            least_size: job.least_size,
        };
        let (direction, has_failed) = (*direction, self.outcome.is_err());
        let work =
            move || if direction == Direction::Read { service.read(has_failed) } else { service.write(has_failed) };
        let ticket = match &self.workers {
            Some(workers) => workers.spawn(work),
            None => Ticket::finished(work()),
        };
        let memory = memory.clone();
        ticket.on_finish(move |_| memory.events().notify());
        self.served.insert(round, ticket);
    }

    /// Frees the slots whose I/O has ended and whose bytes have been taken.
    fn release(&mut self) -> bool {
        let Exchange { memory, domains, .. } = self.exchange;
        let untaken = domains.round_from(memory.least(|cursors| &cursors.taken), self.place);
        let untaken = untaken.min(self.remote_pieces.as_ref().map_or(NEVER, RemotePieces::first_unanswered));
        let mut released = false;
        for (round, ticket) in self.served.extract_if(..untaken, |_, ticket| ticket.is_finished()) {
            match ticket.wait() {
                Ok(file_end) => self.file_end = self.file_end.min(file_end),
                Err(error) => self.outcome = self.outcome.clone().and(Err(error)),
            }
            self.exchange.chunk(round, self.place).slot(self.exchange.arena()).state.release();
            released = true;
        }
        released
    }
}

/// The I/O of one chunk. After a failure the store is spared, but the slot still goes through its states.
struct Service {
    store: Arc<dyn Handle>,
    arena: Arc<Arena>,
    chunk: Chunk,
    least_size: u64,
}

impl Service {
    fn write(&self, has_failed: bool) -> Result<u64> {
        let slot = self.chunk.slot(&self.arena);
        let stretches = self.chunk.coverage(&self.arena).take(&slot.state.bounds());
        for stretch in stretches.into_iter().filter(|_| !has_failed) {
            let within = (stretch.start - self.chunk.origin) as usize..(stretch.end - self.chunk.origin) as usize;
            let (bytes, len) = (slot.bytes.part(within), stretch.end - stretch.start);
            // SAFETY: every rank has moved past this round, and none gets the slot again before it is released.
            let memory = unsafe { Buffer::new(bytes.as_ptr(), Layout::run(0, len)?) };
            let file = Footprint::new(&Layout::run(stretch.start as i64, len)?)?;
            let access = Access { direction: Direction::Write, file, memory };
            // No hint bears on one run.
            catch_panic(|| independent::transfer(&*self.store, &access, &Hints::default()))?;
        }
        Ok(u64::MAX)
    }

    fn read(&self, has_failed: bool) -> Result<u64> {
        let slot = self.chunk.slot(&self.arena);
        let wanted = slot.state.bounds();
        let within = (wanted.start - self.chunk.origin) as usize..(wanted.end - self.chunk.origin) as usize;
        let valid_end = catch_panic(|| {
            if has_failed {
                return Ok(wanted.start);
            }
            // SAFETY: no rank looks at the slot's bytes before it is marked as filled.
            let bytes = unsafe { slot.bytes.part(within).as_mut_slice() };
            let count = self.store.read_at(wanted.start, bytes)?;
            let valid_end = (wanted.start + count as u64).max(self.least_size.min(wanted.end));
            bytes[count..(valid_end - wanted.start) as usize].fill(0);
            Ok(valid_end)
        });
        slot.state.fill(*valid_end.as_ref().unwrap_or(&wanted.start));
        valid_end.map(|valid_end| if valid_end < wanted.end { valid_end } else { u64::MAX })
    }
}
