//! One rank's figures for one file, while they grow. It is told the time, in nanoseconds that never fall.

use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::keys::{PastCache, StoreCall};
use super::tally::{CallKind, Phase, Tally, Usage};
use super::trace::{self, Slice, Trace};

/// What a rank sends to rank 0.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub world_rank: usize,
    pub tally: Tally,
    pub slices: Vec<Slice>,
}

/// A call of the program that has not returned.
#[derive(Debug)]
struct OpenCall {
    thread: u64,
    name: &'static str,
    start: u64,
    bytes: Option<u64>,
}

impl OpenCall {
    fn count(&self, tally: &mut Tally, now: u64) {
        tally.routines.add(self.name.into(), Usage::of_call(self.bytes.unwrap_or(0), now - self.start));
    }
}

#[derive(Debug)]
pub(super) struct Recording {
    /// All but the times, and the calls that have not returned.
    pub tally: Tally,
    /// Why all of this rank's writes go past the cache that was asked for.
    pub lack_of_cache: Option<PastCache>,
    clock: Clock,
    trace: Option<Trace>,
    /// The outermost of each thread.
    calls: Vec<OpenCall>,
}

impl Recording {
    pub fn new(now: u64, is_traced: bool) -> Self {
        let trace = is_traced.then(Trace::default);
        Self { tally: Tally::default(), lack_of_cache: None, clock: Clock::new(now), trace, calls: Vec::new() }
    }

    pub fn enter(&mut self, phase: Phase, now: u64) {
        self.clock.enter(phase, now);
    }

    pub fn leave(&mut self, phase: Phase, start: u64, now: u64, bytes: Option<u64>) {
        self.clock.leave(phase, now);
        self.trace.iter_mut().for_each(|trace| trace.push(Some(phase), phase.name(), start..now, bytes));
    }

    /// False if the thread is in a call on this file already, of which this one is a part.
    pub fn enter_call(&mut self, name: &'static str, now: u64) -> bool {
        if self.own_call().is_some() {
            return false;
        }
        self.calls.push(OpenCall { thread: trace::thread(), name, start: now, bytes: None });
        self.clock.enter(Phase::Call, now);
        self.trace.iter_mut().for_each(|trace| trace.stop_computing(now));
        true
    }

    pub fn leave_call(&mut self, now: u64) {
        self.end_own_call(now);
        self.trace.iter().for_each(|trace| trace.resume_computing(now));
    }

    /// Counts this thread's call as far as it has come, and no further.
    pub fn end_own_call(&mut self, now: u64) {
        let Some(call) = self.own_call().map(|index| self.calls.swap_remove(index)) else { return };
        self.clock.leave(Phase::Call, now);
        call.count(&mut self.tally, now);
        self.trace.iter_mut().for_each(|trace| trace.push(Some(Phase::Call), call.name, call.start..now, call.bytes));
    }

    /// This thread's call reads or writes.
    pub fn transfer(&mut self, kind: CallKind, bytes: u64, runs: u64) {
        self.tally.add_call(kind, bytes, runs);
        if let Some(index) = self.own_call() {
            self.calls[index].bytes = Some(bytes);
        }
    }

    pub fn store_call(&mut self, call: StoreCall, bytes: u64, time: u64) {
        self.tally.store.add(call, Usage::of_call(bytes, time));
        if let (Some(cause), StoreCall::Write | StoreCall::MapToWrite) = (&self.lack_of_cache, call) {
            self.tally.past_cache.add(cause.clone(), Usage::of_call(bytes, 0));
        }
    }

    pub fn past_cache(&mut self, cause: PastCache, bytes: u64) {
        // Otherwise the write is counted when it reaches the store.
        if self.lack_of_cache.is_none() {
            self.tally.past_cache.add(cause, Usage::of_call(bytes, 0));
        }
    }

    /// The totals up to `now`, of spans and calls that have not ended too.
    pub fn totals(&mut self, now: u64) -> Tally {
        let mut tally = Tally { times: *self.clock.advance(now), ..self.tally.clone() };
        self.calls.iter().for_each(|call| call.count(&mut tally, now));
        tally
    }

    /// The same, after which counting starts afresh.
    pub fn take_totals(&mut self, now: u64) -> Tally {
        let totals = self.totals(now);
        self.tally = Tally::default();
        self.clock.reset();
        totals
    }

    pub fn take_slices(&mut self) -> Vec<Slice> {
        self.trace.as_mut().map(Trace::take).unwrap_or_default()
    }

    fn own_call(&self) -> Option<usize> {
        self.calls.iter().position(|call| call.thread == trace::thread())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Direction;

    const WRITE_ALL: CallKind = CallKind { direction: Direction::Write, collective: true, blocking: true };

    fn routines(tally: &Tally) -> Vec<(&str, u64, u64, u64)> {
        tally.routines.iter().map(|(name, usage)| (&**name, usage.calls, usage.bytes, usage.time)).collect()
    }

    #[test]
    fn a_call_within_a_call_is_part_of_it() {
        let mut recording = Recording::new(100, false);
        assert!(recording.enter_call("begin", 110) && !recording.enter_call("iwrite_all", 112));
        recording.transfer(WRITE_ALL, 64, 1);
        assert_eq!(routines(&recording.totals(115)), [("begin", 1, 64, 5)]);
        recording.leave_call(130);
        let totals = recording.totals(200);
        assert_eq!(routines(&totals), [("begin", 1, 64, 20)]);
        assert_eq!((totals.times.open, totals.times.all_blocked()), (100, 20));
    }

    #[test]
    fn what_the_close_has_reported_is_not_counted_again() {
        let mut recording = Recording::new(0, false);
        recording.enter_call("close", 10);
        recording.enter(Phase::Flush, 12);
        recording.end_own_call(20);
        let before = recording.take_totals(20);
        recording.leave_call(25);
        recording.leave(Phase::Flush, 12, 50, None);
        let after = recording.take_totals(60);
        assert_eq!((routines(&before), before.times.flush), (vec![("close", 1, 0, 10)], 8));
        assert_eq!((routines(&after), after.times.all_blocked(), after.times.hidden_flush), (vec![], 0, 30));
    }

    #[test]
    fn a_rank_without_a_cache_counts_each_write_past_it_once() {
        let (mut recording, cause) = (Recording::new(0, false), PastCache::Unavailable("full".into()));
        recording.lack_of_cache = Some(cause.clone());
        recording.past_cache(PastCache::Atomic, 8);
        [StoreCall::Write, StoreCall::Read].into_iter().for_each(|call| recording.store_call(call, 8, 1));
        assert!(recording.tally.past_cache.iter().eq([(&cause, &Usage::of_call(8, 0))]));
    }
}
