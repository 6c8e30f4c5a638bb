//! Making layouts. Every offset, size and distance within one is checked to fit an `i64` here, and nowhere later.

use std::ops::Range;
use std::sync::Arc;

use super::{Layout, MAX_DEPTH, RunStart, Tree, TreeKind, TreeSummary};
use crate::{Error, ErrorKind, Result};

/// A part with no more runs than this joins its neighbours' index list, which is smaller and quicker than a tree.
const FLATTENED_RUNS: u64 = 4;

#[inline]
fn fit(number: i128) -> Result<i64> {
    i64::try_from(number).map_err(|_| overflow())
}

#[cold]
fn overflow() -> Error {
    Error::new(ErrorKind::Datatype, "the datatype's size or offsets overflow 63 bits")
}

impl Layout {
    /// The `len` bytes from `offset` on.
    pub fn run(offset: i64, len: u64) -> Result<Self> {
        Self { first: 0, size: fit(len.into())? as u64, node: None }.shifted(offset)
    }

    /// The same bytes, `by` further on.
    pub fn shifted(&self, by: i64) -> Result<Self> {
        if self.size == 0 {
            return Ok(Self::EMPTY);
        }
        let bounds = self.bounds();
        fit(i128::from(bounds.start) + i128::from(by))?;
        fit(i128::from(bounds.end) + i128::from(by))?;
        Ok(Self { first: self.first + by, ..self.clone() })
    }

    /// `count` copies, each `stride` after the one before.
    pub fn repeated(&self, count: u64, stride: i64) -> Result<Self> {
        self.tiled(count, stride)?.no_deeper_than(MAX_DEPTH)
    }

    /// The parts' bytes, one part after another. A plain run takes 16 bytes.
    pub fn sequence(parts: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        Self::joined(parts)?.no_deeper_than(MAX_DEPTH)
    }

    /// The [`sequence`](Self::sequence) of plain runs, each an offset and a length, at a fraction of its cost.
    pub fn of_runs(runs: impl ExactSizeIterator<Item = (i128, u128)>) -> Result<Self> {
        let mut list = RunList::with_room(runs.len());
        for (offset, len) in runs.filter(|&(_, len)| len > 0) {
            list.push(fit(offset)?, len.try_into().map_err(|_| overflow())?)?;
        }
        if list.size == 0 { Ok(Self::EMPTY) } else { list.finish() }
    }

    pub(super) fn no_deeper_than(self, limit: u32) -> Result<Self> {
        if self.summary().depth > limit {
            return Err(Error::new(ErrorKind::Datatype, format_args!("the datatype nests more than {limit} deep")));
        }
        Ok(self)
    }

    /// [`repeated`](Self::repeated) at any depth: the deepest datatype can still be a filetype.
    pub(crate) fn tiled(&self, count: u64, stride: i64) -> Result<Self> {
        if count == 0 || self.size == 0 {
            return Ok(Self::EMPTY);
        }
        if count == 1 {
            return Ok(self.clone());
        }
        let size = fit(i128::from(self.size) * i128::from(count))? as u64;
        let (count, stride, tile) = match self.kind() {
            None if stride == self.size as i64 => return Self::run(self.first, size),
            Some(&TreeKind::Repeat { count: inner, stride: step, ref tile })
                if step.checked_mul(inner as i64) == Some(stride) =>
            {
                (count * inner, step, tile.clone())
            }
            _ => (count, stride, Self { first: 0, ..self.clone() }),
        };
        let one = tile.summary();
        let reach = i128::from(count - 1) * i128::from(stride);
        let summary = TreeSummary {
            low: fit(i128::from(one.low) + reach.min(0))?,
            high: fit(i128::from(one.high) + reach.max(0))?,
            ordered: one.ordered && stride >= one.high,
            grain: one.grain | stride as u64,
            runs: one.runs * count,
            depth: one.depth + 1,
        };
        Self::with_node(self.first, size, summary, TreeKind::Repeat { count, stride, tile })
    }

    /// [`sequence`](Self::sequence) at any depth.
    pub(super) fn joined(parts: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let mut list = Vec::new();
        let mut parts = parts.into_iter().filter(|part| !matches!(part, Ok(Self { size: 0, .. }))).peekable();
        let mut runs = RunList::with_room(parts.size_hint().1.unwrap_or(0));
        while let Some(part) = parts.next() {
            let part = part?;
            if list.is_empty() && runs.size == 0 && parts.peek().is_none() {
                return Ok(part);
            } else if part.is_one_run() {
                runs.push(part.first, part.size)?;
            } else if part.run_count() <= FLATTENED_RUNS {
                runs.extend(&part, 0..part.size)?;
            } else {
                if runs.size > 0 {
                    list.push(std::mem::take(&mut runs).finish()?);
                }
                list.push(part);
            }
        }
        if runs.size > 0 {
            list.push(runs.finish()?);
        }
        Self::list(list)
    }

