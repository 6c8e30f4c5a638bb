//! A file that is used past its cache: each access first waits until the members have flushed what they have written.
//!
//! That takes no descriptor, no thread and no slot, so it is also how the cache gives way.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Capabilities, Facts, Handle, Mapping};
use adio_core::stats::{Phase, Recorder};
use adio_core::{Direction, Result, forward};
use parking_lot::Mutex;

use crate::locked;
use crate::root::Root;
use crate::table::slot::RECHECK;
use crate::table::{CacheTable, FileKey, Lookup};

pub struct Bypass {
    global: Arc<dyn Handle>,
    table: Arc<CacheTable>,
    key: FileKey,
    stats: Recorder,
    lookup: Lookup,
    /// Keeps the table in use until the close, even while somebody keeps the handle.
    root: Mutex<Option<Arc<Root>>>,
}

impl Bypass {
    /// Without a `root`, somebody else keeps the `table` in use.
    pub fn new(
        global: Arc<dyn Handle>,
        table: Arc<CacheTable>,
        root: Option<Arc<Root>>,
        key: FileKey,
        stats: &Recorder,
    ) -> Self {
        Self { global, table, key, stats: stats.clone(), lookup: Lookup::new(key), root: Mutex::new(root) }
    }

    /// The global file, once it holds every cached write that has returned on this node.
    pub fn flushed(&self) -> Result<&dyn Handle> {
        if let Some(live) = self.lookup.find(&self.table).filter(|_| !locked::holds_lock()) {
            self.await_flush(live)?;
        }
        Ok(&*self.global)
    }

    /// The slot is not pinned, so what it says counts only while it keeps its epoch.
    fn await_flush(&self, (index, epoch): (usize, u64)) -> Result<()> {
        let slot = self.table.slot(index);
        if slot.epoch.get() != epoch || !slot.is_dirty() {
            return Ok(());
        }
        let (request, _waiting) = (slot.request(slot.head.get()), self.stats.span(Phase::FlushWait));
        self.table.events().notify();
        loop {
            let seen = slot.progress.listen();
            match slot.verdict(request, &slot.tail) {
                Some(true) => return Ok(()),
                Some(false) if [epoch, 0].contains(&slot.epoch.get()) => return Err(slot.last_failure()),
                // What the dead have left is for recovery.
                _ if self.table.find_live(self.key) != Some((index, epoch)) => return Ok(()),
                _ => slot.progress.wait(seen, Some(RECHECK)),
            }
        }
    }
}

impl Handle for Bypass {
    forward!(global: publish, refresh, is_locked, lock_ahead, read_cache);

    /// Another thread would not know of this one's lock, and wait for a flush that needs it.
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.global.capabilities();
        capabilities.parallel_calls &= !locked::holds_lock();
        capabilities
    }

    fn facts(&self) -> &Facts {
        self.global.facts()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.flushed()?.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.flushed()?.write_at(offset, from)
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        let mut is_done = false;
        let rewrite = || self.global.read_modify_write(write, scratch).map(|done| is_done = done);
        locked::after_flush(|| self.flushed().map(drop), rewrite).map(|()| is_done)
    }

    fn sync(&self) -> Result<()> {
        self.flushed()?.sync()
    }

    fn size(&self) -> Result<u64> {
        self.flushed()?.size()
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.flushed()?.resize(size)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.flushed()?.allocate(size)
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        locked::after_flush(|| self.flushed().map(drop), || self.global.with_lock(range, intent, guarded))
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        self.flushed().ok()?.map(range, intent)
    }

    fn close(&self) -> Result<()> {
        self.root.lock().take();
        self.global.close()
    }
}
