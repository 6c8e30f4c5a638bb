//! A cache's pending writes, for a flush that the nodes make together.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Source;
use adio_core::driver::PendingWrites;
use adio_core::layout::{Footprint, Layout, Strip};
use adio_core::{MIB, Result};
use parking_lot::Mutex;

use super::copier::persist;
use crate::journal::index::Index;
use crate::journal::pattern::Pattern;
use crate::journal::record::Record;
use crate::node::NodeCache;
use crate::spilling::file::Loaded;
use crate::storage::logs::{CheckedLogs, from_origin};

/// Fewer runs are flushed one by one sooner than the nodes have met.
const FEWEST_SCATTERED_RUNS: u64 = 16;
const WINDOW: u64 = 4 * MIB;
/// A pattern of any length takes no more memory than so many runs.
const RUNS_A_PATTERN: u64 = 16;

/// Whether `records` make many runs, which average under `short_run` bytes. What is overwritten counts as bytes too.
pub fn are_scattered(records: &[Record], short_run: u64) -> bool {
    have_short_runs(records, short_run, FEWEST_SCATTERED_RUNS)
}

/// The same for at least the `fewest` runs.
pub fn have_short_runs(records: &[Record], short_run: u64, fewest: u64) -> bool {
    let bytes: u64 = records.iter().map(|record| record.pattern.len()).sum();
    let enough = fewest.max(bytes / short_run + 1);
    maximal_runs(&records.iter().copied().collect()).nth(enough as usize - 1).is_some()
}

fn maximal_runs(index: &Index) -> impl Iterator<Item = Range<u64>> {
    let mut runs = index.windows(0, WINDOW).flat_map(|window| window.runs()).peekable();
    std::iter::from_fn(move || {
        let mut run = runs.next()?;
        while let Some(next) = runs.next_if(|next| next.start == run.end) {
            run.end = next.end;
        }
        Some(run)
    })
}

/// Its holder has the flush lock, so the spill stays as it is.
pub struct Pending {
    node: Arc<NodeCache>,
    records: Index,
    /// The offset after the last byte.
    end: u64,
    progress: Mutex<Progress>,
}

struct Progress {
    /// All below this offset has been in a footprint, and is so many bytes.
    taken_to: u64,
    taken: u64,
    packed: u64,
    /// What comes next, and how many bytes it had before any were taken.
    window: Footprint,
    described: u64,
    /// If any of the window is spilled: its extents, beneath its records.
    with_spill: Option<Index>,
    logs: CheckedLogs,
    scratch: Vec<u8>,
}

impl Pending {
    pub fn new(node: Arc<NodeCache>, records: &[Record]) -> Result<Self> {
        // Numbered after the extents, the records can share an index with them.
        let extents = node.slot().spilled().end;
        let records: Index = records.iter().map(|it| Record { sequence: it.sequence + extents, ..*it }).collect();
        let (end, logs) = (records.end().max(node.spilled(|it| it.end())?), CheckedLogs::new(node.logs.clone()));
        let (window, with_spill, scratch) = Default::default();
        let progress = Progress { taken_to: 0, taken: 0, packed: 0, window, described: 0, with_spill, logs, scratch };
        Ok(Self { node, records, end, progress: Mutex::new(progress) })
    }

    /// The number of bytes, if all have been handed out.
    pub fn exhausted(&self) -> Option<u64> {
        let Progress { taken_to, taken, packed, .. } = *self.progress.lock();
        (taken_to >= self.end && packed == taken).then_some(packed)
    }

    /// Loads the extents from the offset `from` on, and returns how far they are complete.
    fn load(&self, progress: &mut Progress, from: u64) -> Result<u64> {
        (progress.with_spill, progress.logs.spilled) = Default::default();
        let (end, extents) = self.node.spilled(|extents| extents.window(from..self.end))?;
        if !extents.is_empty() {
            let Loaded { mut index, data } = persist(|| self.node.spill.load(&extents))?;
            let mut records: Vec<_> = self.records.fragments(from..end).into_iter().map(|it| it.record).collect();
            records.dedup();
            index.extend(records);
            (progress.with_spill, progress.logs.spilled) = (Some(index), data);
        }
        Ok(end)
    }

