//! Copies pending records to the global file, in order and one batch at a time on a node.
//!
//! The daemon gets one range of a file at a time. It keeps one outcome for a path, which the next range erases, and it
//! takes two locks in the opposite order where a range arrives just as another ends.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use adio_cache::now;
use adio_core::driver::Handle;
use adio_core::memory::room;
use adio_core::stats::{Event, Phase, Recorder};
use adio_core::{ErrorKind, MIB, Result, log};
use rangemap::RangeSet;

use super::copy::{PAGE, SparseCopy};
use super::journal::{Journal, State, Turn};
use super::library::{Library, silent_daemon};
use super::marker::Marker;
use crate::posix::PosixFile;

/// No record is longer, and a batch ends once it has as much.
pub(super) const BATCH_BYTES: u64 = 32 * MIB;
/// A shorter run is written sooner than the daemon has opened both files.
const SHORTEST_SUBMITTED: u64 = 64 << 10;
/// For so long after a call that the daemon has not answered, the node makes no other.
const SILENCE_HOLDS: Duration = Duration::from_secs(1);

/// Counts the pieces that this process has flushed.
pub(super) static PROGRESS: AtomicU64 = AtomicU64::new(0);

pub(super) struct Flusher {
    pub(super) journal: Arc<Journal>,
    pub(super) copy: Arc<SparseCopy>,
    pub(super) marker: Marker,
    pub(super) global: Arc<PosixFile>,
    pub(super) library: &'static Library,
    /// A recovery does without it, since it may be what has failed.
    pub(super) uses_daemon: bool,
    pub(super) stats: Recorder,
}

impl Flusher {
    /// Returns when the global file has all records below `goal`. After a failure the rest stay pending.
    pub(super) fn flush_to(&self, goal: u64) -> Result<()> {
        let flush_batch = || {
            let state = self.journal.state()?;
            let end = goal.min(state.head);
            if state.tail < end { self.flush_batch(&state, end).map(|()| true) } else { Ok(false) }
        };
        while self.journal.state()?.tail < goal && self.journal.in_turn(Turn::Flush, flush_batch)? {}
        Ok(())
    }

    fn flush_batch(&self, state: &State, goal: u64) -> Result<()> {
        let _flushing = self.stats.span(Phase::Flush);
        if state.submitted.is_some() {
            self.outlast_predecessor(state)?;
        }
        let (mut runs, mut end, mut bytes) = (RangeSet::new(), state.tail, 0);
        for range in self.journal.ranges(state.tail..goal)? {
            if bytes < BATCH_BYTES {
                (end, bytes) = (end + 1, bytes + (range.end - range.start));
                runs.insert(range);
            }
        }
        let is_long = |run: &Range<u64>| run.end - run.start >= SHORTEST_SUBMITTED;
        let (has_daemon, mut scratch) = (runs.iter().any(is_long) && self.may_use_daemon(), Vec::new());
        for run in runs.iter() {
            self.marker.check_held()?;
            let is_stored = has_daemon && is_long(run) && self.submit(run)?;
            if !is_stored {
                self.store(run, &mut scratch)
                    .map_err(|error| error.reworded(format_args!("cannot flush: {}", error.cause())))?;
            }
            self.stats.count(Event::FlushedByte, run.end - run.start);
            PROGRESS.fetch_add(1, SeqCst);
        }
        // A network file system may report an error late.
        if self.global.capabilities().late_errors { self.global.sync() } else { self.global.publish() }?;
        let after =
            self.journal.update(|state| (state.tail, state.bytes) = (end, state.bytes.saturating_sub(bytes)))?;
        let bounds = runs.first().zip(runs.last()).map(|(first, last)| first.start..last.end);
        bounds.filter(|_| !after.keeps_data).map_or(Ok(()), |bounds| self.free(bounds))
    }

    fn may_use_daemon(&self) -> bool {
        let warn = |cause: &std::io::Error| {
            log::warn_once(
                self.copy.global_path.display(),
                format_args!("flushing without BeeGFS's cache daemon: {cause}"),
            );
        };
        self.uses_daemon
            && self.library.is_usable()
            && self.copy.has_kept_its_name()
            && self.copy.offer_to_daemon().inspect_err(warn).is_ok()
    }

    /// Has the daemon copy `run`. False if that is still to be done: one that has been restarted calls a range finished that
    /// it never copied, and so may one whose last write came short. It copies from the start on, so the end tells,
    /// unless the file has that already.
    fn submit(&self, run: &Range<u64>) -> Result<bool> {
        let path = &self.copy.global_path;
        let has_last_page = || self.copy.has_page_in(&*self.global, run.end - PAGE);
        if !self.copy.has_kept_its_name() || has_last_page()? {
            return Ok(false);
        }
        self.journal.update(|state| state.submitted = Some(run.start))?;
        let finished = self.library.flush_range(path, run.clone()).and_then(|()| self.await_daemon());
        let outcome = self.noting_silence(finished).and_then(|()| {
            let outcome = self.library.take_outcome(path);
            self.journal.update(|state| state.submitted = None).and(outcome)
        });
        match outcome {
            Err(_) if !self.library.is_usable() => self.journal.update(|state| state.keeps_data = true).map(|_| false),
            // After a short write the daemon tells an older error. A write of our own finds the true one.
            Err(error) if error.kind() == ErrorKind::FileExists => Ok(false),
            outcome => outcome.and_then(|()| has_last_page()),
        }
    }

    fn noting_silence(&self, answer: Result<()>) -> Result<()> {
        answer.or_else(|error| self.journal.update(|state| state.unanswered = now()).and(Err(error)))
    }

    fn await_daemon(&self) -> Result<()> {
        let began = Instant::now();
        while !self.library.is_finished(&self.copy.global_path)? {
            std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(20)));
        }
        Ok(())
    }

    /// Waits for a range whose submitter has died, or has lost touch with the daemon.
    fn outlast_predecessor(&self, state: &State) -> Result<()> {
        let is_needed = self.uses_daemon && self.library.is_usable();
        // Otherwise each of the node's ranks would wait for it in turn.
        if is_needed && now().abs_diff(state.unanswered) < SILENCE_HOLDS.as_nanos() as u64 {
            return Err(silent_daemon("the last call has failed"));
        }
        let waited = self.noting_silence(self.await_daemon());
        if is_needed {
            waited?;
        }
        self.journal.update(|state| (state.submitted, state.keeps_data) = (None, true)).map(drop)
    }

    fn store(&self, run: &Range<u64>, scratch: &mut Vec<u8>) -> Result<()> {
        const STEP: u64 = 4 * MIB;
        run.clone().step_by(STEP as usize).try_for_each(|offset| {
            let bytes = room(scratch, STEP.min(run.end - offset));
            self.copy.read_at(offset, bytes).and_then(|()| self.global.write_at(offset, bytes))
        })
    }

    /// Gives back the space of all in `bounds` that is not pending.
    fn free(&self, bounds: Range<u64>) -> Result<()> {
        let bounds = bounds.start / PAGE * PAGE..bounds.end.next_multiple_of(PAGE);
        self.journal.unused(&bounds, || {
            let gaps: Vec<_> = self.journal.pending(|pending| pending.gaps(&bounds).collect())?;
            gaps.into_iter().filter(|gap| gap.end - gap.start >= PAGE).for_each(|gap| self.copy.free(gap));
            Ok(())
        })
    }
}
