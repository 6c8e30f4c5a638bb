//! Deals each moment to one phase, however the spans of several threads overlap.

use super::tally::{Phase, Times};

/// Of the phases that are under way while the program is blocked, the first of these takes the blame. A wait
/// for the flush happens inside I/O, and a rank that waits for others while its workers are busy waits for those.
const BLAME: [Phase; 5] = [Phase::FlushWait, Phase::Copy, Phase::Io, Phase::Exchange, Phase::Call];

/// Told of each span's start and end, in nanoseconds that never fall.
#[derive(Debug)]
pub(super) struct Clock {
    under_way: [u32; Phase::ALL.len()],
    /// Up to here, time has been dealt.
    last: u64,
    times: Times,
}

impl Clock {
    pub fn new(now: u64) -> Self {
        Self { under_way: Default::default(), last: now, times: Times::default() }
    }

    /// Forgets the time that has been dealt.
    pub fn reset(&mut self) {
        self.times = Times::default();
    }

    pub fn enter(&mut self, phase: Phase, now: u64) {
        self.advance(now);
        self.under_way[phase as usize] += 1;
    }

    pub fn leave(&mut self, phase: Phase, now: u64) {
        self.advance(now);
        self.under_way[phase as usize] -= 1;
    }

    /// The totals up to `now`, spans that have not ended included.
    pub fn advance(&mut self, now: u64) -> &Times {
        let is_on = |phase: Phase| self.under_way[phase as usize] > 0;
        let elapsed = now - std::mem::replace(&mut self.last, now);
        self.times.open += elapsed;
        let blamed = BLAME.into_iter().find(|&phase| is_on(phase)).filter(|_| is_on(Phase::Call));
        if let Some(phase) = blamed {
            self.times.blocked[phase as usize] += elapsed;
        }
        if is_on(Phase::Flush) {
            self.times.flush += elapsed;
            self.times.hidden_flush += if blamed.is_none() { elapsed } else { 0 };
        }
        &self.times
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Phase::*;

    fn times(spans: &[(Phase, u64, u64)], now: u64) -> Times {
        let mut clock = Clock::new(0);
        for moment in 0..now {
            spans.iter().filter(|span| span.1 == moment).for_each(|span| clock.enter(span.0, moment));
            spans.iter().filter(|span| span.2 == moment).for_each(|span| clock.leave(span.0, moment));
        }
        *clock.advance(now)
    }

    #[test]
    fn overlapping_phases_add_up_to_the_time_blocked() {
        let times = times(&[(Call, 10, 50), (Exchange, 12, 45), (Io, 20, 40), (Io, 25, 42), (FlushWait, 30, 33)], 99);
        assert_eq!([Call, Exchange, Io, FlushWait].map(|phase| times.blocked_in(phase)), [7, 11, 19, 3]);
        assert_eq!((times.all_blocked(), times.open), (40, 99));
    }

    #[test]
    fn work_in_the_background_blocks_nobody() {
        let times = times(&[(Io, 0, 30), (Flush, 10, 60), (Flush, 20, 70), (Call, 55, 200)], 80);
        assert_eq!((times.flush, times.hidden_flush), (60, 45));
        assert_eq!((times.blocked_in(Io), times.all_blocked()), (0, 25));
    }
}
