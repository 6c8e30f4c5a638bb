//! The file of a plugin that holds writes back until its `flush`.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Cache, Handle};
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Result, forward};

use super::handle::PluginHandle;

const EVERYTHING: Range<u64> = 0..u64::MAX;

pub(super) struct WriteBack {
    inner: Arc<PluginHandle>,
    is_writable: bool,
    /// A flush publishes what was written, but not a change of size.
    is_resized: AtomicBool,
    flushes: WorkQueue,
}

impl WriteBack {
    pub(super) fn new(inner: PluginHandle, is_writable: bool) -> Self {
        Self { inner: Arc::new(inner), is_writable, is_resized: false.into(), flushes: WorkQueue::new(1) }
    }

    /// It ends after all earlier flushes.
    fn drain(&self) -> Result<()> {
        if self.is_writable { self.submit_range(EVERYTHING).wait().map(drop) } else { Ok(()) }
    }

    fn reshape(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.drain()?;
        change().inspect(|()| self.is_resized.store(true, SeqCst))
    }
}

impl Handle for WriteBack {
    forward!(inner: facts, capabilities, read_at, write_at, refresh, size, with_lock);

    fn sync(&self) -> Result<()> {
        self.drain().and(self.inner.sync())
    }

    fn publish(&self) -> Result<()> {
        if self.is_resized.swap(false, SeqCst) { self.inner.publish() } else { Ok(()) }
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.reshape(|| self.inner.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.reshape(|| self.inner.allocate(size))
    }

    fn cache(&self) -> Option<&dyn Cache> {
        Some(self)
    }

    fn close(&self) -> Result<()> {
        self.drain().and(self.inner.close())
    }
}

impl Cache for WriteBack {
    fn submit_range(&self, range: Range<u64>) -> Ticket {
        let file = self.inner.file.clone();
        self.flushes.spawn(move || file.flush(range).map(|()| 0))
    }

    fn global(&self) -> Arc<dyn Handle> {
        Arc::new(WriteThrough { inner: self.inner.clone() })
    }
}

/// The same file for a write that must not wait in the cache.
struct WriteThrough {
    inner: Arc<PluginHandle>,
}

impl Handle for WriteThrough {
    forward!(inner: facts, capabilities, read_at, sync, refresh, size, resize, allocate, with_lock);

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.inner.write_at(offset, from)?;
        self.inner.file.flush(offset..offset + from.len() as u64)
    }

    fn publish(&self) -> Result<()> {
        Ok(())
    }
}
