//! The layer that asks before each call.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use adio_core::driver::{Cache, Capabilities, Driver, Facts, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Direction, Result};

/// A method of a driver or a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is its method's name")]
pub enum Call {
    Open,
    Delete,
    Read,
    Write,
    Sync,
    Publish,
    Refresh,
    Size,
    Resize,
    Allocate,
    Lock,
    Close,
}

/// Sees each call first, on the caller's thread. It may take its time, and an error stands in for the call.
pub trait Interceptor: Send + Sync {
    /// `bytes` is empty for a call that concerns no range.
    fn before(&self, call: Call, bytes: Range<u64>) -> Result<()>;
}

impl<F: Fn(Call, Range<u64>) -> Result<()> + Send + Sync> Interceptor for F {
    fn before(&self, call: Call, bytes: Range<u64>) -> Result<()> {
        self(call, bytes)
    }
}

/// A driver whose calls pass an [`Interceptor`]. Its files are not local and have no queue, so no transfer
/// gets past unseen.
pub struct Intercepted {
    inner: Arc<dyn Driver>,
    interceptor: Arc<dyn Interceptor>,
}

impl Intercepted {
    /// Wraps `inner`. All its files share the `interceptor`.
    pub fn new(inner: Arc<dyn Driver>, interceptor: Arc<dyn Interceptor>) -> Self {
        Self { inner, interceptor }
    }

    /// Wraps one open file.
    pub fn handle(inner: Arc<dyn Handle>, interceptor: Arc<dyn Interceptor>) -> Arc<dyn Handle> {
        let facts = Facts { local: false, ..inner.facts().clone() };
        Arc::new(InterceptedHandle { inner, interceptor, facts })
    }
}

impl Driver for Intercepted {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        self.interceptor.before(Call::Open, 0..0)?;
        Ok(Self::handle(self.inner.open(path, options)?, self.interceptor.clone()))
    }

    fn open_unlayered(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        self.interceptor.before(Call::Open, 0..0)?;
        self.inner.open_unlayered(path, options)
    }

    fn layer(
        &self,
        file: Arc<dyn Handle>,
        path: &Path,
        options: &OpenOptions<'_>,
        agreed: Capabilities,
    ) -> Result<Arc<dyn Handle>> {
        Ok(Self::handle(self.inner.layer(file, path, options, agreed)?, self.interceptor.clone()))
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        self.interceptor.before(Call::Delete, 0..0)?;
        self.inner.delete(path, hints)
    }

    fn finish(&self) -> Result<()> {
        self.inner.finish()
    }
}

struct InterceptedHandle {
    inner: Arc<dyn Handle>,
    interceptor: Arc<dyn Interceptor>,
    facts: Facts,
}

impl InterceptedHandle {
    fn pass(&self, call: Call, bytes: Range<u64>) -> Result<&dyn Handle> {
        self.interceptor.before(call, bytes).map(|()| &*self.inner)
    }
}

impl Handle for InterceptedHandle {
    adio_core::forward!(inner: lock_ahead, read_cache);

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.pass(Call::Read, offset..offset.saturating_add(into.len() as u64))?.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.pass(Call::Write, offset..offset.saturating_add(from.len() as u64))?.write_at(offset, from)
    }

    fn sync(&self) -> Result<()> {
        self.pass(Call::Sync, 0..0)?.sync()
    }

    fn publish(&self) -> Result<()> {
        self.pass(Call::Publish, 0..0)?.publish()
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        self.pass(Call::Refresh, range.clone())?.refresh(range)
    }

    fn size(&self) -> Result<u64> {
        self.pass(Call::Size, 0..0)?.size()
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.pass(Call::Resize, 0..size)?.resize(size)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.pass(Call::Allocate, 0..size)?.allocate(size)
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.pass(Call::Lock, range.clone())?.with_lock(range, intent, guarded)
    }

    fn cache(&self) -> Option<&dyn Cache> {
        self.inner.cache()
    }

    fn close(&self) -> Result<()> {
        // Like a descriptor, the file closes even when that fails.
        self.interceptor.before(Call::Close, 0..0).and(self.inner.close())
    }
}
