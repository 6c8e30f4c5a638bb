//! A file that this process has open more than once.
//!
//! PnetCDF makes its independent calls through a second open, on `MPI_COMM_SELF`, with no sync in between. Opens
//! meet in the node's cache, and an access that goes past it first flushes what the other opens have cached.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use adio_core::Result;
use adio_core::driver::Facts;

use super::state::Storage;
use crate::progress;

/// How many open files have a cache.
static CACHED: AtomicUsize = AtomicUsize::new(0);

/// Whether this process has the file open for writing already, and past the node's cache.
pub(super) fn has_writer(facts: &Facts) -> bool {
    Storage::opens_of(facts).iter().any(|open| open.is_writable && (!open.is_cached() || open.owners.is_some()))
}

impl Storage {
    pub(super) fn offer_to_other_opens(&self) {
        if self.is_cached() {
            *self.serves_other_opens.write() = true;
            CACHED.fetch_add(1, SeqCst);
        }
    }

    /// Must come before the other nodes may stop answering demands for a flush.
    pub(super) fn withdraw_from_other_opens(&self) {
        if std::mem::take(&mut *self.serves_other_opens.write()) {
            CACHED.fetch_sub(1, SeqCst);
        }
    }

    /// Collective. Whether the cache must be empty before it is withdrawn, because some rank keeps the file open.
    pub(super) fn is_outlived(&self) -> bool {
        let has_other_open = || (!self.other_opens().is_empty()).into();
        self.is_cached()
            && self.comm.together(|group| group.agree(Ok(()), [has_other_open()])).is_ok_and(|[any]| any != 0)
    }

    /// Waits until this open can see what was written to `range` through the file's other opens.
    pub(super) fn await_other_opens(&self, range: Range<u64>, is_atomic: bool) -> Result<()> {
        if CACHED.load(SeqCst) == 0 || range.is_empty() {
            return Ok(());
        }
        let uses_node_cache = self.store.cache().is_some() && self.owners.is_none() && !is_atomic;
        let others = self.other_opens();
        let mut unseen = others.iter().filter(|other| !uses_node_cache || other.owners.is_some());
        unseen.try_for_each(|other| other.flush_for_other_open(&range))
    }

    fn flush_for_other_open(&self, range: &Range<u64>) -> Result<()> {
        let serves = self.serves_other_opens.read();
        if !*serves {
            return Ok(());
        }
        let own_node = self.store.cache().map(|cache| cache.submit_range(range.clone()));
        self.owners.iter().try_for_each(|owners| owners.await_flush(range.clone(), || self.note_stale()))?;
        own_node.map_or(Ok(()), |flush| progress::wait_for(|| flush.outcome().cloned()).map(drop))
    }
}
