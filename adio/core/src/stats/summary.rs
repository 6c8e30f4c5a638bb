//! All ranks' totals in one.

use super::tally::{CallKind, Event, Phase, Tally, Times, Traffic, Usage};

/// The phases that blocked time is dealt to, in the order of the reports.
pub(super) const BLOCKING: [(Phase, &str); 5] = [
    (Phase::Copy, "copy"),
    (Phase::Exchange, "exchange"),
    (Phase::Io, "I/O"),
    (Phase::FlushWait, "flush wait"),
    (Phase::Call, "other"),
];

#[derive(Debug, Default)]
pub(super) struct Summary {
    /// The ranks that opened the file.
    pub ranks: usize,
    /// Those of them that kept statistics.
    pub recorded: usize,
    /// Counts and times, added up over the ranks.
    pub total: Tally,
    /// The rank that was blocked longest, and its times.
    pub slowest: (usize, Times),
}

impl Summary {
    pub fn of(ranks: usize, tallies: &[(usize, Tally)]) -> Self {
        let mut summary = Self { ranks, ..Self::default() };
        tallies.iter().for_each(|(rank, tally)| summary.add(*rank, tally.clone()));
        summary
    }

    pub fn add(&mut self, rank: usize, tally: Tally) {
        if tally.times.all_blocked() >= self.slowest.1.all_blocked() {
            self.slowest = (rank, tally.times);
        }
        self.recorded += 1;
        self.total.merge(tally);
    }

    /// The kinds of call that were made.
    pub fn traffic(&self) -> impl Iterator<Item = (CallKind, Traffic)> {
        CallKind::all().zip(self.total.traffic).filter(|(_, traffic)| traffic.calls > 0)
    }

    pub fn traffic_where(&self, wanted: impl Fn(CallKind) -> bool) -> Traffic {
        let mut sum = Traffic::default();
        self.traffic().filter(|(kind, _)| wanted(*kind)).for_each(|(_, traffic)| sum.add(traffic));
        sum
    }

    pub fn count(&self, event: Event) -> u64 {
        self.total.events[event as usize]
    }

    /// The program's syncs, those of each rank apart.
    pub fn syncs(&self) -> Usage {
        self.total.routines.get("MPI_File_sync")
    }

    /// One rank's share of a total time, in seconds.
    pub fn mean(&self, nanoseconds: u64) -> f64 {
        seconds(nanoseconds) / self.recorded.max(1) as f64
    }
}

pub(super) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

#[cfg(test)]
impl Summary {
    /// Two ranks, each with one `kind` of call and blocked for so many milliseconds of the 1,000 that the file was open.
    pub fn example(kind: CallKind, traffic: Traffic, blocked: &[(Phase, u64)]) -> Self {
        let mut tally = Tally::default();
        (0..traffic.calls)
            .for_each(|_| tally.add_call(kind, traffic.bytes / traffic.calls, traffic.runs / traffic.calls));
        tally.times.open = 1_000_000_000;
        blocked.iter().for_each(|&(phase, time)| tally.times.blocked[phase as usize] = time * 1_000_000);
        Self::of(2, &[(0, tally.clone()), (1, tally)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_without_a_record_do_not_lower_the_mean() {
        let blocked =
            |time| Tally { times: Times { blocked: [time, 0, 0, 0, 0, 0], ..Times::default() }, ..Tally::default() };
        let summary = Summary::of(4, &[(0, blocked(1_000_000_000)), (2, blocked(5_000_000_000)), (3, blocked(0))]);
        assert_eq!((summary.slowest.0, summary.mean(summary.total.times.all_blocked())), (2, 2.0));
    }
}
