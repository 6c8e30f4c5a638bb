//! The one layer over a driver that brings its own cache. Those for locks and adio's cache would not see its flushes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Cache, Capabilities, Handle};
use adio_core::hints::{CacheMode, ClosePolicy, FlushPolicy, Hints, SyncPolicy};
use adio_core::layout::Footprint;
use adio_core::sync::Ticket;
use adio_core::{Result, forward};

use crate::agreed::Agreed;

/// Offers no queue: that would put writes in the cache which have to go past it.
pub(crate) struct DriverCache {
    inner: Arc<dyn Handle>,
    /// The way past the cache, held to what the ranks have agreed on.
    global: Arc<dyn Handle>,
    capabilities: Capabilities,
    is_writable: bool,
    writes_through: AtomicBool,
}

impl DriverCache {
    /// `None` if `file` has no cache.
    pub(crate) fn layer(file: &Arc<dyn Handle>, agreed: Capabilities, is_writable: bool) -> Option<Arc<dyn Handle>> {
        let capabilities = agreed.by_slow_calls();
        let global = Agreed::layer(file.cache()?.global(), &file.facts().driver, capabilities, is_writable);
        Some(Arc::new(Self { inner: file.clone(), global, capabilities, is_writable, writes_through: false.into() }))
    }

    fn inner_cache(&self) -> &dyn Cache {
        self.inner.cache().expect("only a handle with a cache gets this layer")
    }
}

impl Handle for DriverCache {
    forward!(inner: facts, read_at, sync, refresh, size, resize, allocate, close);
    forward!(global: with_lock, is_locked);

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        if self.writes_through.load(SeqCst) { &self.global } else { &self.inner }.write_at(offset, from)
    }

    fn publish(&self) -> Result<()> {
        self.inner.publish()?;
        if self.writes_through.load(SeqCst) { self.global.publish() } else { Ok(()) }
    }

    /// A reader has no writes of its own to find, so its collective calls need not stay within the node.
    fn cache(&self) -> Option<&dyn Cache> {
        self.is_writable.then_some(self)
    }
}

impl Cache for DriverCache {
    fn submit_range(&self, range: Range<u64>) -> Ticket {
        self.inner_cache().submit_range(range)
    }

    fn write_packed(&self, file: &Footprint, packed: &[u8]) -> Result<bool> {
        Ok(!self.writes_through.load(SeqCst) && self.inner_cache().write_packed(file, packed)?)
    }

    fn write_through(&self) {
        self.writes_through.store(true, SeqCst);
    }

    fn global(&self) -> Arc<dyn Handle> {
        self.global.clone()
    }

    /// Of the cache's hints, only the mode counts, and those that the driver vouches for.
    fn describe(&self, hints: &mut Hints) {
        hints.adio_cache = match hints.adio_cache {
            _ if self.writes_through.load(SeqCst) => CacheMode::Disable,
            CacheMode::Enable => CacheMode::Enable,
            _ => CacheMode::Relaxed,
        };
        (hints.adio_cache_flush, hints.adio_cache_close) = (FlushPolicy::OnClose, ClosePolicy::Wait);
        (hints.adio_cache_path, hints.adio_cache_size) = (None, None);
        (hints.adio_cache_sync, hints.adio_cache_keep, hints.adio_cache_copies.0) = (SyncPolicy::Global, false, 1);
        self.inner_cache().describe(hints);
    }
}
