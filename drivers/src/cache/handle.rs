//! The cached file, as the layers above see it.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Cache, Facts, Handle};
use adio_core::hints::{Hints, Size};
use adio_core::stats::Event;
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Direction, Error, ErrorKind, Result, catch_panic, forward};
use parking_lot::Mutex;

use super::closing::Closer;
use super::copier::cut;
use super::index::IndexReplica;
use super::journal::MAX_OFFSET;
use super::node::NodeCache;

/// Tickets that wait at once. Records are flushed in order, so one that queues is seldom late.
const WAITERS: usize = 8;

thread_local! {
    /// This thread holds a lock on a global file. The flusher may need that lock, so the thread must not wait for it.
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

pub struct CachedFile {
    global: Arc<dyn Handle>,
    facts: Facts,
    replica: Mutex<IndexReplica>,
    waiters: WorkQueue,
    /// Something has gone past the cache since the last publish. The flusher publishes its own writes.
    has_passed: AtomicBool,
    /// Closing lets go of the cache, even while somebody keeps the handle.
    open: Mutex<Option<(Arc<NodeCache>, Closer)>>,
}

impl CachedFile {
    pub fn new(global: Arc<dyn Handle>, node: Arc<NodeCache>, closer: Closer) -> Self {
        let facts = Facts { local: false, writes_lock: false, ..global.facts().clone() };
        Self {
            global,
            facts,
            replica: Mutex::default(),
            waiters: WorkQueue::new(WAITERS),
            has_passed: false.into(),
            open: Mutex::new(Some((node, closer))),
        }
    }

    fn node(&self) -> Result<Arc<NodeCache>> {
        let node = self.open.lock().as_ref().map(|(node, _)| node.clone());
        node.ok_or_else(|| Error::new(ErrorKind::Handle, "the file is closed"))
    }

    /// The number below which all records must be flushed for `range` to be clean.
    fn goal(&self, node: &NodeCache, range: Range<u64>) -> u64 {
        if range.start == 0 && range.end >= MAX_OFFSET {
            return node.shared.head.get();
        }
        let mut replica = self.replica.lock();
        replica.catch_up(&node.shared).fragments(range).map(|fragment| fragment.record.sequence + 1).max().unwrap_or(0)
    }

    fn write_through(&self, node: &NodeCache, offset: u64, from: &[u8]) -> Result<()> {
        if node.shared.is_dirty() && !HOLDS_LOCK.get() {
            node.drain_to(self.goal(node, offset..offset.saturating_add(from.len() as u64)))?;
        }
        self.pass(node, || self.global.write_at(offset, from))
    }

    fn pass(&self, node: &NodeCache, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let outcome = node.pass(change);
        self.has_passed.store(true, SeqCst);
        outcome
    }

    fn reshape(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let node = self.node()?;
        node.drain()?;
        self.pass(&node, change)
    }
}

impl Handle for CachedFile {
    forward!(global: capabilities, refresh);

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let node = self.node()?;
        if into.is_empty() || !node.shared.is_dirty() {
            node.stats.count(Event::CacheMiss, 1);
            return self.global.read_at(offset, into);
        }
        let range = offset..offset.saturating_add(into.len() as u64);
        let (fragments, gaps, cached_end) = {
            let mut replica = self.replica.lock();
            let index = replica.catch_up(&node.shared);
            (index.fragments(range.clone()).collect::<Vec<_>>(), index.gaps(&range), index.end())
        };
        node.stats.count(if fragments.is_empty() { Event::CacheMiss } else { Event::CacheHit }, 1);
        let mut count = (cached_end.clamp(range.start, range.end) - offset) as usize;
        if let Some(gaps) = gaps {
            let (start, end) = ((gaps.start - offset) as usize, (gaps.end - offset) as usize);
            let stored = start + self.global.read_at(gaps.start, &mut into[start..end])?;
            // Between the global file's end and the cached bytes lies a hole.
            into[stored..count.clamp(stored, end)].fill(0);
            count = if stored > start { count.max(stored) } else { count };
        }
        for fragment in fragments {
            let part = fragment.within(into, offset);
            let is_read = node.logs.read(&fragment.record, fragment.range.start, part).is_ok();
            // Once a record is flushed its space may be given back, or used again, in the middle of a read.
            if !is_read || node.shared.tail.get() > fragment.record.sequence {
                node.drain_to(fragment.record.sequence + 1)?;
                let stored = self.global.read_at(fragment.range.start, part)?;
                part[stored..].fill(0);
            }
        }
        Ok(count)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        let node = self.node()?;
        let end = offset.saturating_add(from.len() as u64);
        for piece in cut(offset..end, node.piece_len()) {
            let rest = &from[(piece.start - offset) as usize..];
            if !node.takes_writes() || HOLDS_LOCK.get() || end > MAX_OFFSET {
                return self.write_through(&node, piece.start, rest);
            }
            let data = &rest[..(piece.end - piece.start) as usize];
            if !node.take(piece.start, data)? {
                self.write_through(&node, piece.start, data)?;
            }
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        let node = self.node()?;
        let drained = node.drain_and_report();
        // After a power failure, an older state of the journal would be replayed over what is now made durable.
        let is_owner = self.open.lock().as_ref().is_some_and(|(_, closer)| closer.owner.is_some());
        if is_owner && let Err(cause) = node.journal.0.sync() {
            node.give_up(&cause);
        }
        drained.and(self.global.sync())
    }

    fn publish(&self) -> Result<()> {
        if self.has_passed.swap(false, SeqCst) { self.global.publish() } else { Ok(()) }
    }

    fn size(&self) -> Result<u64> {
        // In this order, a record that is flushed meanwhile counts at least once.
        let cached_end = self.replica.lock().catch_up(&self.node()?.shared).end();
        Ok(cached_end.max(self.global.size()?))
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.reshape(|| self.global.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.reshape(|| self.global.allocate(size))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let is_nested = HOLDS_LOCK.get();
        if !is_nested {
            self.node()?.drain()?;
        }
        HOLDS_LOCK.set(true);
        let outcome = catch_panic(|| self.global.with_lock(range, intent, guarded));
        HOLDS_LOCK.set(is_nested);
        outcome
    }

    fn cache(&self) -> Option<&dyn Cache> {
        Some(self)
    }

    fn close(&self) -> Result<()> {
        let open = self.open.lock().take();
        open.map_or(Ok(()), |(node, closer)| closer.close(node, self.global.clone()))
    }
}

impl Cache for CachedFile {
    fn submit_range(&self, range: Range<u64>) -> Ticket {
        let node = match self.node() {
            Ok(node) => node,
            Err(closed) => return Ticket::finished(Err(closed)),
        };
        let goal = if range.is_empty() { 0 } else { self.goal(&node, range) };
        if node.shared.tail.get() >= goal {
            return Ticket::finished(Ok(0));
        }
        let demand = node.demand(goal);
        self.waiters.spawn(move || {
            let flushed = node.wait(demand, |shared| &shared.tail);
            if flushed.is_err() {
                node.mark_reported();
            }
            flushed.map(|()| 0)
        })
    }

    fn global(&self) -> Arc<dyn Handle> {
        self.global.clone()
    }

    fn describe(&self, hints: &mut Hints) {
        if let Ok(node) = self.node() {
            hints.adio_cache_path = Some(node.dir.folder.root.to_string_lossy().into_owned());
            hints.adio_cache_size = Some(Size(node.shared.limit.get()));
        }
    }

    fn invitation(&self) -> Vec<u8> {
        self.node().map(|node| node.shared.invitation()).unwrap_or_default()
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        if let Some((node, closer)) = self.open.get_mut().take() {
            closer.abandon(node, self.global.clone());
        }
    }
}
