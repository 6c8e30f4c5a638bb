//! A file that this process has open more than once.
//!
//! PnetCDF makes its independent calls through a second open, on `MPI_COMM_SELF`, with no sync in between. So only
//! the first open gets a cache, and an access through any other first flushes what that cache holds of its bytes.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::Result;
use adio_core::driver::Facts;
use parking_lot::RwLock;

use super::File;
use crate::progress;

/// The open files that have a cache. A reader keeps them from closing.
static CACHED: RwLock<Vec<Arc<File>>> = RwLock::new(Vec::new());
static ANY_IS_CACHED: AtomicBool = AtomicBool::new(false);

fn amend(change: impl FnOnce(&mut Vec<Arc<File>>)) {
    let mut cached = CACHED.write();
    change(&mut cached);
    ANY_IS_CACHED.store(!cached.is_empty(), SeqCst);
}

/// Whether this process has the file open with a cache already.
pub(super) fn is_cached(name: &Path, facts: &Facts) -> bool {
    CACHED.read().iter().any(|file| file.is(name, facts))
}

impl File {
    pub(super) fn offer_to_twins(self: &Arc<Self>) {
        if self.is_cached {
            amend(|cached| cached.push(self.clone()));
        }
    }

    /// Must come before the other nodes may stop answering demands for a flush.
    pub(super) fn withdraw_from_twins(&self) {
        if self.is_cached {
            amend(|cached| cached.retain(|file| !std::ptr::eq(&**file, self)));
        }
    }

    /// Waits until the global file holds what was written to `range` through this file's other opens.
    pub(super) fn await_twins(&self, range: Range<u64>) -> Result<()> {
        if !ANY_IS_CACHED.load(SeqCst) || range.is_empty() {
            return Ok(());
        }
        let is_twin = |file: &&Arc<Self>| !std::ptr::eq(&***file, self) && file.is(&self.name, &self.facts);
        CACHED.read().iter().filter(is_twin).try_for_each(|twin| {
            let own_node = twin.store.cache().map(|cache| cache.submit_range(range.clone()));
            twin.coherence.iter().try_for_each(|coherence| coherence.await_flush(range.clone()))?;
            own_node.map_or(Ok(()), |flush| progress::wait_for(|| flush.outcome().cloned()).map(drop))
        })
    }

    fn is(&self, name: &Path, facts: &Facts) -> bool {
        match (self.facts.inode, facts.inode) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => *self.name == *name,
        }
    }
}