    fn list(mut parts: Vec<Self>) -> Result<Self> {
        let [head, second, ..] = &parts[..] else { return Ok(parts.pop().unwrap_or_default()) };
        let first = head.first;
        let stride = fit(i128::from(second.first) - i128::from(first))?;
        let tree = |part: &Self| part.node.as_ref().map(Arc::as_ptr);
        let repeats = |pair: &[Self]| {
            tree(&pair[0]) == tree(&pair[1])
                && pair[0].size == pair[1].size
                && pair[0].first.checked_add(stride) == Some(pair[1].first)
        };
        if parts.windows(2).all(repeats) {
            return head.tiled(parts.len() as u64, stride);
        }
        let (mut size, mut summary) = (0, TreeSummary::NOTHING);
        let mut list = Vec::with_capacity(parts.len());
        for part in parts {
            let part = Self { first: 0, ..part }.shifted(fit(i128::from(part.first) - i128::from(first))?)?;
            summary.append(part.summary());
            let before = size;
            size = fit(i128::from(size) + i128::from(part.size))? as u64;
            list.push((before, part));
        }
        Self::with_node(first, size, summary, TreeKind::List(list.into()))
    }

    fn with_node(first: i64, size: u64, summary: TreeSummary, kind: TreeKind) -> Result<Self> {
        let span = fit(i128::from(summary.high) - i128::from(summary.low))?;
        let has_gaps = !summary.ordered || span as u64 != size;
        Self { first: 0, size, node: has_gaps.then(|| Arc::new(Tree { summary, kind })) }.shifted(first)
    }

    /// The layout of `data` alone. Whole subtrees are shared; the lists that `data` cuts are copied.
    pub(super) fn clipped(&self, data: Range<u64>) -> Self {
        self.try_clip(data).expect("a part of a layout fits wherever the whole does")
    }

    fn try_clip(&self, data: Range<u64>) -> Result<Self> {
        if data.is_empty() {
            return Ok(Self::EMPTY);
        }
        if data.end - data.start == self.size {
            return Ok(self.clone());
        }
        let inner = match self.kind() {
            None => Self::run(data.start as i64, data.end - data.start)?,
            Some(&TreeKind::Repeat { stride, ref tile, .. }) => {
                Self::joined(super::seek::cut_tiles(tile.size, data).map(|(tiles, within)| {
                    tile.try_clip(within)?.tiled(tiles.end - tiles.start, stride)?.shifted(tiles.start as i64 * stride)
                }))?
            }
            Some(TreeKind::Runs(_)) => {
                let mut runs = RunList::default();
                runs.extend(self, data)?;
                return runs.finish();
            }
            Some(TreeKind::List(parts)) => {
                Self::joined(super::seek::cut_list(parts, data).map(|(part, within)| part.try_clip(within)))?
            }
        };
        inner.shifted(self.first)
    }
}

impl TreeSummary {
    /// The start of a list, whose first part lies at 0.
    const NOTHING: Self = Self { low: 0, high: 0, ordered: true, grain: 0, runs: 0, depth: 1 };

    fn append(&mut self, part: Self) {
        self.ordered &= part.ordered && part.low >= self.high;
        self.low = self.low.min(part.low);
        self.high = self.high.max(part.high);
        self.grain |= part.grain;
        self.runs = self.runs.saturating_add(part.runs);
        self.depth = self.depth.max(part.depth + 1);
    }
}

/// An index list in the making.
#[derive(Default)]
struct RunList {
    entries: Vec<RunStart>,
    size: u64,
    /// Just past the latest run.
    end: i64,
}

impl RunList {
    /// Growing a long list would copy it and raise the peak. Room that stays unused is never touched.
    fn with_room(runs: usize) -> Self {
        let mut list = Self::default();
        _ = list.entries.try_reserve_exact(runs.saturating_add(1));
        list
    }

    #[inline]
    fn push(&mut self, start: i64, len: u64) -> Result<()> {
        if self.entries.is_empty() || start != self.end {
            self.entries.push(RunStart { start, before: self.size });
        }
        self.size = fit(i128::from(self.size) + i128::from(len))? as u64;
        self.end = fit(i128::from(start) + i128::from(len))?;
        Ok(())
    }

    fn extend(&mut self, layout: &Layout, data: Range<u64>) -> Result<()> {
        let mut pushed = Ok(());
        layout.for_each_run(data, |offset, len| {
            if pushed.is_ok() {
                pushed = self.push(offset, len);
            }
        });
        pushed
    }

    /// There is at least one run.
    fn finish(self) -> Result<Layout> {
        let Self { mut entries, size, .. } = self;
        let (first, count) = (entries[0].start, entries.len());
        entries.reserve_exact(1);
        entries.push(RunStart { start: first, before: size });
        for entry in &mut entries {
            entry.start = fit(i128::from(entry.start) - i128::from(first))?;
        }
        let RunStart { start: stride, before: first_len } = entries[1];
        let (mut summary, mut is_regular) = (TreeSummary::NOTHING, true);
        for (index, pair) in entries.windows(2).enumerate() {
            let (start, len) = (pair[0].start, pair[1].before - pair[0].before);
            let high = fit(i128::from(start) + i128::from(len))?;
            summary.append(TreeSummary { low: start, high, grain: len | start as u64, ..TreeSummary::of_run(len) });
            is_regular &= len == first_len && stride.checked_mul(index as i64) == Some(start);
        }
        if is_regular {
            return Layout::run(first, first_len)?.tiled(count as u64, stride);
        }
        Layout::with_node(first, size, summary, TreeKind::Runs(entries.into()))
    }
}
