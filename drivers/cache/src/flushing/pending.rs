//! A cache's pending writes, for a flush that the nodes make together.

use std::ops::Range;

use adio_core::Result;
use adio_core::driver::PendingWrites;
use adio_core::route::REMOTE_CALL;

use super::copier::{check_parts, read_fragment};
use crate::journal::index::Index;
use crate::storage::logs::Logs;

/// Fewer runs are flushed one by one sooner than the nodes have met.
const FEWEST_SCATTERED_RUNS: u64 = 16;

pub struct Pending<'a> {
    logs: &'a Logs,
    index: &'a Index,
    /// The bytes below have been taken.
    taken: u64,
    is_checked: bool,
}

impl<'a> Pending<'a> {
    pub fn new(logs: &'a Logs, index: &'a Index) -> Self {
        Self { logs, index, taken: 0, is_checked: false }
    }

    pub fn is_exhausted(&self) -> bool {
        self.taken >= self.index.end()
    }
}

impl PendingWrites for Pending<'_> {
    fn is_scattered(&self) -> bool {
        let mut end = None;
        let runs = self.index.all().filter(|it| end.replace(it.range.end) != Some(it.range.start)).count() as u64;
        runs >= FEWEST_SCATTERED_RUNS && self.index.bytes() / runs < REMOTE_CALL
    }

    fn next_window(&self, mut bytes: u64) -> Option<Range<u64>> {
        let mut window: Option<Range<u64>> = None;
        for fragment in self.index.fragments(self.taken..u64::MAX) {
            let len = bytes.min(fragment.range.end - fragment.range.start);
            window.get_or_insert(fragment.range.clone()).end = fragment.range.start + len;
            bytes -= len;
            if bytes == 0 {
                break;
            }
        }
        window
    }

    fn take(&mut self, end: u64, packed: &mut Vec<u8>) -> Result<Vec<Range<u64>>> {
        if !std::mem::replace(&mut self.is_checked, true) {
            check_parts(self.logs, self.index.all())?;
        }
        let mut runs: Vec<Range<u64>> = Vec::new();
        packed.clear();
        if end <= self.taken {
            return Ok(runs);
        }
        let window = self.taken..end;
        // A window's edge may cut a record that was whole.
        let is_at_edge = |range: &Range<u64>| range.start == window.start || range.end == window.end;
        check_parts(self.logs, self.index.fragments(window.clone()).filter(|it| is_at_edge(&it.range)))?;
        for fragment in self.index.fragments(window) {
            let start = packed.len();
            packed.resize(start + (fragment.range.end - fragment.range.start) as usize, 0);
            read_fragment(self.logs, &fragment, &mut packed[start..])?;
            match runs.last_mut() {
                Some(run) if run.end == fragment.range.start => run.end = fragment.range.end,
                _ => runs.push(fragment.range),
            }
        }
        self.taken = end;
        Ok(runs)
    }
}
