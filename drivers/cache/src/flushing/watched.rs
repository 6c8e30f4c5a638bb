//! A member's global file. A client reports a write's late error once, to whichever call comes first, so a batch and
//! a sync each have to learn of the failures that the other has got.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Handle, Mapping};
use adio_core::{Direction, Error, Result, forward};
use parking_lot::Mutex;

pub struct WatchedFile {
    inner: Arc<dyn Handle>,
    /// Held from a call that collects late errors until its failure has been noted.
    collecting: Mutex<()>,
    /// How many such calls have failed, and the last.
    failures: Mutex<(u64, Option<Error>)>,
}

impl WatchedFile {
    pub fn new(inner: Arc<dyn Handle>) -> Arc<Self> {
        Arc::new(Self { inner, collecting: Mutex::default(), failures: Mutex::default() })
    }

    pub fn failures(&self) -> u64 {
        self.failures.lock().0
    }

    /// Syncs, and fails if anybody has got a late error since there were so many `failures`.
    pub fn sync_since(&self, failures: u64) -> Result<()> {
        self.sync()?;
        let (count, last) = self.failures.lock().clone();
        last.filter(|_| count > failures).map_or(Ok(()), Err)
    }

    fn note<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            let mut failures = self.failures.lock();
            *failures = (failures.0 + 1, Some(error.clone()));
        })
    }
}

impl Handle for WatchedFile {
    forward!(inner: facts, capabilities, read_at, write_at, refresh, size, resize, allocate, is_locked, lock_ahead, queue, close);
    forward!(inner: read_cache);

    fn sync(&self) -> Result<()> {
        let _collecting = self.collecting.lock();
        self.note(self.inner.sync())
    }

    fn publish(&self) -> Result<()> {
        let _collecting = self.collecting.lock();
        self.note(self.inner.publish())
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        self.note(self.inner.read_modify_write(write, scratch))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.note(self.inner.with_lock(range, intent, guarded))
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        self.inner.map(range, intent)
    }
}
