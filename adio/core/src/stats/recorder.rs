//! Collects one rank's figures, from any thread.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::clock::Clock;
use super::output::OUTPUTS;
use super::tally::{CallKind, Event, Phase, Tally};
use super::trace::{self, Slice, Trace};
use crate::wire;

/// One rank's statistics for one open file. Clones feed the same totals. The default is off: each call is one branch.
#[derive(Clone, Debug, Default)]
pub struct Recorder(Option<Arc<Shared>>);

#[derive(Debug)]
struct Shared {
    rank: usize,
    opened: Instant,
    state: Mutex<Recording>,
}

#[derive(Debug, Default)]
struct Recording {
    tally: Tally,
    clock: Clock,
    trace: Option<Trace>,
    path: PathBuf,
}

impl Recorder {
    /// On if `ADIO_STATS` or `ADIO_TRACE` asks for it. The file's time starts now.
    pub fn for_file(rank: usize) -> Self {
        if OUTPUTS.stats.is_some() || OUTPUTS.trace.is_some() { Self::on(rank) } else { Self::default() }
    }

    /// On, whatever the environment says.
    pub fn on(rank: usize) -> Self {
        let state = Recording { trace: OUTPUTS.trace.is_some().then(Trace::new), ..Recording::default() };
        Self(Some(Arc::new(Shared { rank, opened: Instant::now(), state: Mutex::new(state) })))
    }

    /// A recorder that is off.
    pub fn off() -> &'static Self {
        static OFF: Recorder = Recorder(None);
        &OFF
    }

    /// Whether anything is recorded.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Counts a read or write call of `bytes` that lie in `runs` pieces of the file.
    #[inline]
    pub fn call(&self, kind: CallKind, bytes: u64, runs: u64) {
        if let Some(shared) = &self.0 {
            shared.state.lock().tally.add_call(kind, bytes, runs);
        }
    }

    /// Counts `event` that many times.
    #[inline]
    pub fn count(&self, event: Event, times: u64) {
        if let Some(shared) = &self.0 {
            shared.state.lock().tally.events[event as usize] += times;
        }
    }

    /// How often `event` has been counted.
    pub fn counted(&self, event: Event) -> u64 {
        self.0.as_ref().map_or(0, |shared| shared.state.lock().tally.events[event as usize])
    }

    /// Times `phase` until the guard is dropped. Spans may nest and overlap.
    #[inline]
    pub fn span(&self, phase: Phase) -> Span {
        Span(self.0.as_ref().map(|shared| Running::start(shared, phase)))
    }

    /// Names the file, for the trace of a flush that outlives the close.
    pub fn name(&self, path: &Path) {
        if let Some(shared) = &self.0 {
            shared.state.lock().path = path.into();
        }
    }

    /// The totals so far, and the trace since the last call, for [`report`](super::report). Empty when off.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Some(shared) = &self.0 else { return Vec::new() };
        let mut state = shared.state.lock();
        let tally = Tally { times: *state.clock.advance(shared.now()), ..state.tally.clone() };
        wire::encode(&(tally, state.trace.as_mut().map(Trace::take).unwrap_or_default()))
    }
}

impl Recorder {
    /// The totals so far alone, for [`Statistics::of`](super::Statistics::of). Empty when off.
    pub fn totals_to_bytes(&self) -> Vec<u8> {
        let Some(shared) = &self.0 else { return Vec::new() };
        let mut state = shared.state.lock();
        wire::encode(&Tally { times: *state.clock.advance(shared.now()), ..state.tally.clone() })
    }
}

/// The inverse of [`Recorder::to_bytes`].
pub(super) fn decode(bytes: &[u8]) -> Option<(Tally, Vec<Slice>)> {
    wire::decode(bytes)
}

impl Shared {
    /// Read only under the lock, so that the clock sees moments in order.
    fn now(&self) -> u64 {
        self.opened.elapsed().as_nanos() as u64
    }
}

impl Drop for Shared {
    /// Spans that ended after the report, such as a deferred flush, have nobody to carry them to rank 0.
    fn drop(&mut self) {
        let state = self.state.get_mut();
        if let Some(trace) = &mut state.trace {
            trace::append(&state.path, &[(self.rank, trace.take())]);
        }
    }
}

/// Times a [`Phase`] until it is dropped.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span(Option<Running>);

#[derive(Debug)]
struct Running {
    shared: Arc<Shared>,
    phase: Phase,
    start: u64,
}

impl Running {
    #[cold]
    fn start(shared: &Arc<Shared>, phase: Phase) -> Self {
        let mut state = shared.state.lock();
        let start = shared.now();
        state.clock.enter(phase, start);
        if let Some(trace) = &mut state.trace {
            trace.enter(phase, start);
        }
        Self { shared: Arc::clone(shared), phase, start }
    }

    #[cold]
    fn end(&self) {
        let mut state = self.shared.state.lock();
        let end = self.shared.now();
        state.clock.leave(self.phase, end);
        if let Some(trace) = &mut state.trace {
            trace.leave(self.phase, self.start..end);
        }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if let Some(running) = &self.0 {
            running.end();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::tally::Traffic;

    #[test]
    fn totals_from_several_threads_survive_the_trip_to_another_process() {
        let recorder = Recorder::on(0);
        std::thread::scope(|scope| {
            for kind in CallKind::all() {
                let recorder = recorder.clone();
                scope.spawn(move || {
                    let _spans = (recorder.span(Phase::Call), recorder.span(Phase::Copy));
                    recorder.call(kind, 1024 << kind.index(), 3);
                    recorder.count(Event::CacheStall, 2);
                });
            }
        });
        let (tally, _) = decode(&recorder.to_bytes()).unwrap();
        assert_eq!(tally.traffic, std::array::from_fn(|index| Traffic { calls: 1, bytes: 1024 << index, runs: 3 }));
        assert_eq!((tally.sizes, tally.events[Event::CacheStall as usize]), ([2, 4, 2, 0, 0], 16));
        assert!(tally.times.blocked_in(Phase::Copy) > 0 && tally.times.all_blocked() <= tally.times.open);
    }

    #[test]
    fn a_rank_that_is_off_sends_no_record() {
        assert!(decode(&Recorder::off().to_bytes()).is_none());
    }
}
