//! The descriptor that a file is read through.
//!
//! A client in user space may keep what it has read with each open, out of the kernel's reach, as that of MooseFS does.
//! Only a new open is sure to lack it. That client also fills the kernel's pages from there, so a process may read a
//! neighbour's old copy of its own write, unless its reads pass the pages by.

use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;

use adio_core::posix::link_to;
use adio_core::{Error, Result};
use parking_lot::Mutex;

pub(super) struct Reader {
    original: Arc<File>,
    is_direct: bool,
    state: Mutex<Freshness>,
}

enum Freshness {
    Unread,
    Reading(Arc<File>),
    Stale,
}

impl Reader {
    pub(super) fn new(original: Arc<File>, is_direct: bool) -> Arc<Self> {
        Arc::new(Self { original, is_direct, state: Mutex::new(Freshness::Unread) })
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
            Freshness::Unread if !self.is_direct => self.original.clone(),
            // Out of descriptors or permissions, the server's own word to the client has to do.
            Freshness::Unread | Freshness::Stale => {
                reopen(&self.original, self.is_direct).map_or_else(|_| self.original.clone(), Arc::new)
            }
        };
        *state = Freshness::Reading(descriptor.clone());
        descriptor
    }
}

/// A new open for reading, whatever the file is called by now.
pub(super) fn reopen(file: &File, is_direct: bool) -> std::io::Result<File> {
    let flags = if is_direct { libc::O_DIRECT } else { 0 };
    File::options().read(true).custom_flags(flags).open(link_to(file))
}

/// Fills `into` from `offset` on, and returns the count, which is short only at the end of the file.
pub(super) fn fill(file: &File, offset: u64, into: &mut [u8]) -> Result<usize> {
    let mut filled = 0;
    while filled < into.len() {
        let at = offset + filled as u64;
        match file.read_at(&mut into[filled..], at) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(cause) if cause.kind() == std::io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(Error::system(format_args!("read at byte {at}"), cause)),
        }
    }
    Ok(filled)
}
