//! The layer that holds a handle to what all ranks have agreed on, where this node's own mount promises more.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Capabilities, Facts, Handle, LockScope, Mapping};
use adio_core::{Direction, Result, forward};

/// A client caches and drops whole pages. This is the largest base page of Linux.
const PAGE: u64 = 64 << 10;

pub(crate) struct Agreed {
    inner: Arc<dyn Handle>,
    facts: Facts,
    capabilities: Capabilities,
    is_writable: bool,
}

impl Agreed {
    /// `inner` under the name of `driver`, with no layer where it needs none.
    pub(crate) fn layer(
        inner: Arc<dyn Handle>,
        driver: &str,
        capabilities: Capabilities,
        is_writable: bool,
    ) -> Arc<dyn Handle> {
        let mut facts = Facts { driver: driver.to_owned(), ..inner.facts().clone() };
        facts.writes_lock &= capabilities.locks == LockScope::Global;
        let speed =
            |store: Capabilities| (store.mappable, store.cheap_calls, store.late_errors, store.sees_all_writers());
        if capabilities.coherent && speed(capabilities) == speed(inner.capabilities()) && facts == *inner.facts() {
            return inner;
        }
        Arc::new(Self { inner, facts, capabilities, is_writable })
    }
}

impl Handle for Agreed {
    forward!(inner: read_at, write_at, sync, publish, refresh, size, resize, allocate, is_locked, queue, close);
    forward!(inner: lock_ahead);

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        match self.facts.writes_lock {
            true => adio_core::driver::rewrite_under_lock(self, write, scratch),
            false => Ok(self.capabilities.sees_all_writers() && self.inner.read_modify_write(write, scratch)?),
        }
    }

    /// Whoever takes a lock finds what its last holder wrote.
    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        if self.capabilities.coherent || range.is_empty() {
            return self.inner.with_lock(range, intent, guarded);
        }
        // A refresh skips any page that another process of the node is using, so no page may have two holders.
        let pages = range.start / PAGE * PAGE..range.end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX);
        let exclusion = if self.is_writable { Direction::Write } else { intent };
        self.inner.with_lock(pages.clone(), exclusion, &mut || {
            self.inner.refresh(pages.clone())?;
            let outcome = guarded();
            if intent == Direction::Write { outcome.and(self.inner.publish()) } else { outcome }
        })
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        self.capabilities.mappable.then(|| self.inner.map(range, intent)).flatten()
    }
}
