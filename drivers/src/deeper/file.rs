//! A member's file, as the layers above see it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_cache::DriverMark;
use adio_core::driver::{Cache, Capabilities, Handle, OpenOptions};
use adio_core::hints::{ClosePolicy, FlushPolicy, Hints, Size};
use adio_core::layout::Footprint;
use adio_core::stats::Phase;
use adio_core::sync::Ticket;
use adio_core::{Error, Result, forward, log};
use nix::errno::Errno;

use super::background;
use super::flusher::BATCH_BYTES;
use super::journal::CAPACITY;
use super::member::Member;
use crate::posix::PosixFile;
use crate::range_lock::LAST_BYTE;

/// So many runs of a strided write are recorded in one step.
const MOST_RUNS: usize = CAPACITY as usize / 64;

pub(super) struct DeeperFile {
    member: Arc<Member>,
    global: Arc<PosixFile>,
    defers_close: bool,
    /// A flush publishes what was written, but not a change of size.
    is_resized: AtomicBool,
}

impl DeeperFile {
    pub(super) fn new(member: Arc<Member>, options: &OpenOptions<'_>) -> Self {
        let defers_close = options.write && options.hints.adio_cache_close == ClosePolicy::Deferred;
        if options.write {
            background::attend(&member);
        }
        defers_close.then(DriverMark::guard_renames);
        Self { global: member.flusher.global.clone(), member, defers_close, is_resized: false.into() }
    }

    fn reshape(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.member.drain()?;
        change().inspect(|()| self.is_resized.store(true, SeqCst))
    }

    /// The longest record. Under a small limit, a long write must not fill the cache before any of it leaves.
    fn piece(&self) -> u64 {
        self.member.limit.map_or(BATCH_BYTES, |limit| limit.min(BATCH_BYTES))
    }
}

impl Handle for DeeperFile {
    forward!(global: facts, refresh, with_lock, is_locked);

    fn capabilities(&self) -> Capabilities {
        self.global.capabilities().by_slow_calls()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.member.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        if !self.member.is_writer {
            return self.global.write_at(offset, from);
        } else if offset.saturating_add(from.len() as u64) > LAST_BYTE {
            return Err(Error::system(format_args!("write at byte {offset}"), Errno::EFBIG));
        }
        let starts = (offset..LAST_BYTE).step_by(self.piece() as usize);
        let mut pieces = from.chunks(self.piece() as usize).zip(starts);
        pieces.try_for_each(|(bytes, start)| {
            self.member.write(std::slice::from_ref(&(start..start + bytes.len() as u64)), bytes)
        })
    }

    fn sync(&self) -> Result<()> {
        self.member.drain().and(self.member.take_failure()).and(self.global.sync())?;
        if self.member.is_writer { self.member.flusher.marker.clear() } else { Ok(()) }
    }

    fn publish(&self) -> Result<()> {
        if self.is_resized.swap(false, SeqCst) { self.global.publish() } else { Ok(()) }
    }

    fn size(&self) -> Result<u64> {
        self.member.size()
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.reshape(|| self.global.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.reshape(|| self.global.allocate(size))
    }

    fn cache(&self) -> Option<&dyn Cache> {
        Some(self)
    }

    fn close(&self) -> Result<()> {
        if self.member.is_closing() {
            return Ok(());
        }
        // A failure that is known already belongs to this call.
        let known = self.member.take_failure();
        // Other opens must be told to wait.
        if self.defers_close && known.is_ok() && self.member.flusher.marker.close().is_ok() {
            background::defer_close(&self.member);
            return Ok(());
        }
        let _waiting = self.member.flusher.stats.span(Phase::FlushWait);
        background::close(&self.member).wait().and(known)
    }
}

impl Cache for DeeperFile {
    fn submit_range(&self, range: Range<u64>) -> Ticket {
        self.member.submit(range)
    }

    fn write_packed(&self, file: &Footprint, mut packed: &[u8]) -> Result<bool> {
        let (mut runs, mut bytes, mut outcome) = (Vec::<Range<u64>>::new(), 0, Ok(()));
        let mut write = |runs: &mut Vec<_>, bytes: u64| {
            let own = packed.split_off(..bytes as usize).expect("there are bytes for every run");
            outcome = outcome.clone().and_then(|()| self.member.write(runs, own));
            runs.clear();
        };
        file.for_each_strip(|strip| {
            for index in 0..strip.count as i64 {
                let (mut start, mut rest) = ((strip.offset + index * strip.stride) as u64, strip.len);
                while rest > 0 {
                    let len = rest.min(self.piece() - bytes);
                    match runs.last_mut() {
                        Some(last) if last.end == start => last.end += len,
                        _ => runs.push(start..start + len),
                    }
                    (start, rest, bytes) = (start + len, rest - len, bytes + len);
                    if runs.len() == MOST_RUNS || bytes == self.piece() {
                        write(&mut runs, std::mem::take(&mut bytes));
                    }
                }
            }
        });
        write(&mut runs, bytes);
        outcome.map(|()| true)
    }

    fn global(&self) -> Arc<dyn Handle> {
        Arc::new(PastCache { member: self.member.clone(), global: self.global.clone() })
    }

    fn describe(&self, hints: &mut Hints) {
        hints.adio_cache_path = self.member.flusher.copy.path().parent().map(|folder| folder.display().to_string());
        hints.adio_cache_size = self.member.limit.map(Size);
        hints.adio_cache_flush = if self.member.is_eager { FlushPolicy::Immediate } else { FlushPolicy::OnClose };
        hints.adio_cache_close = if self.defers_close { ClosePolicy::Deferred } else { ClosePolicy::Wait };
    }
}

impl Drop for DeeperFile {
    fn drop(&mut self) {
        self.close().unwrap_or_else(|error| log::warn(error.at(self.member.path())));
    }
}

/// The same file for a write that must not wait in the cache.
struct PastCache {
    member: Arc<Member>,
    global: Arc<PosixFile>,
}

impl Handle for PastCache {
    forward!(global: facts, sync, publish, refresh, with_lock, is_locked);
    forward!(member: read_at, size);

    fn capabilities(&self) -> Capabilities {
        self.global.capabilities().by_slow_calls()
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        // An older write must not land on top of this one.
        self.member.flush(offset..offset.saturating_add(from.len() as u64))?;
        self.global.write_at(offset, from)
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.member.drain().and_then(|()| self.global.resize(size))
    }
}

/// A file that has got no cache. It has no alias, since another process's open may get one.
pub(super) struct Uncached {
    pub(super) global: Arc<PosixFile>,
}

impl Handle for Uncached {
    forward!(global: facts, read_at, write_at, sync, publish, refresh, size, resize, allocate, with_lock, is_locked, close);

    fn capabilities(&self) -> Capabilities {
        self.global.capabilities().by_slow_calls()
    }
}
