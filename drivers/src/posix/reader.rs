//! The descriptor that a file is read through.
//!
//! A client in user space may keep what it has read with each open, out of the kernel's reach, as that of MooseFS does.
//! Only a new open is sure to lack it.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) struct Reader {
    original: Arc<File>,
    state: Mutex<Freshness>,
}

enum Freshness {
    Unread,
    Reading(Arc<File>),
    Stale,
}

impl Reader {
    pub(super) fn new(original: Arc<File>) -> Arc<Self> {
        Arc::new(Self { original, state: Mutex::new(Freshness::Unread) })
    }

    /// Makes the next read start from nothing.
    pub(super) fn forget(&self) {
        let mut state = self.state.lock();
        if matches!(*state, Freshness::Reading(_)) {
            *state = Freshness::Stale;
        }
    }

    pub(super) fn descriptor(&self) -> Arc<File> {
        let mut state = self.state.lock();
        let descriptor = match &*state {
            Freshness::Reading(descriptor) => return descriptor.clone(),
            Freshness::Unread => self.original.clone(),
            // Out of descriptors or permissions, the server's own word to the client has to do.
            Freshness::Stale => {
                let reopened = File::open(format!("/proc/self/fd/{}", self.original.as_raw_fd()));
                reopened.map_or_else(|_| self.original.clone(), Arc::new)
            }
        };
        *state = Freshness::Reading(descriptor.clone());
        descriptor
    }
}