    /// Copies the bytes in `range`, whose extents are loaded, to their places.
    fn overlay<P: FnMut(u64) -> usize>(
        &self,
        Progress { with_spill, logs, scratch, .. }: &mut Progress,
        range: Range<u64>,
        into: &mut [u8],
        placer: impl Fn() -> P,
    ) -> Result<()> {
        let fragments = with_spill.as_ref().unwrap_or(&self.records).fragments(range);
        fragments.iter().try_for_each(|fragment| persist(|| logs.overlay(fragment, into, placer(), scratch)))
    }
}

/// The first runs that `index` has in `range`, in about the memory of so many irregular `runs`.
fn describe(index: &Index, range: Range<u64>, mut runs: usize) -> Result<Footprint> {
    let (mut windows, mut patterns) = (index.windows(range.start, WINDOW), Vec::new());
    while runs > 0
        && let Some(window) = windows.next().filter(|window| window.range.start < range.end)
    {
        let mut own = Vec::new();
        window.runs_in(range.clone()).into_iter().for_each(|run| Pattern::append(&mut own, run));
        runs = runs.saturating_sub(own.iter().map(|pattern| pattern.count.min(RUNS_A_PATTERN) as usize).sum());
        patterns.extend(own);
    }
    let layout = |it: Pattern| Layout::run(it.offset as i64, it.run)?.repeated(it.count, it.stride as i64);
    Footprint::new(&Layout::sequence(patterns.into_iter().map(layout))?)
}

impl PendingWrites for Pending {
    fn last_byte(&self) -> Result<Option<(u64, u8)>> {
        let Some(offset) = self.end.checked_sub(1) else { return Ok(None) };
        let (mut byte, progress) = ([0], &mut *self.progress.lock());
        self.load(progress, offset)?;
        self.overlay(progress, offset..self.end, &mut byte, || from_origin(offset))?;
        Ok(Some((offset, byte[0])))
    }

    fn next_window(&self, runs: usize) -> Result<Option<Range<u64>>> {
        let progress = &mut *self.progress.lock();
        // A short rest would cut the other nodes' windows short too, and describing a long one anew would be quadratic.
        if progress.window.len() <= progress.described / 2 {
            let range = progress.taken_to..self.load(progress, progress.taken_to)?;
            progress.window = describe(progress.with_spill.as_ref().unwrap_or(&self.records), range, runs)?;
            progress.described = progress.window.len();
        }
        Ok((!progress.window.is_empty()).then(|| progress.window.bounds()))
    }

    fn take(&self, end: u64) -> Footprint {
        let mut progress = self.progress.lock();
        let (window, len) = (&progress.window, progress.window.bytes_below(end));
        let (taken, rest) = (window.part(0..len), window.part(len..window.len()));
        (progress.window, progress.taken_to) = (rest, progress.taken_to.max(taken.bounds().end));
        progress.taken += len;
        taken
    }
}

impl Source for Pending {
    fn pack(&self, file: &Footprint, into: &mut [u8]) -> Result<()> {
        let (strips, progress) = (Strips::of(file), &mut *self.progress.lock());
        self.overlay(progress, file.bounds(), into, || strips.placer())?;
        progress.packed += file.len();
        Ok(())
    }
}

/// The strips of a footprint, each with its place among the packed bytes.
struct Strips(Vec<(Strip, u64)>);

impl Strips {
    fn of(file: &Footprint) -> Self {
        let (mut strips, mut packed) = (Vec::new(), 0);
        file.for_each_strip(|strip| {
            strips.push((strip, packed));
            packed += strip.len * strip.count;
        });
        Self(strips)
    }

    /// Gives the place among the packed bytes of each of the footprint's offsets, which must come in rising order.
    fn placer(&self) -> impl FnMut(u64) -> usize {
        let mut rest = &self.0[..];
        move |offset| {
            let has_begun = |(strip, _): &(Strip, u64)| strip.offset as u64 <= offset;
            // As a rule it lies in this strip or the next.
            let candidates = if rest.get(2).is_some_and(has_begun) { rest } else { &rest[..rest.len().min(2)] };
            rest = &rest[candidates.partition_point(has_begun) - 1..];
            let (Strip { offset: start, len, stride, count }, packed) = rest[0];
            let distance = offset - start as u64;
            let runs = if count == 1 { 0 } else { distance / stride as u64 };
            (packed + runs * len + (distance - runs * stride as u64)) as usize
        }
    }
}
