//! A member's file, as the layers above see it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use adio_core::driver::{Cache, Capabilities, Facts, Handle, OpenOptions, PartnerCopy, PendingWrites};
use adio_core::hints::{ClosePolicy, FlushPolicy, Hints, Size};
use adio_core::layout::Footprint;
use adio_core::stats::{Event, PastCache};
use adio_core::sync::Ticket;
use adio_core::{Direction, Error, ErrorKind, Result, forward, log};
use parking_lot::Mutex;

use super::bypass::Bypass;
use super::cutting::for_each_piece;
use super::growing::GrowingRecord;
use super::intake::Intake;
use super::replica::{IndexReplica, overlay_pending};
use super::streak::Streak;
use super::underlay::Underlay;
use crate::closing;
use crate::flushing::batch::syncs_every_batch;
use crate::flushing::flusher::Flusher;
use crate::flushing::watched::WatchedFile;
use crate::journal::index::Index;
use crate::journal::pattern::{Pattern, cut};
use crate::journal::record::MAX_OFFSET;
use crate::locked::{self, holds_lock};
use crate::marking::holding;
use crate::member::Member;
use crate::node::NodeCache;
use crate::partner::Transfer;
use crate::table::FileKey;

/// From this size on, a write is worth a call of its own while the program computes.
const SHORT_RUN: u64 = 64 << 10;

pub struct CachedFile {
    global: Arc<WatchedFile>,
    /// What [`Cache::global`] hands out.
    uncached: Arc<dyn Handle>,
    facts: Facts,
    path: PathBuf,
    flush: FlushPolicy,
    close: ClosePolicy,
    nodes: usize,
    node_rank: usize,
    node_ranks: usize,
    flushes_together: bool,
    streak: Mutex<Streak>,
    replica: Mutex<IndexReplica>,
    underlay: Underlay,
    /// Something has gone past the cache since the last publish. A flush publishes its own writes.
    has_passed: AtomicBool,
    /// The same since the last sync.
    has_unsynced: AtomicBool,
    /// The global file's failures at the last local sync.
    failures_heard: AtomicU64,
    /// Closing lets go of the cache, even while somebody keeps the handle.
    member: Mutex<Option<Member>>,
}

impl CachedFile {
    pub fn new(member: Member, path: &Path, OpenOptions { hints, place, stats, .. }: &OpenOptions<'_>) -> Self {
        let (global, node) = (member.global.clone(), &member.flusher.node);
        let bypass = || Bypass::new(global.clone(), node.table.clone(), None, FileKey::of(&node.watch), stats);
        Self {
            // Between nodes the caller knows which bytes may be cached, and must not wait for the others.
            uncached: if place.nodes == 1 { Arc::new(bypass()) } else { global.clone() },
            facts: Facts { writes_lock: false, ..global.facts().clone() },
            global,
            path: path.to_owned(),
            flush: hints.adio_cache_flush,
            close: hints.adio_cache_close,
            nodes: place.nodes,
            failures_heard: 0.into(),
            node_rank: place.node_rank,
            node_ranks: place.node_ranks,
            flushes_together: member.flushes_together,
            streak: Mutex::default(),
            replica: Mutex::default(),
            underlay: Underlay::default(),
            has_passed: false.into(),
            has_unsynced: false.into(),
            member: Mutex::new(Some(member)),
        }
    }

    pub fn flusher(&self) -> Result<Arc<Flusher>> {
        let flusher = self.member.lock().as_ref().map(|member| member.flusher.clone());
        flusher.ok_or_else(|| Error::new(ErrorKind::Handle, "the file is closed"))
    }

    fn intake(&self) -> Result<Intake> {
        let (is_eager, node_rank) = (self.flush == FlushPolicy::Immediate, self.node_rank);
        Ok(Intake { flusher: self.flusher()?, is_eager, is_scattered: false, node_rank })
    }

    /// The number below which all records must be flushed for `range` to be clean. It `may_be_spilled`, or is not.
    fn goal(&self, node: &NodeCache, range: Range<u64>, may_be_spilled: impl FnOnce(Range<u64>) -> bool) -> u64 {
        let all = node.slot().head.get();
        if range.start == 0 && range.end >= MAX_OFFSET {
            return all;
        }
        let newest = |index: &Index| index.fragments(range.clone()).last().map(|it| it.record.sequence + 1);
        let Ok(of_records) = self.replica.lock().catch_up(node).map(newest) else { return all };
        of_records.unwrap_or_else(|| if may_be_spilled(range) { node.slot().retired.get() } else { 0 })
    }

