//! The layer that counts the calls which reach the store.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adio_core::access::Access;
use adio_core::driver::{Cache, Handle, Mapping};
use adio_core::queue::{Operation, Queue, Token};
use adio_core::stats::{Recorder, StoreCall};
use adio_core::{Direction, Result, forward};
use parking_lot::Mutex;

/// A driver's own handle, with each [`StoreCall`] counted. With `stats` off there is no layer.
pub fn counted(inner: Arc<dyn Handle>, stats: &Recorder) -> Arc<dyn Handle> {
    if stats.is_on() { Arc::new(Counted { inner, stats: stats.clone() }) } else { inner }
}

struct Counted {
    inner: Arc<dyn Handle>,
    stats: Recorder,
}

impl Counted {
    fn count<T>(&self, kind: StoreCall, bytes: usize, call: impl FnOnce(&dyn Handle) -> T) -> T {
        let start = Instant::now();
        let outcome = call(&*self.inner);
        self.stats.store_call(kind, bytes as u64, start.elapsed());
        outcome
    }
}

impl Handle for Counted {
    forward!(inner: facts, capabilities, is_locked, lock_ahead, read_cache, close);

    fn alias(&self) -> Option<PathBuf> {
        self.inner.alias()
    }

    fn cache(&self) -> Option<&dyn Cache> {
        self.inner.cache()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.count(StoreCall::Read, into.len(), |inner| inner.read_at(offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.count(StoreCall::Write, from.len(), |inner| inner.write_at(offset, from))
    }

    /// The driver's read and write cannot be timed apart, so the write has the time of both.
    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        let (start, window) = (Instant::now(), write.file.bounds());
        let outcome = self.inner.read_modify_write(write, scratch);
        if !matches!(outcome, Ok(false)) {
            self.stats.store_call(StoreCall::Write, window.end - window.start, start.elapsed());
            self.stats.store_call(StoreCall::Read, window.end - window.start, Duration::ZERO);
        }
        outcome
    }

    fn sync(&self) -> Result<()> {
        self.count(StoreCall::Sync, 0, |inner| inner.sync())
    }

    fn publish(&self) -> Result<()> {
        self.count(StoreCall::Publish, 0, |inner| inner.publish())
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        self.count(StoreCall::Refresh, 0, |inner| inner.refresh(range))
    }

    fn size(&self) -> Result<u64> {
        self.count(StoreCall::Size, 0, |inner| inner.size())
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.count(StoreCall::Resize, 0, |inner| inner.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.count(StoreCall::Resize, 0, |inner| inner.allocate(size))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        self.inner.with_lock(range, intent, &mut || {
            self.stats.store_call(StoreCall::Lock, 0, start.elapsed());
            guarded()
        })
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        let (start, len) = (Instant::now(), range.end - range.start);
        self.inner.map(range, intent).inspect(|_| self.stats.store_call(StoreCall::map(intent), len, start.elapsed()))
    }

    fn queue(&self) -> Option<Arc<dyn Queue>> {
        let (inner, stats) = (self.inner.queue()?, self.stats.clone());
        Some(Arc::new(CountedQueue { inner, stats, in_flight: Mutex::default() }))
    }
}

/// Counts an operation at the poll that finds it done.
struct CountedQueue {
    inner: Arc<dyn Queue>,
    stats: Recorder,
    /// No more than the queue is deep.
    in_flight: Mutex<Vec<(Token, StoreCall, u64, Instant)>>,
}

impl Queue for CountedQueue {
    fn depth(&self) -> usize {
        self.inner.depth()
    }

    unsafe fn submit(&self, operation: Operation) -> Result<Option<Token>> {
        let (call, bytes, start) =
            (StoreCall::transfer(operation.direction), operation.memory.len() as u64, Instant::now());
        // SAFETY: the caller's promise passes on.
        let token = unsafe { self.inner.submit(operation) }?;
        self.in_flight.lock().extend(token.map(|token| (token, call, bytes, start)));
        Ok(token)
    }

    fn poll(&self, token: Token) -> Option<Result<usize>> {
        let outcome = self.inner.poll(token)?;
        let done = self.in_flight.lock().extract_if(.., |(known, ..)| *known == token).next();
        done.into_iter().for_each(|(_, call, bytes, start)| self.stats.store_call(call, bytes, start.elapsed()));
        Some(outcome)
    }

    fn park(&self, tokens: &[Token]) {
        self.inner.park(tokens);
    }
}
