//! Serves reads from kept caches.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Capabilities, Handle, ReadCache};
use adio_core::stats::{Event, Recorder};
use adio_core::sync::Ticket;
use adio_core::{Direction, MIB, Result, forward, log};

use crate::journal::format::JournalKind;
use crate::journal::index::{Index, Window, within};
use crate::journal::pattern::cut;
use crate::journal::stamp::Stamp;
use crate::storage::folder::CacheDir;
use crate::storage::logs::{CheckedLogs, Logs, from_origin};
use crate::storage::watch::FileWatch;

/// Reading so few bytes again costs less than a call.
const SHORT_RUN: u64 = 32 << 10;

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
    logs: CheckedLogs,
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
            (header.kind == JournalKind::Kept && state.seen.still_holds(&seal, header.path != path)).then_some(())?;
            let index = file.read().ok()?.ok()?.records.into_iter().collect();
            Some(KeptCopy { index, logs: CheckedLogs::new(Logs::of(dir)) })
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

    /// Fills `into`, which lies inside the file, and returns whether any of it was kept.
    fn serve(&self, offset: u64, into: &mut [u8]) -> Result<bool> {
        let (mut scratch, mut is_hit) = (Vec::new(), false);
        for part in cut(offset..offset + into.len() as u64, 4 * MIB) {
            let kept: Vec<_> = self.copies.iter().map(|copy| copy.index.fragments(part.clone())).collect();
            let runs = Window { range: part.clone(), fragments: kept.concat() }.runs();
            is_hit |= !runs.is_empty();
            for gap in gaps(&part, &runs) {
                self.global.read_at(gap.start, within(into, offset, &gap))?;
            }
            for (copy, fragments) in self.copies.iter().zip(kept) {
                fragments
                    .iter()
                    .try_for_each(|fragment| copy.logs.overlay(fragment, into, from_origin(offset), &mut scratch))?;
            }
        }
        Ok(is_hit)
    }
}

/// What `runs` leave of `range`. Gaps with only a short run between them are read as one.
fn gaps(range: &Range<u64>, runs: &[Range<u64>]) -> Vec<Range<u64>> {
    let starts = std::iter::once(range.start).chain(runs.iter().map(|run| run.end));
    let ends = runs.iter().map(|run| run.start).chain([range.end]);
    let mut gaps: Vec<_> = starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect();
    gaps.dedup_by(|next, gap| {
        let is_close = next.start - gap.end < SHORT_RUN;
        gap.end = if is_close { next.end } else { gap.end };
        is_close
    });
    gaps
}

impl Handle for KeptFile {
    forward!(global: facts, publish, refresh, size, lock_ahead, close);

    fn read_cache(&self) -> Option<&dyn ReadCache> {
        Some(self)
    }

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
                Ok(is_hit) => {
                    self.stats.count(if is_hit { Event::CacheHit } else { Event::CacheMiss }, 1);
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

impl ReadCache for KeptFile {
    fn fetches(&self) -> bool {
        self.global.read_cache().is_some_and(ReadCache::fetches)
    }

    fn has_kept_data(&self) -> bool {
        true
    }

    fn prefetch(&self, range: Range<u64>) -> Ticket {
        let stored = range.start.min(self.seal.size)..range.end.min(self.seal.size);
        let is_kept = self.is_current() && self.copies.iter().any(|copy| copy.index.gaps(&stored).is_none());
        self.global.read_cache().filter(|_| !is_kept).map_or(Ticket::finished(Ok(0)), |cache| cache.prefetch(range))
    }

    fn version(&self) -> Option<u64> {
        None
    }

    fn read_of(&self, _: u64, _: u64, _: &mut [u8]) -> Option<usize> {
        None
    }

    fn halt(&self) {
        self.changing().read_cache().into_iter().for_each(ReadCache::halt);
    }

    fn discard(&self) {
        self.changing().read_cache().into_iter().for_each(ReadCache::discard);
    }
}
