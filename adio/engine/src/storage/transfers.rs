//! What comes before and after a read or write, by its route.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_core::stats::PastCache;
use adio_core::sync::Ticket;
use adio_core::{Direction, Result, independent};

use adio_twophase::Plan;

use super::owners::Owners;
use super::state::Storage;
use super::visibility::ANYWHERE;
use crate::exchange::CachingClient;

impl Storage {
    /// Before any access to `bounds`.
    pub(crate) fn before_access(&self, direction: Direction, bounds: Range<u64>, is_atomic: bool) -> Result<()> {
        if !bounds.is_empty() {
            self.heed_missing(direction)?;
        }
        // What a read finds in a hole depends on later bytes too.
        let end = if direction == Direction::Read && !bounds.is_empty() { u64::MAX } else { bounds.end };
        self.await_other_opens(bounds.start..end, is_atomic)
    }

    /// A read fails while the file lacks data, and a write gives that up.
    pub(super) fn heed_missing(&self, direction: Direction) -> Result<()> {
        match &self.missing {
            Some(missing) => missing.before(direction, || {
                self.note_stale();
                self.global.refresh(ANYWHERE)
            }),
            None => Ok(()),
        }
    }

    /// The store for an access that stays on this node.
    pub(crate) fn on_node(&self) -> &Arc<dyn Handle> {
        if self.owners.is_some() { &self.global } else { &self.store }
    }

    /// Brings [`on_node`](Self::on_node) up to date for an access to `bounds`.
    pub(crate) fn before_on_node(&self, direction: Direction, bounds: Range<u64>) -> Result<()> {
        let reads = direction == Direction::Read;
        if let Some(owners) = self.owners.as_ref().filter(|_| !bounds.is_empty()) {
            // A read past the end of the global file may lie in a hole before a cached write.
            let needs_size = reads && owners.cached_end() > bounds.end && self.global.size()? < bounds.end;
            owners.await_flush(bounds.start..if needs_size { u64::MAX } else { bounds.end }, || self.note_stale())?;
        }
        if reads { self.refresh() } else { Ok(()) }
    }

    /// Starts to fetch `range` into the node's cache. Atomic reads would not look there.
    pub(crate) fn prefetch_range(&self, range: Range<u64>, is_atomic: bool) -> Result<Ticket> {
        match self.store.read_cache().filter(|cache| cache.fetches() && !is_atomic) {
            Some(cache) => {
                self.before_access(Direction::Read, range.clone(), false)?;
                self.refresh().map(|()| cache.prefetch(range))
            }
            None => Ok(Ticket::finished(Ok(0))),
        }
    }

    /// One rank's own access, on any thread.
    pub(crate) fn transfer_on_node(&self, access: &Access, hints: &Hints) -> Result<u64> {
        self.before_on_node(access.direction, access.file.bounds())?;
        self.count_past_owners(access);
        let moved = independent::transfer(&**self.on_node(), access, hints);
        self.note_transfer(access.direction, access.file.bounds());
        moved
    }

    /// The same in a blocking, independent call, which may find its bytes among those that other nodes have read ahead.
    pub(crate) fn transfer_alone(&self, access: &Access, hints: &Hints, is_atomic: bool) -> Result<u64> {
        match &self.joint_reading {
            Some(jointly) if !is_atomic && jointly.read(access) => Ok(access.file.len()),
            _ => self.transfer_on_node(access, hints),
        }
    }

    /// Tells the statistics of an `access` to [`on_node`](Self::on_node).
    pub(crate) fn count_past_owners(&self, access: &Access) {
        if self.owners.is_some() {
            self.count_past_cache(access, PastCache::NotThroughOwners);
        }
    }

    /// Tells them of an `access` to the global file.
    pub(crate) fn count_past_cache(&self, access: &Access, cause: PastCache) {
        if self.is_cached() && access.direction == Direction::Write && !access.file.is_empty() {
            self.store.stats().past_cache(cause, access.file.len());
        }
    }

    /// What a rank with those `bounds` must bring up to date for a collective call that the node's ranks enter one by
    /// one: it may read for the others.
    pub(crate) fn reach_within_node(&self, direction: Direction, bounds: Range<u64>) -> Range<u64> {
        if direction == Direction::Read && self.client.is_some() { ANYWHERE } else { bounds }
    }

    /// The store for an aggregator of all ranks.
    pub(crate) fn for_aggregators(&self) -> &Arc<dyn Handle> {
        &self.store
    }

