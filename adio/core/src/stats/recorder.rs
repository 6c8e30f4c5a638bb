//! Collects one rank's figures, from any thread.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::deferred::{self, FlushEnd};
use super::keys::{PastCache, RouteTaken, StoreCall};
use super::output::OUTPUTS;
use super::recording::{Record, Recording};
use super::tally::{CallKind, Event, Phase, Tally, Usage};
use super::trace::{self, now};
use crate::wire;

/// False only in the build that `make bench-statistics` holds the ordinary one against.
const IS_BUILT_IN: bool = !cfg!(feature = "without-statistics");

/// One rank's statistics for one open file. Clones feed the same totals. The default is off: each call is one branch.
#[derive(Clone, Debug, Default)]
pub struct Recorder(Option<Arc<Shared>>);

#[derive(Debug)]
struct Shared {
    world_rank: usize,
    /// The time is read only under this lock, so that the recording sees moments in order.
    recording: Mutex<Recording>,
    closing: Mutex<Closing>,
}

/// A deferred flush is reported when it has ended and its close has been reported, which may come in either order.
#[derive(Debug, Default)]
struct Closing {
    path: PathBuf,
    is_reported: bool,
    flush_end: Option<FlushEnd>,
}

impl Recorder {
    /// On if `ADIO_STATS` or `ADIO_TRACE` asks for it. The file's time starts now.
    pub fn for_file(world_rank: usize) -> Self {
        if OUTPUTS.stats.is_some() || OUTPUTS.trace.is_some() { Self::on(world_rank) } else { Self::default() }
    }

    /// On, whatever the environment says.
    pub fn on(world_rank: usize) -> Self {
        let recording = Mutex::new(Recording::new(now(), OUTPUTS.trace.is_some()));
        Self(Some(Arc::new(Shared { world_rank, recording, closing: Mutex::default() })))
    }

    /// A recorder that is off.
    pub fn off() -> &'static Self {
        static OFF: Recorder = Recorder(None);
        &OFF
    }

    /// Whether anything is recorded.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.shared().is_some()
    }

    /// Counts a read or write call of `bytes` that lie in `runs` pieces of the file.
    #[inline]
    pub fn call(&self, kind: CallKind, bytes: u64, runs: u64) {
        self.record(move |recording| recording.transfer(kind, bytes, runs));
    }

    /// Counts `event` that many times.
    #[inline]
    pub fn count(&self, event: Event, times: u64) {
        self.record(move |recording| recording.tally.events[event as usize] += times);
    }

    /// How often `event` has been counted.
    pub fn counted(&self, event: Event) -> u64 {
        self.record(|recording| recording.tally.events[event as usize]).unwrap_or(0)
    }

    /// Counts a `call` that has reached the store, for so many `bytes`.
    pub fn store_call(&self, call: StoreCall, bytes: u64, took: Duration) {
        self.record(|recording| recording.store_call(call, bytes, took.as_nanos() as u64));
    }

    /// Counts a write of `bytes` that a cache would have taken, but for that `cause`.
    #[inline]
    pub fn past_cache(&self, cause: PastCache, bytes: u64) {
        self.record(move |recording| recording.past_cache(cause, bytes));
    }

    /// This rank has no cache for the file, so every write that reaches the store has gone past it.
    pub fn lacks_cache(&self, cause: impl Display) {
        self.record(|recording| recording.lack_of_cache = Some(PastCache::Unavailable(cause.to_string())));
    }

    pub(crate) fn route(&self, route: RouteTaken, bytes: u64) {
        self.record(|recording| recording.tally.routes.add(route, Usage::of_call(bytes, 0)));
    }

    /// Times `phase` until the guard is dropped. Spans may nest and overlap.
    #[inline]
    pub fn span(&self, phase: Phase) -> Span {
        Span(self.shared().and_then(|shared| Running::start(shared, phase, phase.name())))
    }

    /// Times a call of the program, which MPI knows by that `name`, until this thread drops the guard. Calls that it
    /// makes on the same file meanwhile are part of it.
    #[inline]
    pub fn routine(&self, name: &'static str) -> Span {
        Span(self.shared().and_then(|shared| Running::start(shared, Phase::Call, name)))
    }

    /// Names the file, for what is written after its close.
    pub fn name(&self, path: &Path) {
        self.shared().into_iter().for_each(|shared| shared.closing.lock().path = path.into());
    }

    /// The totals so far, in the form that [`report`](super::report) takes. It changes nothing. Empty when off.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode(|recording| (recording.totals(now()), Vec::new()))
    }

    /// Hands the final totals and the trace to `report`, in the same form. What is counted later belongs to the report
    /// of a deferred flush.
    pub fn close(&self, report: impl FnOnce(Vec<u8>)) {
        report(self.encode(|recording| {
            let now = now();
            recording.end_own_call(now);
            (recording.take_totals(now), recording.take_slices())
        }));
        self.shared().into_iter().for_each(|shared| shared.go_on_closing(|closing| closing.is_reported = true));
    }

    /// Reports the `end` of a flush that the close has left going.
    pub fn flush_ended(&self, end: impl FnOnce() -> FlushEnd) {
        if let Some(shared) = self.shared() {
            shared.go_on_closing(|closing| closing.flush_end = Some(end()));
        }
    }

    #[inline]
    fn shared(&self) -> Option<&Arc<Shared>> {
        self.0.as_ref().filter(|_| IS_BUILT_IN)
    }

    #[inline]
    fn record<T>(&self, change: impl FnOnce(&mut Recording) -> T) -> Option<T> {
        self.shared().map(|shared| shared.record(change))
    }

    fn encode(&self, take: impl FnOnce(&mut Recording) -> (Tally, Vec<trace::Slice>)) -> Vec<u8> {
        let Some(shared) = self.shared() else { return Vec::new() };
        let (tally, slices) = shared.record(take);
        wire::encode(&Record { world_rank: shared.world_rank, tally, slices })
    }
}

