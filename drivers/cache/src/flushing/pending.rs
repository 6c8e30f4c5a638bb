//! A cache's pending writes, for a flush that the nodes make together.

use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::PendingWrites;
use adio_core::memory::room;
use adio_core::{MIB, Result};

use super::copier::assemble;
use crate::journal::index::{Index, Window, within};
use crate::storage::logs::{CheckedLogs, Logs};

/// Fewer runs are flushed one by one sooner than the nodes have met.
const FEWEST_SCATTERED_RUNS: u64 = 16;
/// The memory that the description of a run takes on its way.
const BYTES_A_RUN: u64 = 32;
const WINDOW: u64 = MIB;

pub struct Pending {
    logs: CheckedLogs,
    index: Index,
    /// The bytes below have been taken.
    taken: u64,
    /// How many those are.
    pub bytes: u64,
}

impl Pending {
    pub fn new(logs: Arc<Logs>, index: Index) -> Self {
        Self { logs: CheckedLogs::new(logs), index, taken: 0, bytes: 0 }
    }

    pub fn is_exhausted(&self) -> bool {
        self.taken >= self.index.end()
    }
}

impl PendingWrites for Pending {
    fn is_scattered(&self, short_run: u64) -> bool {
        let (mut end, mut runs, mut bytes) = (None, 0, 0);
        for run in self.index.windows(0, WINDOW).flat_map(|window| window.runs()) {
            runs += u64::from(end.replace(run.end) != Some(run.start));
            bytes += run.end - run.start;
        }
        runs >= FEWEST_SCATTERED_RUNS && bytes / runs < short_run
    }

    fn next_window(&self, mut bytes: u64) -> Option<Range<u64>> {
        let fits = |window: &Window| {
            let costs = window
                .fragments
                .iter()
                .map(|it| it.data().end - it.data().start + BYTES_A_RUN * it.runs().len() as u64);
            let had_room = bytes > 0;
            bytes = bytes.saturating_sub(costs.sum());
            had_room
        };
        let windows = self.index.windows(self.taken, WINDOW).take_while(fits);
        windows.map(|window| window.range).reduce(|first, last| first.start..last.end)
    }

    fn take(&mut self, end: u64, packed: &mut Vec<u8>) -> Result<Vec<Range<u64>>> {
        let (mut runs, mut buffer, mut scratch) = (Vec::<Range<u64>>::new(), Vec::new(), Vec::new());
        packed.clear();
        for window in self.index.windows(self.taken, WINDOW).take_while(|window| window.range.start < end) {
            let Range { start: origin, end: last } = window.range;
            let buffer = room(&mut buffer, last - origin);
            assemble(&self.logs, &window, buffer, &mut scratch)?;
            for next in window.runs_in(origin..last.min(end)) {
                packed.extend_from_slice(within(buffer, origin, &next));
                match runs.last_mut() {
                    Some(run) if run.end == next.start => run.end = next.end,
                    _ => runs.push(next),
                }
            }
        }
        (self.taken, self.bytes) = (self.taken.max(end), self.bytes + packed.len() as u64);
        Ok(runs)
    }
}
