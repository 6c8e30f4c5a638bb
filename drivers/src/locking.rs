//! The layer that takes a lock around every access.

use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::{Capabilities, Facts, Handle, Mapping};
use adio_core::{Direction, Result, forward};

use crate::posix::FIRST_LEASE_BYTE;

/// Which calls lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LockedCalls {
    /// Enough to keep a read-modify-write from undoing a neighbour's write.
    Writes,
    /// Also reads and questions of size, where a lock is what refreshes the client's cache.
    Everything,
}

/// Offers no queue, and no mapping of what it guards: either would pass the lock by.
pub(crate) struct Locking {
    inner: Arc<dyn Handle>,
    facts: Facts,
    guarded: LockedCalls,
}

impl Locking {
    /// Guards `inner`, which has locks, whether or not they `span_job`: another open may know that they do.
    pub(crate) fn new(inner: Arc<dyn Handle>, guarded: LockedCalls, span_job: bool) -> Self {
        let mut facts = inner.facts().clone();
        facts.writes_lock = span_job;
        Self { inner, facts, guarded }
    }

    fn guard<T: Default>(
        &self,
        range: Range<u64>,
        intent: Direction,
        mut call: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        if !self.guards(intent) {
            return call();
        }
        let mut answer = T::default();
        self.inner.with_lock(range, intent, &mut || call().map(|value| answer = value))?;
        Ok(answer)
    }

    fn guards(&self, intent: Direction) -> bool {
        intent == Direction::Write || self.guarded == LockedCalls::Everything
    }
}

fn span(offset: u64, len: usize) -> Range<u64> {
    offset..offset.saturating_add(len as u64)
}

impl Handle for Locking {
    forward!(inner: sync, publish, refresh, with_lock, is_locked, lock_ahead, close);

    fn capabilities(&self) -> Capabilities {
        let mut inner = self.inner.capabilities();
        (inner.leases_writes, inner.parallel_calls) = (false, false);
        if self.guarded == LockedCalls::Everything { inner.by_slow_calls() } else { inner }
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.guard(span(offset, into.len()), Direction::Read, || self.inner.read_at(offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.guard(span(offset, from.len()), Direction::Write, || self.inner.write_at(offset, from))
    }

    fn size(&self) -> Result<u64> {
        // Any lock refreshes the size. No transfer reaches this byte, so a caller that holds a lock cannot deadlock.
        const UNREACHED: u64 = i64::MAX as u64 - 1;
        self.guard(span(UNREACHED, 1), Direction::Read, || self.inner.size())
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.guard(size..FIRST_LEASE_BYTE, Direction::Write, || self.inner.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        // Where the file system cannot reserve, the C library rewrites a byte of every block.
        self.guard(0..size, Direction::Write, || self.inner.allocate(size))
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        if self.guards(intent) { None } else { self.inner.map(range, intent) }
    }
}
