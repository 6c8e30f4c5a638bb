//! The layers that feed the statistics: one above the cache that times a handle's calls, and one beneath it.

mod queue;
mod store;

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Cache, Handle, Mapping, PartnerCopy, PendingWrites};
use adio_core::hints::Hints;
use adio_core::layout::Footprint;
use adio_core::memory::Region;
use adio_core::queue::Queue;
use adio_core::stats::{Phase, Recorder, Span};
use adio_core::sync::Ticket;
use adio_core::{Direction, Result, forward};
use queue::TimedQueue;
pub use store::counted;

/// `inner`, with its calls timed as [`Phase::Io`]. With `stats` off there is no layer.
pub fn timed(inner: Arc<dyn Handle>, stats: &Recorder) -> Arc<dyn Handle> {
    if stats.is_on() { Arc::new(Timed { inner, stats: stats.clone() }) } else { inner }
}

struct Timed {
    inner: Arc<dyn Handle>,
    stats: Recorder,
}

impl Timed {
    fn io<T>(&self, call: impl FnOnce(&dyn Handle) -> T) -> T {
        let _span = self.stats.span(Phase::Io);
        call(&*self.inner)
    }

    fn moving<T>(&self, bytes: u64, call: impl FnOnce(&dyn Handle) -> T) -> T {
        let mut span = self.stats.span(Phase::Io);
        span.moves(bytes);
        call(&*self.inner)
    }

    fn inner_cache(&self) -> &dyn Cache {
        self.inner.cache().expect("only a handle with a cache is offered as one")
    }
}

impl Handle for Timed {
    forward!(inner: facts, capabilities, is_locked, lock_ahead, read_cache);

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.moving(into.len() as u64, |inner| inner.read_at(offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.moving(from.len() as u64, |inner| inner.write_at(offset, from))
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        self.moving(write.file.len(), |inner| inner.read_modify_write(write, scratch))
    }

    fn sync(&self) -> Result<()> {
        self.io(|inner| inner.sync())
    }

    fn publish(&self) -> Result<()> {
        self.io(|inner| inner.publish())
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        self.io(|inner| inner.refresh(range))
    }

    fn size(&self) -> Result<u64> {
        self.io(|inner| inner.size())
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.io(|inner| inner.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.io(|inner| inner.allocate(size))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let mut waiting = Some(self.stats.span(Phase::Io));
        self.inner.with_lock(range, intent, &mut || {
            waiting = None;
            guarded()
        })
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        let inner = self.io(|inner| inner.map(range, intent))?;
        Some(Box::new(TimedMapping { inner, stats: self.stats.clone(), unmapping: None }))
    }

    fn queue(&self) -> Option<Arc<dyn Queue>> {
        Some(Arc::new(TimedQueue::new(self.inner.queue()?, &self.stats)))
    }

    fn cache(&self) -> Option<&dyn Cache> {
        self.inner.cache().map(|_| self as &dyn Cache)
    }

    fn stats(&self) -> &Recorder {
        &self.stats
    }

    fn close(&self) -> Result<()> {
        self.io(|inner| inner.close())
    }
}

/// So that I/O past the cache is timed too.
impl Cache for Timed {
    fn submit_range(&self, range: Range<u64>) -> Ticket {
        self.inner_cache().submit_range(range)
    }

    fn write_packed(&self, file: &Footprint, packed: &[u8]) -> Result<bool> {
        self.moving(file.len(), |_| self.inner_cache().write_packed(file, packed))
    }

    fn hold_back(&self) {
        self.inner_cache().hold_back();
    }

    fn release_held_back(&self) {
        self.inner_cache().release_held_back();
    }

    fn is_scattered(&self, short_run: u64) -> bool {
        self.inner_cache().is_scattered(short_run)
    }

    fn flush_through(&self, flush: &mut dyn FnMut(Arc<dyn PendingWrites>) -> bool) -> Result<()> {
        self.inner_cache().flush_through(flush)
    }

    fn sync_locally(&self, has_written_past: bool) -> Result<bool> {
        self.io(|_| self.inner_cache().sync_locally(has_written_past))
    }

    fn partner_copy(&self) -> Result<Box<dyn PartnerCopy>> {
        self.inner_cache().partner_copy()
    }

    fn write_through(&self) {
        self.inner_cache().write_through();
    }

    fn global(&self) -> Arc<dyn Handle> {
        timed(self.inner_cache().global(), &self.stats)
    }

    fn describe(&self, hints: &mut Hints) {
        self.inner_cache().describe(hints);
    }
}

struct TimedMapping {
    inner: Box<dyn Mapping>,
    stats: Recorder,
    /// Fields drop in order, so this one outlasts `inner`.
    unmapping: Option<Span>,
}

impl Mapping for TimedMapping {
    fn region(&self) -> Region<'_> {
        self.inner.region()
    }

    fn is_intact(&self) -> bool {
        self.inner.is_intact()
    }
}

impl Drop for TimedMapping {
    fn drop(&mut self) {
        self.unmapping = Some(self.stats.span(Phase::Io));
    }
}
