//! Reading, modifying and writing a window whose other writers are kept out.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use adio_core::access::Access;
use adio_core::memory::room;
use adio_core::{Direction, Error, ErrorKind, Result};

use super::page_gate::PageGate;
use super::reader::reopen;
use super::write_lease::WriteLease;
use crate::range_lock::{Arbiter, RangeLocks};

/// Of offsets, lengths and memory, under `O_DIRECT`.
pub(super) const ALIGNMENT: u64 = 4096;

/// How long to wait for other writers: less than the runs would take one by one.
const PATIENCE_A_RUN: Duration = Duration::from_micros(100);
const LONGEST_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Rewriter<'a> {
    pub(super) file: &'a File,
    pub(super) lease: &'a WriteLease,
    pub(super) pages: &'a PageGate,
    pub(super) is_coherent: bool,
}

impl Rewriter<'_> {
    /// As [`Handle::read_modify_write`](adio_core::driver::Handle::read_modify_write), for an ordered `write`.
    pub(super) fn run(&self, locks: &RangeLocks, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        let patience = LONGEST_PATIENCE.min(PATIENCE_A_RUN * write.file.run_count().try_into().unwrap_or(u32::MAX));
        let (deadline, mut is_done) = (Instant::now() + patience, None);
        let locked = locks.with_lock(&Impatient(self, patience), write.file.bounds(), Direction::Write, &mut || {
            let gated = || self.pages.using(|| rewrite(self.file, self.is_coherent, write, scratch));
            is_done = Some(self.lease.exclude(deadline, gated));
            Ok(())
        });
        is_done.map_or(Ok(false), |is_done| locked.and(is_done))
    }
}

/// Gives up on a lock that is not had soon.
struct Impatient<'a>(&'a Rewriter<'a>, Duration);

impl Arbiter for Impatient<'_> {
    fn set_lock(&self, range: Range<u64>, intent: Option<Direction>) -> Result<()> {
        let Self(Rewriter { file, lease, .. }, patience) = self;
        match intent {
            Some(Direction::Write) if lease.lock_window(range.clone(), *patience) => Ok(()),
            Some(Direction::Write) => Err(Error::new(ErrorKind::Io, "somebody keeps these bytes locked")),
            _ => file.set_lock(range, intent),
        }
    }
}

/// False if the holes could not be read for certain. Part of `write` may then have been made.
fn rewrite(file: &File, is_coherent: bool, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
    let (bounds, len) = (write.file.bounds(), write.file.len());
    // With the last byte in place, no client can take its old idea of the size for the end of the file.
    let mut last = [0];
    write.part(len - 1..len).overlay(&mut last, bounds.end - 1);
    store(file, bounds.end - 1, &last)?;

    let origin = bounds.start / ALIGNMENT * ALIGNMENT;
    let pages_len = bounds.end.next_multiple_of(ALIGNMENT) - origin;
    let memory = room(scratch, pages_len + ALIGNMENT);
    let skipped = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT as usize;
    let pages = &mut memory[skipped..][..pages_len as usize];
    // Dropping the kernel's pages would skip those that another process is using.
    let filled = if is_coherent {
        file.read_at(pages, origin)
    } else {
        reopen(file, true).and_then(|it| it.read_at(pages, origin))
    };
    if !filled.is_ok_and(|filled| origin + filled as u64 >= bounds.end) {
        return Ok(false);
    }
    let window = &mut pages[(bounds.start - origin) as usize..(bounds.end - origin) as usize];
    write.overlay(window, bounds.start);
    store(file, bounds.start, window).map(|()| true)
}

pub(super) fn store(file: &File, offset: u64, from: &[u8]) -> Result<()> {
    let failure = |cause| Error::system(format_args!("write {} bytes at byte {offset}", from.len()), cause);
    file.write_all_at(from, offset).map_err(failure)
}