    /// Caches a short write to `run`, in the record of the last one if it can.
    fn write_short(&self, intake: Intake, run: Range<u64>, from: &[u8]) -> Result<()> {
        // A thread that comes meanwhile does not wait, since this one may be waiting for room.
        let (mut shared, mut own) = (self.streak.try_lock(), None);
        let streak = shared.as_deref_mut().unwrap_or_else(|| own.insert(Streak::default()));
        streak.follow(&run);
        let intake = Intake { is_scattered: self.flushes_together && !streak.is_sequential(), ..intake };
        if streak.record.as_mut().and_then(|record| record.extend(&intake, &run, from)).is_some() {
            return Ok(());
        }
        let slack = streak.end_record(&run, intake.limits().bytes);
        let Some(record) = intake.take(&[Pattern::run(run.clone())], from, slack)? else {
            return self.write_through(&intake, run.start, from);
        };
        streak.record = Some(GrowingRecord::new(intake.node(), record));
        Ok(())
    }

    /// Caches the packed `data` of `patterns`, or else writes it to the global file.
    fn write_piece(&self, intake: &Intake, patterns: &[Pattern], data: &[u8]) -> Result<()> {
        if intake.take(patterns, data, Default::default())?.is_some() {
            return Ok(());
        }
        let mut runs = patterns.iter().flat_map(|pattern| pattern.runs_in(0..u64::MAX));
        let written = runs.try_fold(data, |data, run| {
            let (own, rest) = data.split_at((run.end - run.start) as usize);
            self.write_through(intake, run.start, own).map(|()| rest)
        });
        written.map(drop)
    }

    fn write_through(&self, intake: &Intake, offset: u64, from: &[u8]) -> Result<()> {
        let (node, end) = (intake.node(), offset.saturating_add(from.len() as u64));
        node.stats.past_cache(refusal(node, end), from.len() as u64);
        if node.slot().is_dirty() && !holds_lock() {
            intake.flusher.drain_to(self.goal(node, offset..end, |range| self.underlay.may_hold(node, range)))?;
        }
        self.pass(intake, || self.global.write_at(offset, from))
    }

    fn pass(&self, intake: &Intake, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let outcome = intake.pass(change);
        self.has_passed.store(true, SeqCst);
        self.has_unsynced.store(true, SeqCst);
        outcome
    }

    fn reshape(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let intake = self.intake()?;
        intake.flusher.drain()?;
        self.pass(&intake, change)
    }
}

/// Why the cache has not taken a write that ends at `end`.
fn refusal(node: &NodeCache, end: u64) -> PastCache {
    match node.slot() {
        _ if holds_lock() => PastCache::Locked,
        _ if end > MAX_OFFSET => PastCache::FarOffset,
        slot if slot.broken.get() => PastCache::Failed,
        slot if slot.absent.get() != 0 => PastCache::RanksAbsent,
        _ => PastCache::NoRoom,
    }
}

impl Handle for CachedFile {
    forward!(global: refresh, lock_ahead, read_cache);