    /// Whether a rank may make its own part of a collective call before the others have entered it: none of them writes,
    /// and the agreements would take as long as the read. The same on all ranks.
    pub(crate) fn may_read_first(&self) -> bool {
        !self.is_writable && self.capabilities.cheap_calls && self.comm.place.nodes == 1
    }

    /// The plan and the store for a collective write past the nodes' caches, which must have been drained.
    pub(crate) fn past_cache(&self) -> Option<(&Plan, &Arc<dyn Handle>)> {
        self.past_cache.as_ref().map(|plans| (&plans.for_writes, &self.global))
    }

    /// The file is at least this long, though an aggregator's store may not know.
    pub(crate) fn least_size(&self) -> u64 {
        self.owners.as_ref().map_or(0, Owners::cached_end)
    }

    /// What the exchange has to keep up to date.
    pub(crate) fn caching_client(self: &Arc<Self>) -> Option<Arc<dyn CachingClient>> {
        self.spans_clients().then(|| self.clone() as _)
    }

    fn spans_clients(&self) -> bool {
        self.client.is_some() && self.comm.place.nodes > 1
    }

    /// Before a collective call whose `bounds` another rank may write or read for this one.
    pub(crate) fn before_exchange(&self, direction: Direction, bounds: Range<u64>) -> Result<()> {
        let overlaps = |own: &Range<u64>| *own == ANYWHERE || (own.start < bounds.end && bounds.start < own.end);
        match direction {
            Direction::Write => {
                // A fetch under way could put old pages in the client after its refresh.
                if self.spans_clients() {
                    self.for_each_read_cache(|cache| cache.halt());
                }
                self.publish(overlaps).and_then(|()| self.sync_ahead())
            }
            // What a read finds in a hole depends on every later write.
            Direction::Read if self.spans_clients() => self.publish(|_| true),
            Direction::Read => self.refresh(),
        }
    }

    /// After a collective write in which aggregators have written the bytes of `aggregated` for all ranks, or failed to.
    pub(crate) fn after_exchange(&self, aggregated: Option<Range<u64>>) {
        let Some(bounds) = aggregated else { return self.owes_publish.store(self.spans_clients(), SeqCst) };
        self.owners.iter().for_each(|owners| owners.note_write(bounds.clone()));
        if self.spans_clients() {
            return self.note_stale();
        }
        self.note_transfer(Direction::Write, ANYWHERE);
        if self.comm.place.nodes > 1 {
            self.for_each_read_cache(|cache| cache.discard());
        }
    }

    /// Runs `transfer` on the global file under its lock, if that stops every rank. `None` if it would not.
    pub(crate) fn under_lock(
        &self,
        access: &Access,
        transfer: impl Fn(&dyn Handle) -> Result<u64>,
    ) -> Option<Result<u64>> {
        self.has_written_past.fetch_or(access.direction == Direction::Write, SeqCst);
        let mut moved = 0;
        let mut guarded = || transfer(&*self.global).map(|count| moved = count);
        let locked =
            self.has_locks().then(|| self.global.with_lock(access.file.bounds(), access.direction, &mut guarded))?;
        Some(locked.map(|()| moved))
    }

    /// Whether the file system's locks stop every rank.
    pub(crate) fn has_locks(&self) -> bool {
        self.capabilities.locks.spans(self.comm.place.nodes)
    }

    /// Runs `transfer` on the global file, as if the clients kept nothing.
    pub(crate) fn past_caches(&self, access: &Access, transfer: impl Fn(&dyn Handle) -> Result<u64>) -> Result<u64> {
        self.has_written_past.fetch_or(access.direction == Direction::Write, SeqCst);
        let halt = || self.store.read_cache().into_iter().for_each(|cache| cache.halt());
        halt();
        if self.client.is_none() {
            return transfer(&*self.global);
        }
        self.global.refresh(ANYWHERE)?;
        let moved = transfer(&*self.global);
        // No fetch may outlast this rank's turn.
        halt();
        if access.direction == Direction::Write { self.global.publish().and(moved) } else { moved }
    }

    /// The size, cached writes included. `is_atomic` makes every rank's writes count.
    pub(crate) fn size(&self, is_atomic: bool) -> Result<u64> {
        self.await_other_opens(ANYWHERE, is_atomic)?;
        // In this order, a write that is flushed meanwhile is seen by one of the two.
        let least_size = self.least_size();
        if is_atomic && self.client.is_some() {
            // The size alone: to drop pages outside a lock could make a lock's holder skip them.
            self.global.refresh(0..0)?;
        }
        self.refresh()?;
        Ok(self.store.size()?.max(least_size))
    }
}
