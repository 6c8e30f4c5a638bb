//! A plugin's file as a [`Handle`].

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::{Capabilities, Facts, Handle, LockScope};
use adio_core::memory::Region;
use adio_core::queue::Queue;
use adio_core::{Direction, Result, catch_panic};

use super::file::{PluginFile, code, offset_and_length, within_reach};
use super::queue::{PluginQueue, QueuedTransfers};
use crate::range_lock::{LAST_BYTE, RangeLocks};

/// A shorter blocking transfer is not worth the way to the queue's thread and back.
const SHORTEST_QUEUED: usize = 16 << 10;

thread_local! {
    /// Such a lock belongs to its thread, and so may keep out a transfer that another makes.
    static HOLDS_PLUGINS_LOCK: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct PluginHandle {
    pub(super) file: Arc<PluginFile>,
    facts: Facts,
    capabilities: Capabilities,
    locks: RangeLocks,
    queue: Option<(Arc<PluginQueue>, QueuedTransfers)>,
}

impl PluginHandle {
    pub(super) fn new(file: PluginFile, facts: Facts, capabilities: Capabilities, queue_depth: usize) -> Self {
        let (file, unit) = (Arc::new(file), facts.stripes.map_or(capabilities.block_size, |stripes| stripes.size));
        let queue = (queue_depth != 0).then(|| Arc::new(PluginQueue::new(file.clone(), queue_depth)));
        let queue = queue.map(|queue| (queue.clone(), QueuedTransfers::new(queue, unit)));
        Self { file, facts, capabilities, locks: RangeLocks::default(), queue }
    }

    fn queue_for(&self, len: usize) -> Option<&QueuedTransfers> {
        self.queue.as_ref().filter(|_| len >= SHORTEST_QUEUED && !HOLDS_PLUGINS_LOCK.get()).map(|(_, queued)| queued)
    }

    /// Has the plugin's own `with_lock` call `guarded`.
    fn lock_in_plugin(
        &self,
        range: Range<u64>,
        intent: Direction,
        guarded: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        struct LockedWork<'a>(Option<&'a mut dyn FnMut() -> Result<()>>, Option<Result<()>>);

        unsafe extern "C" fn enter(context: *mut c_void) {
            // SAFETY: the plugin passes back the work, on the thread that waits below.
            let LockedWork(guarded, outcome) = unsafe { &mut *context.cast() };
            let before = HOLDS_PLUGINS_LOCK.replace(true);
            *outcome = guarded.take().map(catch_panic);
            HOLDS_PLUGINS_LOCK.set(before);
        }

        let mut work = LockedWork(Some(guarded), None);
        let (context, len) = ((&raw mut work).cast(), range.end - range.start);
        // SAFETY: the file is open, and the work outlives the call.
        let lock = |lock: unsafe extern "C" fn(_, _, _, _, _, _) -> _, file| unsafe {
            lock(file, range.start, len, code(intent), enter as adio_plugin::abi::Guarded, context)
        };
        self.file.command(|table| table.with_lock, "lock", lock)?;
        work.1.unwrap_or_else(|| Err(self.file.entries.nonsense("did not run the work under its lock exactly once")))
    }
}

impl Handle for PluginHandle {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        if let Some(queued) = self.queue_for(into.len()) {
            // SAFETY: the region comes from an exclusive slice.
            return unsafe { queued.run(Direction::Read, offset, into.into()) };
        }
        self.file.transfer(Direction::Read, offset, into.len(), |done| {
            let (at, rest) = (offset + done as u64, &mut into[done..]);
            let (memory, len) = (rest.as_mut_ptr().cast(), rest.len());
            // SAFETY: the file is open, and the memory is borrowed.
            self.file.call(|table| table.read, "read", |read, file| unsafe { read(file, at, memory, len) })
        })
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        if let Some(queued) = self.queue_for(from.len()) {
            // SAFETY: the memory is borrowed, and a write only reads it.
            return unsafe {
                queued.run(Direction::Write, offset, Region::from_raw(from.as_ptr().cast_mut(), from.len()))
            }
            .map(drop);
        }
        let step = |done| {
            let (at, rest) = (offset + done as u64, &from[done..]);
            let (memory, len) = (rest.as_ptr().cast(), rest.len());
            // SAFETY: the file is open, and the memory is borrowed.
            self.file.call(|table| table.write, "write", |write, file| unsafe { write(file, at, memory, len) })
        };
        self.file.transfer(Direction::Write, offset, from.len(), step).map(drop)
    }

    fn sync(&self) -> Result<()> {
        // SAFETY: the file is open.
        self.file.command(|table| table.sync, "sync the file", |sync, file| unsafe { sync(file) })
    }

    fn publish(&self) -> Result<()> {
        if self.file.entries.table.publish.is_none() {
            return self.sync();
        }
        // SAFETY: the file is open.
        self.file.command(|table| table.publish, "publish", |publish, file| unsafe { publish(file) })
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        if self.file.entries.table.refresh.is_none() {
            return Ok(());
        }
        let (offset, len) = offset_and_length(range);
        // SAFETY: the file is open.
        self.file.command(|table| table.refresh, "refresh", |refresh, file| unsafe { refresh(file, offset, len) })
    }

    fn size(&self) -> Result<u64> {
        const ACTION: &str = "get the size";
        // SAFETY: the file is open.
        let answer = self.file.call(|table| table.get_size, ACTION, |size, file| unsafe { size(file) })?;
        self.file.entries.count(answer, LAST_BYTE, ACTION)
    }

    fn resize(&self, size: u64) -> Result<()> {
        within_reach(0, size)?;
        // SAFETY: the file is open.
        self.file.command(|table| table.resize, "set the size", |resize, file| unsafe { resize(file, size) })
    }

    fn allocate(&self, size: u64) -> Result<()> {
        within_reach(0, size)?;
        if size == 0 || self.file.entries.table.allocate.is_none() {
            return if self.size()? < size { self.resize(size) } else { Ok(()) };
        }
        // SAFETY: the file is open.
        self.file.command(|table| table.allocate, "allocate", |allocate, file| unsafe { allocate(file, size) })
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let range = range.start..range.end.min(LAST_BYTE);
        if self.facts.locks == LockScope::None {
            self.file.entries.need(None, "lock this file")
        } else if range.is_empty() {
            guarded()
        } else if self.file.entries.table.with_lock.is_some() {
            self.lock_in_plugin(range, intent, guarded)
        } else {
            self.locks.with_lock(&*self.file, range, intent, guarded)
        }
    }

    fn queue(&self) -> Option<Arc<dyn Queue>> {
        self.queue.as_ref().map(|(queue, _)| queue.clone() as _)
    }

    fn close(&self) -> Result<()> {
        self.file.close()
    }
}