/// The inverse of [`Recorder::to_bytes`].
pub(super) fn decode(bytes: &[u8]) -> Option<Record> {
    wire::decode(bytes)
}

impl Shared {
    #[cold]
    #[inline(never)]
    fn record<T>(&self, change: impl FnOnce(&mut Recording) -> T) -> T {
        change(&mut self.recording.lock())
    }

    /// Takes a `step`, and then writes all that is due.
    fn go_on_closing(&self, step: impl FnOnce(&mut Closing)) {
        let mut closing = self.closing.lock();
        step(&mut closing);
        if closing.is_reported {
            if let Some(end) = closing.flush_end.take() {
                let since_close = self.record(|recording| recording.take_totals(now()));
                deferred::report(&closing.path, self.world_rank, &end, since_close);
            }
            self.write_trace(&closing.path);
        }
    }

    /// Spans that ended after the close have nobody to carry them to rank 0.
    fn write_trace(&self, path: &Path) {
        trace::append(path, self.world_rank, &self.record(Recording::take_slices));
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.write_trace(&self.closing.lock().path);
    }
}

/// Times a [`Phase`] until it is dropped.
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct Span(Option<Running>);

impl Span {
    /// Tells the timeline how many bytes are moved meanwhile.
    #[inline]
    pub fn moves(&mut self, bytes: u64) {
        self.0.iter_mut().for_each(|running| running.bytes = Some(bytes));
    }
}

#[derive(Debug)]
struct Running {
    shared: Arc<Shared>,
    phase: Phase,
    start: u64,
    bytes: Option<u64>,
}

impl Running {
    #[cold]
    fn start(shared: &Arc<Shared>, phase: Phase, name: &'static str) -> Option<Self> {
        let mut recording = shared.recording.lock();
        let start = now();
        match phase {
            Phase::Call => recording.enter_call(name, start).then_some(())?,
            _ => recording.enter(phase, start),
        }
        Some(Self { shared: Arc::clone(shared), phase, start, bytes: None })
    }

    #[cold]
    fn end(self) {
        self.shared.record(|recording| match self.phase {
            Phase::Call => recording.leave_call(now()),
            phase => recording.leave(phase, self.start, now(), self.bytes),
        });
        // A worker may keep the recorder until the process has ended.
        if self.phase == Phase::Call && OUTPUTS.trace.is_some() {
            self.shared.go_on_closing(|_| {});
        }
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if let Some(running) = self.0.take_if(|_| IS_BUILT_IN) {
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
        let tally = decode(&recorder.to_bytes()).unwrap().tally;
        assert_eq!(tally.traffic, std::array::from_fn(|index| Traffic { calls: 1, bytes: 1024 << index, runs: 3 }));
        assert_eq!((tally.sizes, tally.events[Event::CacheStall as usize]), ([2, 4, 2, 0, 0], 16));
        assert!(tally.times.blocked_in(Phase::Copy) > 0 && tally.times.all_blocked() <= tally.times.open);
    }

    #[test]
    fn a_rank_that_is_off_sends_no_record() {
        assert!(decode(&Recorder::off().to_bytes()).is_none());
    }
}
