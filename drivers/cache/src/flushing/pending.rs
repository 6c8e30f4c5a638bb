//! A cache's pending writes, for a flush that the nodes make together.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Source;
use adio_core::driver::PendingWrites;
use adio_core::layout::{Footprint, Layout};
use adio_core::{MIB, Result};
use parking_lot::Mutex;

use super::copier::persist;
use crate::journal::index::{Index, Window};
use crate::journal::record::Record;
use crate::storage::logs::{CheckedLogs, Logs};

/// Fewer runs are flushed one by one sooner than the nodes have met.
const FEWEST_SCATTERED_RUNS: u64 = 16;
const WINDOW: u64 = 4 * MIB;

/// Whether `records` make many runs, which average under `short_run` bytes. What is overwritten counts as bytes too.
pub fn are_scattered(records: &[Record], short_run: u64) -> bool {
    let bytes: u64 = records.iter().map(|record| record.pattern.len()).sum();
    let enough = FEWEST_SCATTERED_RUNS.max(bytes / short_run + 1);
    runs(&records.iter().copied().collect(), 0..u64::MAX).nth(enough as usize - 1).is_some()
}

/// The maximal runs in `range`.
fn runs(index: &Index, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let windows = index.windows(range.start, WINDOW).take_while(move |window| window.range.start < range.end);
    let mut runs = windows.flat_map(move |window| window.runs_in(range.clone())).peekable();
    std::iter::from_fn(move || {
        let mut run = runs.next()?;
        while let Some(next) = runs.next_if(|next| next.start == run.end) {
            run.end = next.end;
        }
        Some(run)
    })
}

pub struct Pending {
    logs: CheckedLogs,
    index: Index,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// All below this offset has been in a footprint, and is so many bytes.
    taken_to: u64,
    taken: u64,
    packed: u64,
    scratch: Vec<u8>,
}

impl Pending {
    pub fn new(logs: Arc<Logs>, index: Index) -> Self {
        Self { logs: CheckedLogs::new(logs), index, progress: Mutex::default() }
    }

    /// The number of bytes, if all have been handed out.
    pub fn exhausted(&self) -> Option<u64> {
        let Progress { taken_to, taken, packed, .. } = *self.progress.lock();
        (taken_to >= self.index.end() && packed == taken).then_some(packed)
    }
}

impl PendingWrites for Pending {
    fn last_byte(&self) -> Result<Option<(u64, u8)>> {
        let Some(offset) = self.index.end().checked_sub(1) else { return Ok(None) };
        let (mut byte, scratch) = ([0], &mut self.progress.lock().scratch);
        for fragment in self.index.fragments(offset..offset + 1) {
            persist(|| self.logs.overlay(&fragment, &mut byte, offset, scratch))?;
        }
        Ok(Some((offset, byte[0])))
    }

    fn next_window(&self, mut runs: usize) -> Option<Range<u64>> {
        let fits = |window: &Window| {
            let had_room = runs > 0;
            runs = runs.saturating_sub(window.fragments.iter().map(|fragment| fragment.runs().len()).sum());
            had_room
        };
        let windows = self.index.windows(self.progress.lock().taken_to, WINDOW).take_while(fits);
        windows.map(|window| window.range).reduce(|first, last| first.start..last.end)
    }

    fn take(&self, end: u64) -> Result<Footprint> {
        let mut progress = self.progress.lock();
        let runs: Vec<_> = runs(&self.index, progress.taken_to..end.max(progress.taken_to)).collect();
        let layout = Layout::of_runs(runs.into_iter().map(|run| (run.start.into(), (run.end - run.start).into())))?;
        (progress.taken_to, progress.taken) = (progress.taken_to.max(end), progress.taken + layout.size());
        Footprint::new(&layout)
    }
}

impl Source for Pending {
    fn pack(&self, file: &Footprint, into: &mut [u8]) -> Result<()> {
        let (starts, mut progress) = (Starts::of(file), self.progress.lock());
        for fragment in self.index.fragments(file.bounds()) {
            persist(|| self.logs.distribute(&fragment, into, starts.placer(), &mut progress.scratch))?;
        }
        progress.packed += file.len();
        Ok(())
    }
}

/// Where each run of a footprint starts: in the file, and among the packed bytes.
struct Starts(Vec<(u64, usize)>);

impl Starts {
    fn of(file: &Footprint) -> Self {
        let (mut starts, mut packed) = (Vec::new(), 0);
        file.for_each_strip(|strip| {
            for index in 0..strip.count as i64 {
                starts.push(((strip.offset + index * strip.stride) as u64, packed));
                packed += strip.len as usize;
            }
        });
        Self(starts)
    }

    /// Gives the place among the packed bytes of each of the footprint's offsets, which must come in rising order.
    fn placer(&self) -> impl FnMut(u64) -> usize {
        let mut rest = &self.0[..];
        move |offset| {
            // As a rule it lies in the next run.
            let is_near = rest.get(2).is_none_or(|&(start, _)| start > offset);
            let candidates = if is_near { &rest[..rest.len().min(2)] } else { rest };
            rest = &rest[candidates.partition_point(|&(start, _)| start <= offset) - 1..];
            rest[0].1 + (offset - rest[0].0) as usize
        }
    }
}
