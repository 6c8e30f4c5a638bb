//! One open's part in its node's cache of a file.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use adio_cache::DriverMark;
use adio_core::driver::{Handle, OpenOptions};
use adio_core::hints::FlushPolicy;
use adio_core::stats::{Event, Phase};
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Error, ErrorKind, MIB, Result, log};
use parking_lot::Mutex;

use super::copy::{CacheFolder, SparseCopy};
use super::flusher::Flusher;
use super::journal::{Appended, CAPACITY, Journal, Role, Turn};
use super::library::Library;
use super::marker::Marker;
use super::recovery;
use crate::posix::PosixFile;

/// So much is flushed without waiting for the next tick.
const WORTH_A_FLUSH: u64 = MIB;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(super) struct Member {
    pub(super) flusher: Flusher,
    pub(super) is_writer: bool,
    pub(super) is_eager: bool,
    /// The most that may be pending, if not all that the cache's disk takes.
    pub(super) limit: Option<u64>,
    flushes: WorkQueue,
    renewals: WorkQueue,
    /// The background has a flush or a renewal queued.
    is_flushing: AtomicBool,
    is_renewing: AtomicBool,
    is_closing: AtomicBool,
    has_left: AtomicBool,
    /// The first of the background's failures that no sync or close has reported, and the time of the last.
    failure: Mutex<Option<(Error, Instant)>>,
}

impl Member {
    /// Joins the cache of `global`, after recovering what a dead job has left in it. `None` if the file can have none.
    pub(super) fn join(
        library: &'static Library,
        folder: CacheFolder,
        path: &Path,
        global: &Arc<PosixFile>,
        options: &OpenOptions<'_>,
    ) -> Result<Option<Arc<Self>>> {
        let unseen = |cause| Error::system("examine the file", cause);
        let found = global.for_ioctls().metadata().map_err(unseen)?;
        if !found.is_file() {
            return Ok(None);
        }
        Journal::at_door(&folder.journal(found.ino()), |journal| {
            let copy = Arc::new(SparseCopy::open(library, folder, path, found)?);
            let flusher = |uses_daemon| {
                let mark = DriverMark::at(path, &global.facts().driver, options.place.nodes).map_err(unseen)?;
                let (journal, copy, global, stats) =
                    (journal.clone(), copy.clone(), global.clone(), options.stats.clone());
                Ok(Flusher {
                    marker: Marker::new(journal.clone(), mark),
                    journal,
                    copy,
                    global,
                    library,
                    uses_daemon,
                    stats,
                })
            };
            if !journal.has_other(Role::Writer) && !recovery::settle(flusher(false)?, options)? {
                return Ok(None);
            }
            journal.set_role(Role::Member, true)?;
            journal.set_role(Role::Writer, options.write)?;
            Ok(Some(Arc::new(Self {
                flusher: flusher(true)?,
                is_writer: options.write,
                is_eager: options.hints.adio_cache_flush == FlushPolicy::Immediate,
                limit: options.hints.adio_cache_size.map(|size| size.0),
                flushes: WorkQueue::new(1),
                renewals: WorkQueue::new(1),
                is_flushing: false.into(),
                is_renewing: false.into(),
                is_closing: false.into(),
                has_left: false.into(),
                failure: Mutex::default(),
            })))
        })
    }

