//! Getting data to the global file: flush, sync, a change of size, and close.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::driver::Handle;
use adio_core::sync::Ticket;
use adio_core::{Direction, Result, catch_panic};

use super::joint_reading::JointReading;
use super::owners::Owners;
use super::state::Storage;
use super::visibility::ANYWHERE;
use crate::progress::{self, FOR_NODE};

impl Storage {
    /// Starts to flush what this node has cached of `range`, and what other nodes have as its owners.
    pub(crate) fn flush_range(&self, range: Range<u64>) -> Ticket {
        let remote = self.owners.as_ref().and_then(|owners| owners.demand(&range));
        let own = self.flush_on_node(range);
        let Some(mut remote) = remote else { return own };
        progress::polled(move || {
            let own = own.outcome()?.clone();
            Some(remote.poll()?.and(own))
        })
    }

    /// Collective. Returns when the global file holds all that any rank has written.
    pub(crate) fn drain(&self) -> Result<()> {
        self.requests.await_all();
        self.for_each_read_cache(|cache| cache.halt());
        let readiness = self.prepare_joint_flush(false);
        self.await_other_ranks();
        let together = self.flush_together(readiness);
        let flush = self.flush_on_node(ANYWHERE);
        self.publish_everywhere(progress::wait_for(|| flush.outcome().cloned()).and(together))?;
        self.owners.iter().for_each(Owners::note_drained);
        Ok(())
    }

    /// Collective. Makes every rank's data durable. This rank's outcome also holds any earlier failure to flush.
    pub(crate) fn sync(&self) -> Result<()> {
        self.for_each_read_cache(|cache| cache.halt());
        let readiness = self.prepare_joint_flush(false);
        self.await_other_ranks();
        if self.syncs_locally && self.sync_locally()? {
            return self.recall_failure(Ok(()));
        }
        let together = self.flush_together(readiness);
        let is_shared = self.capabilities.sync_covers_node && self.is_one_file && !self.is_cached();
        if is_shared {
            self.comm.within_node(FOR_NODE, |group| group.unite(Ok(())))?;
        }
        let syncs = !is_shared || self.place.node_rank == 0;
        let synced = self.unite(if syncs { catch_panic(|| self.store.sync()) } else { Ok(()) });
        self.note_stale();
        self.owners.iter().filter(|_| synced.is_ok()).for_each(Owners::note_drained);
        self.recall_failure(synced.and(together))
    }

    /// Makes this rank's data durable, and lets it see what other ranks have synced, without their help.
    pub(crate) fn sync_alone(&self) -> Result<()> {
        self.for_each_read_cache(|cache| cache.halt());
        let flush = self.flush_range(ANYWHERE);
        let published = progress::wait_for(|| flush.outcome().cloned()).and(self.publish(|_| true));
        let synced = published.and(catch_panic(|| self.store.sync()));
        self.note_stale();
        self.recall_failure(synced)
    }

    /// Collective. False if some node's cache cannot do without a flush.
    fn sync_locally(&self) -> Result<bool> {
        let has_written_past = self.has_written_past.swap(false, SeqCst);
        let synced = catch_panic(|| self.store.cache().map_or(Ok(false), |cache| cache.sync_locally(has_written_past)));
        let must_flush = matches!(synced, Ok(false)).into();
        let agreed = self.comm.together(|group| group.agree(synced.map(drop), [must_flush]));
        self.note_stale();
        Ok(agreed? == [0])
    }

    /// Before a write enters the empty caches: a local sync of what has gone past them would later wait behind its flush.
    pub(super) fn sync_ahead(&self) -> Result<()> {
        let is_due = || self.syncs_locally && self.least_size() == 0 && self.has_written_past.swap(false, SeqCst);
        let Some(cache) = self.store.cache().filter(|_| is_due()) else { return Ok(()) };
        let synced = catch_panic(|| cache.sync_locally(true));
        self.has_written_past.fetch_or(!matches!(synced, Ok(true)), SeqCst);
        synced.map(drop)
    }

    /// Collective. The first rank makes the `change`, which may be a `cut` to some size, to a file that holds all earlier
    /// writes.
    pub(crate) fn change_size(&self, cut: Option<u64>, change: impl FnOnce(&dyn Handle) -> Result<()>) -> Result<()> {
        let taken_over =
            if cut == Some(0) && self.place.is_first() { self.heed_missing(Direction::Write) } else { Ok(()) };
        self.unite(taken_over.and_then(|()| self.await_other_opens(ANYWHERE, false)))?;
        self.drain()?;
        let mut changed = Ok(());
        // A client that has the file open may never learn of a cut that it has not made itself.
        let on_every_node = cut.is_some() && self.client.is_some();
        if self.place.is_first() || (on_every_node && self.place.node_rank == 0) {
            self.note_transfer(Direction::Write, ANYWHERE);
            changed = catch_panic(|| self.refresh().and_then(|()| change(&*self.store)));
            // Left to the next collective write, that would wait behind the flush which the write has started.
            if self.owners.is_some() && self.client.is_some() {
                changed = changed.and(catch_panic(|| self.store.publish()));
            }
        }
        self.publish_everywhere(changed)?;
        // At once, since a client that still believed in the old size could write it back.
        if self.client.is_some() { self.unite(self.refresh()) } else { Ok(()) }
    }

    /// Collective. Comes after every rank's last transfer, and before [`close`](Self::close).
    pub(crate) fn prepare_close(&self) -> Result<()> {
        let readiness = self.prepare_joint_flush(true);
        let drained = if self.is_outlived() { self.drain() } else { Ok(()) };
        self.begin_close();
        self.await_other_ranks();
        let flushed = drained.and(self.flush_together(readiness));
        if self.copies_at_close && !self.copy_to_partners() { flushed.and(self.drain()) } else { flushed }
    }

    /// All of that which waits for no other rank. A barrier must follow.
    pub(crate) fn begin_close(&self) {
        self.withdraw_from_other_opens();
        self.joint_reading.iter().for_each(JointReading::start_polling);
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.joint_reading.iter().for_each(JointReading::stop);
        // Not every client waits for its writes at a close.
        let published = self.publish(|_| true);
        self.unlist();
        self.owners.iter().for_each(Owners::retire);
        self.recall_failure(catch_panic(|| self.store.close()).and(published))
    }

    /// Comes after every rank's [`close`](Self::close), and leaves no message under way.
    pub(crate) fn end_close(&self) {
        self.joint_reading.iter().for_each(JointReading::end);
    }

    fn flush_on_node(&self, range: Range<u64>) -> Ticket {
        self.store.cache().map_or_else(|| Ticket::finished(Ok(0)), |cache| cache.submit_range(range))
    }

    /// A cache can be emptied only after the last of its node's ranks has written, and a node may stop reading for the
    /// others only after their last read.
    fn await_other_ranks(&self) {
        if self.is_cached() || self.joint_reading.is_some() {
            drop(self.unite(Ok(())));
        }
    }

    fn recall_failure(&self, drained: Result<()>) -> Result<()> {
        match &self.owners {
            Some(owners) => owners.recall_failure(drained),
            None => drained,
        }
    }
}
