//! A file that this process has open more than once.
//!
//! PnetCDF makes its independent calls through a second open, on `MPI_COMM_SELF`, with no sync in between. So only
//! the first writer gets a cache, and an access through any other open first flushes what that holds of its bytes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::Facts;
use adio_core::{Direction, Result};
use parking_lot::Mutex;

use super::{File, registry};
use crate::progress;

/// The open files that have a cache.
static CACHED: Mutex<Vec<Arc<File>>> = Mutex::new(Vec::new());
static ANY_IS_CACHED: AtomicBool = AtomicBool::new(false);

fn amend(change: impl FnOnce(&mut Vec<Arc<File>>)) {
    let mut cached = CACHED.lock();
    change(&mut cached);
    ANY_IS_CACHED.store(!cached.is_empty(), SeqCst);
}

/// Whether this process has the file open for writing already.
pub(super) fn has_writer(facts: &Facts) -> bool {
    registry::any(|file| is_same_file(&file.facts, facts) && file.mode.permits(Direction::Write).is_ok())
}

fn is_same_file(one: &Facts, other: &Facts) -> bool {
    one.inode.is_some() && one.inode == other.inode
}

impl File {
    pub(super) fn offer_to_twins(self: &Arc<Self>) {
        if self.is_cached {
            *self.serves_twins.write() = true;
            amend(|cached| cached.push(self.clone()));
        }
    }

    /// Must come before the other nodes may stop answering demands for a flush.
    pub(super) fn withdraw_from_twins(&self) {
        if std::mem::take(&mut *self.serves_twins.write()) {
            amend(|cached| cached.retain(|file| !std::ptr::eq(&**file, self)));
        }
    }

    /// Collective. Whether the cache must be empty before it is withdrawn, because some rank keeps the file open.
    pub(super) fn is_outlived(&self) -> bool {
        let has_twin = || registry::any(|file| file.is_twin_of(self)).into();
        self.is_cached && self.together(|group| group.agree(Ok(()), [has_twin()])).is_ok_and(|[any]| any != 0)
    }

    /// Waits until the global file holds what was written to `range` through this file's other opens.
    pub(super) fn await_twins(&self, range: Range<u64>) -> Result<()> {
        if !ANY_IS_CACHED.load(SeqCst) || range.is_empty() {
            return Ok(());
        }
        let twins: Vec<_> = CACHED.lock().iter().filter(|file| file.is_twin_of(self)).cloned().collect();
        twins.iter().try_for_each(|twin| twin.flush_for_twin(&range))
    }

    fn flush_for_twin(&self, range: &Range<u64>) -> Result<()> {
        let serves = self.serves_twins.read();
        if !*serves {
            return Ok(());
        }
        let own_node = self.store.cache().map(|cache| cache.submit_range(range.clone()));
        self.coherence.iter().try_for_each(|coherence| coherence.await_flush(range.clone()))?;
        own_node.map_or(Ok(()), |flush| progress::wait_for(|| flush.outcome().cloned()).map(drop))
    }

    fn is_twin_of(&self, other: &Self) -> bool {
        !std::ptr::eq(self, other) && is_same_file(&self.facts, &other.facts)
    }
}