    /// Reads the global file with the pending bytes laid over it.
    pub(super) fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let Flusher { journal, copy, global, stats, .. } = &self.flusher;
        let range = offset..offset.saturating_add(into.len() as u64);
        if into.is_empty() || !journal.state()?.is_dirty() {
            stats.count(Event::CacheMiss, 1);
            return global.read_at(offset, into);
        }
        journal.using(&range, || {
            let (gaps, end): (Vec<_>, _) =
                journal.pending(|pending| (pending.gaps(&range).collect(), end_of(pending)))?;
            stats.count(if gaps.first() == Some(&range) { Event::CacheMiss } else { Event::CacheHit }, 1);
            let stored = if gaps.is_empty() { 0 } else { global.read_at(offset, into)? };
            let at = |byte: u64| (byte - offset) as usize;
            // Between the global file's end and the cached bytes lies a hole.
            let count = stored.max(at(end.clamp(range.start, range.end)));
            into[stored..count].fill(0);
            let mut start = offset;
            for gap in gaps.into_iter().chain(std::iter::once(range.end..range.end)) {
                copy.read_at(start, &mut into[at(start)..at(gap.start)])?;
                start = gap.end;
            }
            Ok(count)
        })
    }

    pub(super) fn size(&self) -> Result<u64> {
        // In this order, a record that is flushed meanwhile counts at least once.
        Ok(self.flusher.journal.pending(end_of)?.max(self.flusher.global.size()?))
    }

    /// Writes the `packed` bytes of `runs`, none of which is empty, to the cache, or else to the global file.
    pub(super) fn write(self: &Arc<Self>, runs: &[Range<u64>], packed: &[u8]) -> Result<()> {
        let Flusher { journal, copy, marker, stats, .. } = &self.flusher;
        let Some(bounds) = runs.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return Ok(());
        };
        let appended = journal.using(&bounds, || {
            for_each_run(runs, packed, |offset, bytes| copy.write_at(offset, bytes))?;
            loop {
                match journal.append(runs)? {
                    Appended::Done(state) => return Ok(Some(state)),
                    Appended::Unmarked => self.check_open().and_then(|()| marker.set())?,
                    Appended::Full => return Ok(None),
                }
            }
        });
        let Ok(Some(state)) = appended.inspect_err(|error| adio_cache::warn_uncached("BeeGFS's cache", error)) else {
            // All that is pending, so that the next write finds room.
            self.drain()?;
            return for_each_run(runs, packed, |offset, bytes| self.flusher.global.write_at(offset, bytes))
                .and_then(|()| self.flusher.global.publish());
        };
        stats.count(Event::CachedByte, packed.len() as u64);
        if state.head - state.tail > CAPACITY / 2 || self.limit.is_some_and(|limit| state.bytes > limit) {
            stats.count(Event::CacheStall, 1);
            return self.drain();
        }
        if state.bytes >= WORTH_A_FLUSH {
            self.flush_in_background();
        }
        Ok(())
    }

    /// Starts to flush what the node has written to `range` so far. A reader leaves that to the writers.
    pub(super) fn submit(self: &Arc<Self>, range: Range<u64>) -> Ticket {
        let (journal, member) = (&self.flusher.journal, self.clone());
        let goal = match range {
            _ if !self.is_writer || range.is_empty() => Ok(None),
            Range { start: 0, end: u64::MAX } => journal.state().map(|state| state.is_dirty().then_some(state.head)),
            _ => journal.pending(|pending| pending.overlapping(&range).map(|(_, newest)| newest + 1).max()),
        };
        match goal {
            Ok(Some(goal)) => self.flushes.spawn(move || member.flush_to(goal).map(|()| 0)),
            goal => Ticket::finished(goal.map(|_| 0)),
        }
    }

    /// Waits for a [`submit`](Self::submit).
    pub(super) fn flush(self: &Arc<Self>, range: Range<u64>) -> Result<()> {
        let _waiting = self.flusher.stats.span(Phase::FlushWait);
        self.submit(range).wait().map(drop)
    }

    pub(super) fn drain(self: &Arc<Self>) -> Result<()> {
        self.flush(0..u64::MAX)
    }

    /// Fails with what has gone wrong in the background since the last call, even if a later flush has made up for it.
    pub(super) fn take_failure(&self) -> Result<()> {
        self.failure.lock().take().map_or(Ok(()), |(error, _)| Err(error))
    }

    /// Queues what is due. It never waits.
    pub(super) fn tick(self: &Arc<Self>) {
        self.flush_in_background();
        if !self.is_renewing.swap(true, SeqCst) {
            let member = self.clone();
            self.renewals.spawn(move || {
                member.flusher.marker.renew().unwrap_or_else(|error| log::note(error.at(member.path())));
                member.is_renewing.store(false, SeqCst);
                Ok(0)
            });
        }
    }

    /// Starts to flush, close the global file and leave. The last member removes a cache that has nothing pending.
    pub(super) fn close(self: &Arc<Self>) -> Ticket {
        self.is_closing.store(true, SeqCst);
        let (drained, member) = (self.submit(0..u64::MAX), self.clone());
        self.flushes.spawn(move || {
            let drained = drained.wait().map(drop).and(member.take_failure());
            drained.and(member.flusher.global.close()).and(member.leave()).map(|()| 0)
        })
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(SeqCst)
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left.load(SeqCst)
    }

    pub(super) fn check_open(&self) -> Result<()> {
        if self.has_left() { Err(Error::new(ErrorKind::Handle, "the file is closed")) } else { Ok(()) }
    }

    pub(super) fn path(&self) -> &Path {
        &self.flusher.copy.global_path
    }

    fn flush_to(&self, goal: u64) -> Result<()> {
        self.check_open()?;
        let advice = "the data stays cached: run `adio cache flush FILE`";
        self.flusher.flush_to(goal).map_err(|error| error.reworded(format_args!("{}; {advice}", error.cause())))
    }

    fn flush_in_background(self: &Arc<Self>) {
        let pauses = self.failure.lock().as_ref().is_some_and(|(_, last)| last.elapsed() < PAUSE_AFTER_FAILURE);
        if !self.is_eager || pauses || self.is_flushing.swap(true, SeqCst) {
            return;
        }
        let member = self.clone();
        self.flushes.spawn(move || {
            let flushed = member.flusher.journal.state().and_then(|state| member.flush_to(state.head));
            if let Some(error) = flushed.err().filter(|_| !member.has_left()) {
                log::warn_once(member.path().display(), &error);
                member.failure.lock().get_or_insert((error, Instant::now())).1 = Instant::now();
            }
            member.is_flushing.store(false, SeqCst);
            Ok(0)
        });
    }

    fn leave(&self) -> Result<()> {
        let Flusher { journal, copy, marker, .. } = &self.flusher;
        self.has_left.store(true, SeqCst);
        journal.in_turn(Turn::Door, || {
            let unmarked = if self.is_writer { marker.leave(!journal.has_other(Role::Writer)) } else { Ok(()) };
            journal.set_role(Role::Writer, false).and(journal.set_role(Role::Member, false))?;
            if !journal.has_other(Role::Member) && (!journal.state()?.is_marked || marker.mark.is_file_deleted()) {
                copy.remove();
                journal.remove();
            }
            unmarked
        })
    }
}

fn end_of(pending: &rangemap::RangeMap<u64, u64>) -> u64 {
    pending.last_range_value().map_or(0, |(run, _)| run.end)
}

fn for_each_run(runs: &[Range<u64>], packed: &[u8], write: impl Fn(u64, &[u8]) -> Result<()>) -> Result<()> {
    let written = runs.iter().try_fold(packed, |packed, run| {
        let (own, rest) = packed.split_at((run.end - run.start) as usize);
        write(run.start, own).map(|()| rest)
    });
    written.map(drop)
}