    fn capabilities(&self) -> Capabilities {
        self.global.capabilities().by_slow_calls()
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let flusher = self.flusher()?;
        let node = &*flusher.node;
        if into.is_empty() || !node.slot().is_dirty() {
            node.stats.count(Event::CacheMiss, 1);
            return self.global.read_at(offset, into);
        }
        let range = offset..offset.saturating_add(into.len() as u64);
        let beneath = |offset, into: &mut [u8]| self.underlay.read_at(node, &*self.global, offset, into);
        let (fragments, gaps, cached_end) = {
            let mut replica = self.replica.lock();
            let index = replica.catch_up(node)?;
            (index.fragments(range.clone()), index.gaps(&range), index.end())
        };
        node.stats.count(if fragments.is_empty() { Event::CacheMiss } else { Event::CacheHit }, 1);
        let mut count = (cached_end.clamp(range.start, range.end) - offset) as usize;
        if let Some(gaps) = gaps {
            let (start, end) = ((gaps.start - offset) as usize, (gaps.end - offset) as usize);
            let stored = start + beneath(gaps.start, &mut into[start..end])?;
            // Between the global file's end and the cached bytes lies a hole.
            into[stored..count.clamp(stored, end)].fill(0);
            count = if stored > start { count.max(stored) } else { count };
        }
        overlay_pending(&flusher, beneath, &fragments, into, offset).map(|()| count)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        let (intake, end) = (self.intake()?, offset.saturating_add(from.len() as u64));
        let (piece_len, is_cacheable) = (intake.limits().bytes, !holds_lock() && end <= MAX_OFFSET);
        if is_cacheable && (1..SHORT_RUN.min(piece_len)).contains(&(end - offset)) {
            return self.write_short(intake, offset..end, from);
        }
        for piece in cut(offset..end, piece_len) {
            let rest = &from[(piece.start - offset) as usize..];
            if !(is_cacheable && intake.takes_writes()) {
                return self.write_through(&intake, piece.start, rest);
            }
            self.write_piece(&intake, &[Pattern::run(piece.clone())], &rest[..(piece.end - piece.start) as usize])?;
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        let flusher = self.flusher()?;
        let drained = flusher.report(flusher.drain());
        self.underlay.forget();
        // After a power failure, an older state of the journal would be replayed over what is now made durable.
        if self.node_rank == 0
            && let Err(cause) = flusher.node.journal.0.sync()
        {
            flusher.node.give_up(&cause);
        }
        drained.and(self.global.sync())?;
        holding::clear(&flusher.node).map_err(|cause| Error::system("remove the cache's mark from the file", cause))
    }

    fn publish(&self) -> Result<()> {
        if self.has_passed.swap(false, SeqCst) { self.global.publish() } else { Ok(()) }
    }

    fn size(&self) -> Result<u64> {
        // In this order, a record that is flushed meanwhile counts at least once.
        let node = &self.flusher()?.node;
        let cached_end = self.replica.lock().catch_up(node)?.end();
        Ok(cached_end.max(node.spilled(|extents| extents.end())?).max(self.global.size()?))
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.reshape(|| self.global.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.reshape(|| self.global.allocate(size))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        locked::after_flush(|| self.flusher()?.drain(), || self.global.with_lock(range, intent, guarded))
    }

    fn cache(&self) -> Option<&dyn Cache> {
        Some(self)
    }

    fn close(&self) -> Result<()> {
        let Some(member) = self.member.lock().take() else { return Ok(()) };
        *self.streak.lock() = Streak::default();
        self.underlay.forget();
        if self.close == ClosePolicy::Wait && self.flush != FlushPolicy::Manual {
            return closing::close(member);
        }
        closing::defer(member, &self.path, self.node_rank, self.node_ranks)
    }
}

impl Cache for CachedFile {
    fn submit_range(&self, range: Range<u64>) -> Ticket {
        let flusher = match self.flusher() {
            Ok(flusher) => flusher,
            Err(closed) => return Ticket::finished(Err(closed)),
        };
        // By the bounds alone, since this call does not wait for the store.
        let may_be_spilled = |range| flusher.node.spilled(|extents| extents.may_touch(range)).unwrap_or(true);
        flusher.submit(if range.is_empty() { 0 } else { self.goal(&flusher.node, range, may_be_spilled) })
    }

    fn write_packed(&self, file: &Footprint, packed: &[u8]) -> Result<bool> {
        let has_short_runs = file.len() / file.run_count().max(1) < SHORT_RUN;
        let is_scattered = has_short_runs && (self.flushes_together || self.node_ranks > 1);
        let intake = Intake { is_scattered, ..self.intake()? };
        if holds_lock() || !intake.takes_writes() {
            return Ok(false);
        }
        for_each_piece(file, intake.limits(), |patterns, data| self.write_piece(&intake, patterns, &packed[data]))?;
        Ok(true)
    }

    fn hold_back(&self) {
        self.flusher().iter().for_each(|flusher| flusher.hold_back());
    }

    fn release_held_back(&self) {
        self.flusher().iter().for_each(Flusher::release_held_back);
    }

    fn is_scattered(&self, short_run: u64) -> bool {
        self.flusher().is_ok_and(|flusher| flusher.is_scattered(short_run))
    }

    fn flush_through(&self, flush: &mut dyn FnMut(Arc<dyn PendingWrites>) -> bool) -> Result<()> {
        self.flusher()?.flush_through(flush)
    }

    fn sync_locally(&self, has_written_past: bool) -> Result<bool> {
        let flusher = self.flusher()?;
        let (node, slot) = (&flusher.node, flusher.node.slot());
        // The other nodes of another open would not find this one's writes.
        let is_guest = node.header.nodes > 1 && self.nodes == 1;
        if is_guest || slot.broken.get() || slot.stalled.get() || slot.failures.get() > slot.reported.get() {
            return Ok(false);
        }
        slot.is_durable.set(true);
        if self.node_rank == 0
            && let Err(cause) = node.sync()
        {
            node.give_up(&cause);
            return Ok(false);
        }
        // After the journal, so that whatever that calls flushed is covered.
        if self.has_unsynced.swap(false, SeqCst) || has_written_past || !syncs_every_batch(&*self.global) {
            let synced = self.global.sync_since(self.failures_heard.load(SeqCst));
            self.failures_heard.store(self.global.failures(), SeqCst);
            synced?;
        }
        Ok(true)
    }

    fn partner_copy(&self) -> Result<Box<dyn PartnerCopy>> {
        let root = self.member.lock().as_ref().map(|member| member.root.clone());
        let flusher = self.flusher()?;
        Ok(Box::new(Transfer::start(flusher.node.clone(), root.expect("the file is open"))?))
    }

    fn global(&self) -> Arc<dyn Handle> {
        self.uncached.clone()
    }

    fn describe(&self, hints: &mut Hints) {
        if let Ok(flusher) = self.flusher() {
            hints.adio_cache_path = Some(flusher.node.dir.folder.root.to_string_lossy().into_owned());
            hints.adio_cache_size = Some(Size(flusher.node.slot().limit.get()));
        }
    }
}

impl Drop for CachedFile {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.member.get_mut().take().map(closing::close) {
            log::warn(error.at(&self.path));
        }
    }
}
