//! Serves reads from kept caches.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Capabilities, Handle};
use adio_core::stats::{Event, Recorder};
use adio_core::{Direction, Result, forward, log};
use parking_lot::Mutex;

use crate::journal::format::JournalKind;
use crate::journal::index::{Fragment, Index};
use crate::journal::stamp::Stamp;
use crate::storage::folder::CacheDir;
use crate::storage::logs::Logs;
use crate::storage::watch::FileWatch;

/// A global file with a kept cache in front of its reads.
pub struct KeptFile {
    global: Arc<dyn Handle>,
    stats: Recorder,
    watch: Arc<FileWatch>,
    seal: Stamp,
    is_stale: AtomicBool,
    /// A job may have had several caches of the file on this node.
    copies: Vec<KeptCopy>,
}

struct KeptCopy {
    index: Index,
    logs: Arc<Logs>,
    checked: Mutex<HashSet<u64>>,
}

impl KeptFile {
    /// `global`, with whatever `caches` keep of the watched file.
    pub fn layer(
        global: Arc<dyn Handle>,
        caches: &[CacheDir],
        watch: &Arc<FileWatch>,
        stats: &Recorder,
    ) -> Arc<dyn Handle> {
        let (Ok(seal), path) = (watch.stamp(), &*watch.path) else { return global };
        let load = |dir: &CacheDir| {
            let file = dir.open_journal().ok()?;
            let (header, state) = file.read_front().ok()?.ok()?;
            (header.kind == JournalKind::Kept && header.path == path && state.seen == seal).then_some(())?;
            let index = file.read().ok()?.ok()?.records.into_iter().collect();
            Some(KeptCopy { index, logs: Logs::of(dir), checked: Mutex::default() })
        };
        let copies: Vec<_> = caches.iter().filter_map(load).collect();
        if copies.is_empty() {
            return global;
        }
        log::note(format_args!("{}: reading from a kept cache", path.display()));
        let (stats, watch) = (stats.clone(), watch.clone());
        Arc::new(Self { global, stats, watch, seal, is_stale: AtomicBool::new(false), copies })
    }

    fn is_current(&self) -> bool {
        if !self.is_stale.load(SeqCst) && self.watch.stamp().ok() != Some(self.seal) {
            self.is_stale.store(true, SeqCst);
        }
        !self.is_stale.load(SeqCst)
    }

    fn changing(&self) -> &dyn Handle {
        self.is_stale.store(true, SeqCst);
        &*self.global
    }

    /// Fills `into`, which lies inside the file.
    fn serve(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let range = offset..offset + into.len() as u64;
        let mut missing: rangemap::RangeSet<_> = [range.clone()].into();
        for copy in &self.copies {
            for fragment in copy.index.fragments(range.clone()) {
                copy.read(&fragment, fragment.within(into, offset))?;
                missing.remove(fragment.range);
            }
        }
        missing.into_iter().try_for_each(|gap| {
            self.global
                .read_at(gap.start, &mut into[(gap.start - offset) as usize..(gap.end - offset) as usize])
                .map(drop)
        })
    }
}

impl KeptCopy {
    fn read(&self, fragment: &Fragment, into: &mut [u8]) -> Result<()> {
        let record = &fragment.record;
        if fragment.is_whole_record() {
            return self.logs.read_checked(record, into);
        }
        if !self.checked.lock().contains(&record.sequence) {
            self.logs.check(record, &mut Vec::new())?;
            self.checked.lock().insert(record.sequence);
        }
        self.logs.read(record, fragment.range.start, into)
    }
}

impl Handle for KeptFile {
    forward!(global: facts, publish, refresh, size, lock_ahead, close);

    fn sync(&self) -> Result<()> {
        self.changing().sync()
    }

    fn capabilities(&self) -> Capabilities {
        self.global.capabilities().by_slow_calls()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let count = self.seal.size.saturating_sub(offset).min(into.len() as u64) as usize;
        if count > 0 && self.is_current() {
            match self.serve(offset, &mut into[..count]) {
                Ok(()) => {
                    self.stats.count(Event::CacheHit, 1);
                    return Ok(count);
                }
                Err(error) => log::note(format_args!("leaving the kept cache: {error}")),
            }
            self.is_stale.store(true, SeqCst);
        }
        self.global.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.changing().write_at(offset, from)
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.changing().resize(size)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.changing().allocate(size)
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // Whoever locks expects other writers, whose changes a network file system's stamps may show late.
        self.changing().with_lock(range, intent, guarded)
    }
}
