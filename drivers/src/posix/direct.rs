//! Long writes that pass the kernel's pages by, on their way to a client in user space.
//!
//! FUSE would copy them into pages which it sends on at once, and which a job of several nodes drops before it reads.
//! The descriptor has `O_DIRECT` only during such a write. A second open would have late errors of its own.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::{Error, MIB, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use parking_lot::Mutex;

use super::rewrite::store;

const SHORTEST: usize = MIB as usize;
/// What FUSE sends in one request anyway, so that the end of a write costs no further one.
const REQUEST: usize = 128 << 10;

#[derive(Default)]
pub(super) struct DirectWrites {
    /// No other write may meet the flag. FUSE takes one at a time anyway.
    turn: Mutex<()>,
    is_forbidden: AtomicBool,
}

impl DirectWrites {
    /// Runs any `change` of the file, which may call [`store`](Self::store).
    pub(super) fn in_turn<T>(&self, change: impl FnOnce() -> T) -> T {
        let _turn = self.turn.lock();
        change()
    }

    /// For a descriptor that others will write through.
    pub(super) fn forbid(&self) {
        self.in_turn(|| self.is_forbidden.store(true, SeqCst));
    }

    pub(super) fn store(&self, file: &File, offset: u64, from: &[u8]) -> Result<()> {
        if from.len() < SHORTEST || self.is_forbidden.load(SeqCst) {
            return store(file, offset, from);
        }
        // If a direct write fails that would have extended the file, the kernel cuts the file to the size that it knows,
        // and with that other nodes' bytes. So the end goes first, through the pages.
        let (body, end) = from.split_at((from.len() - 1) / REQUEST * REQUEST);
        store(file, offset + body.len() as u64, end)?;
        let Ok(flags) = make_direct(file) else { return store(file, offset, body) };
        let stored = store(file, offset, body);
        fcntl(file, FcntlArg::F_SETFL(flags)).map_err(|cause| Error::system("end a direct write", cause))?;
        match stored {
            // The kernel cannot pin every kind of memory.
            Err(error) if error.errno() == Some(libc::EFAULT) => store(file, offset, body),
            stored => stored,
        }
    }
}

/// Returns the flags that `file` has had.
fn make_direct(file: &File) -> nix::Result<OFlag> {
    let flags = OFlag::from_bits_retain(fcntl(file, FcntlArg::F_GETFL)?);
    fcntl(file, FcntlArg::F_SETFL(flags | OFlag::O_DIRECT)).map(|_| flags)
}
