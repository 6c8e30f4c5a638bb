//! The descriptor that a file is read through.
//!
//! A client in user space may keep what it has read with each open, out of the kernel's reach, as that of MooseFS does.
//! Only a new open is sure to lack it. That client also fills the kernel's pages from there, so a process may read a
//! neighbour's old copy of its own write, unless its reads pass the pages by.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::file_system::is_moosefs;

pub(super) struct Reader {
    original: Arc<File>,
    device: u64,
    is_direct: OnceLock<bool>,
    state: Mutex<Freshness>,
}

enum Freshness {
    Unread,
    Reading(Arc<File>),
    Stale,
}

impl Reader {
    pub(super) fn new(original: Arc<File>, device: u64) -> Arc<Self> {
        Arc::new(Self { original, device, is_direct: OnceLock::new(), state: Mutex::new(Freshness::Unread) })
    }

    /// Makes the next read start from nothing.
    pub(super) fn forget(&self) {
        let mut state = self.state.lock();
        if matches!(*state, Freshness::Reading(_)) {
            *state = Freshness::Stale;
        }
    }

    pub(super) fn descriptor(&self) -> Arc<File> {
        let is_direct = *self.is_direct.get_or_init(|| is_moosefs(self.device));
        let mut state = self.state.lock();
        let descriptor = match &*state {
            Freshness::Reading(descriptor) => return descriptor.clone(),
            Freshness::Unread if !is_direct => self.original.clone(),
            // Out of descriptors or permissions, the server's own word to the client has to do.
            Freshness::Unread | Freshness::Stale => {
                let path = format!("/proc/self/fd/{}", self.original.as_raw_fd());
                let flags = if is_direct { libc::O_DIRECT } else { 0 };
                let reopened = File::options().read(true).custom_flags(flags).open(path);
                reopened.map_or_else(|_| self.original.clone(), Arc::new)
            }
        };
        *state = Freshness::Reading(descriptor.clone());
        descriptor
    }
}
