//! Long writes that pass the kernel's pages by, on their way to the client of GlusterFS or MooseFS.
//!
//! FUSE would copy them into pages which it sends on at once, and which a job of several nodes drops before it reads.
//! The descriptor has `O_DIRECT` only during such a write. A second open would have late errors of its own.

use std::fs::File;
use std::time::Instant;

use adio_core::posix::client;
use adio_core::{Error, MIB, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use parking_lot::{Mutex, MutexGuard};

use super::rewrite::{ALIGNMENT, store};

/// What FUSE sends in one request. The client would join a shorter one to any write that follows.
const REQUEST: usize = 128 << 10;
/// A question of size waits for the writes under way. A writer at the end of the file, which keeps asking in vain, pauses
/// so many times as long before the next.
const PAUSE_FACTOR: u32 = 20;

#[derive(Default)]
pub(super) struct DirectWrites(Mutex<DirectWriter>);

#[derive(Default)]
pub(super) struct DirectWriter {
    /// Somebody writes through the descriptor without taking a turn.
    pub(super) is_forbidden: bool,
    /// The size that the server has last given.
    confirmed: u64,
    next_question: Option<Instant>,
}

impl DirectWrites {
    /// For any change of the file, since no other may meet the flag. FUSE takes one at a time anyway.
    pub(super) fn turn(&self) -> MutexGuard<'_, DirectWriter> {
        self.0.lock()
    }

    /// The file may have been cut.
    pub(super) fn forget_size(&self) {
        let mut writer = self.turn();
        (writer.confirmed, writer.next_question) = (0, None);
    }
}

impl DirectWriter {
    pub(super) fn store(&mut self, file: &File, offset: u64, from: &[u8]) -> Result<()> {
        // The flag may reach a server's disk, whose refusal would come late.
        let head = (offset.wrapping_neg() % ALIGNMENT) as usize;
        let is_fit = from.len() >= MIB as usize && (from.as_ptr().addr() + head).is_multiple_of(ALIGNMENT as usize);
        if !is_fit || self.is_forbidden || !self.has_reached(file, offset + from.len() as u64) {
            return store(file, offset, from);
        }
        let end = head + (from.len() - head) / REQUEST * REQUEST;
        store(file, offset, &from[..head])?;
        store_directly(file, offset + head as u64, &from[head..end])?;
        store(file, offset + end as u64, &from[end..])
    }

    /// If a direct write fails that would have extended the file, the kernel cuts the file to the size that it knows, and
    /// with that other nodes' bytes. Its own size is not proof enough: that counts writes which may still fail.
    fn has_reached(&mut self, file: &File, end: u64) -> bool {
        let now = Instant::now();
        if self.confirmed < end && self.next_question.is_none_or(|next| next <= now) {
            self.confirmed = client::fresh_size(file).unwrap_or(0);
            self.next_question = Some(now + now.elapsed() * PAUSE_FACTOR);
        }
        // The file may have been cut since.
        self.confirmed = self.confirmed.min(client::remembered_size(file).unwrap_or(0));
        self.confirmed >= end
    }
}

fn store_directly(file: &File, offset: u64, from: &[u8]) -> Result<()> {
    let flags = fcntl(file, FcntlArg::F_GETFL).map(OFlag::from_bits_retain);
    let made_direct = flags.and_then(|flags| fcntl(file, FcntlArg::F_SETFL(flags | OFlag::O_DIRECT)).map(|_| flags));
    let Ok(flags) = made_direct else { return store(file, offset, from) };
    let stored = store(file, offset, from);
    fcntl(file, FcntlArg::F_SETFL(flags)).map_err(|cause| Error::system("end a direct write", cause))?;
    match stored {
        // The kernel cannot pin every kind of memory.
        Err(error) if error.errno() == Some(libc::EFAULT) => store(file, offset, from),
        stored => stored,
    }
}
