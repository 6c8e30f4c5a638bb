//! A cache's pending writes, for a flush that the nodes make together.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use adio_core::access::Source;
use adio_core::driver::PendingWrites;
use adio_core::layout::{Footprint, Layout};
use adio_core::{MIB, Result};
use parking_lot::Mutex;

use super::copier::persist;
use crate::journal::index::{Index, Window};
use crate::storage::logs::{CheckedLogs, Logs};

/// Fewer runs are flushed one by one sooner than the nodes have met.
const FEWEST_SCATTERED_RUNS: u64 = 16;
const WINDOW: u64 = 4 * MIB;

pub struct Pending {
    logs: CheckedLogs,
    index: Index,
    /// The maximal runs and their bytes.
    totals: OnceLock<(u64, u64)>,
    /// The bytes that have been handed out.
    packed: AtomicU64,
    scratch: Mutex<Vec<u8>>,
}

impl Pending {
    pub fn new(logs: Arc<Logs>, index: Index) -> Self {
        Self {
            logs: CheckedLogs::new(logs),
            index,
            totals: OnceLock::new(),
            packed: 0.into(),
            scratch: Mutex::default(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.totals().1
    }

    pub fn is_exhausted(&self) -> bool {
        self.packed.load(SeqCst) >= self.bytes()
    }

    fn totals(&self) -> (u64, u64) {
        *self.totals.get_or_init(|| {
            self.runs(0..u64::MAX).fold((0, 0), |(runs, bytes), run| (runs + 1, bytes + run.end - run.start))
        })
    }

    /// The maximal runs in `range`.
    fn runs(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let windows = self.index.windows(range.start, WINDOW).take_while(move |window| window.range.start < range.end);
        let mut runs = windows.flat_map(move |window| window.runs_in(range.clone())).peekable();
        std::iter::from_fn(move || {
            let mut run = runs.next()?;
            while let Some(next) = runs.next_if(|next| next.start == run.end) {
                run.end = next.end;
            }
            Some(run)
        })
    }
}

impl PendingWrites for Pending {
    fn is_scattered(&self, short_run: u64) -> bool {
        let (runs, bytes) = self.totals();
        runs >= FEWEST_SCATTERED_RUNS && bytes / runs < short_run
    }

    fn next_window(&self, from: u64, mut runs: usize) -> Option<Range<u64>> {
        let fits = |window: &Window| {
            let had_room = runs > 0;
            runs = runs.saturating_sub(window.fragments.iter().map(|fragment| fragment.runs().len()).sum());
            had_room
        };
        let windows = self.index.windows(from, WINDOW).take_while(fits);
        windows.map(|window| window.range).reduce(|first, last| first.start..last.end)
    }

    fn footprint(&self, range: Range<u64>) -> Result<Footprint> {
        let runs: Vec<_> = self.runs(range).collect();
        Footprint::new(&Layout::of_runs(runs.into_iter().map(|run| (run.start.into(), (run.end - run.start).into())))?)
    }
}

impl Source for Pending {
    fn pack(&self, file: &Footprint, into: &mut [u8]) -> Result<()> {
        let (starts, mut scratch) = (Starts::of(file), self.scratch.lock());
        for fragment in self.index.fragments(file.bounds()) {
            persist(|| self.logs.distribute(&fragment, into, starts.placer(), &mut scratch))?;
        }
        self.packed.fetch_add(file.len(), SeqCst);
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
