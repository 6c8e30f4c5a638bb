//! Where the bytes of a datatype lie: a small tree of strides and index lists, the same for memory and for files.

mod build;
mod footprint;
mod seek;
mod walk;
mod wire;

use std::ops::Range;
use std::sync::Arc;

pub use footprint::Footprint;
pub(crate) use walk::Visitor;

/// How deep layouts nest. Walking one recurses, so this bounds the stack.
pub const MAX_DEPTH: u32 = 1024;

/// Equally long runs at equal distances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strip {
    /// Where the first run starts.
    pub offset: i64,
    /// The length of each run; not zero.
    pub len: u64,
    /// From one run's start to the next one's.
    pub stride: i64,
    /// The number of runs; not zero.
    pub count: u64,
}

/// A datatype without its signature.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The data of one element.
    pub layout: Layout,
    /// The lower bound, which may differ from the first data byte.
    pub lower: i64,
    /// The distance from one element to the next.
    pub extent: i64,
}

/// A map from the data bytes `0..size()` to offsets. It never changes, and clones share the tree.
///
/// Constructors merge adjacent runs, drop empty parts and flatten what they can. They fail with
/// [`ErrorKind::Datatype`](crate::ErrorKind::Datatype) on overflow, and beyond [`MAX_DEPTH`].
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The offset of data byte 0. The node counts from here, so a shift leaves it alone.
    first: i64,
    size: u64,
    /// `None` exactly when the layout is one run, or empty.
    node: Option<Arc<Tree>>,
}

#[derive(Debug)]
struct Tree {
    summary: TreeSummary,
    kind: TreeKind,
}

#[derive(Debug)]
enum TreeKind {
    /// At least two tiles. The first starts at 0.
    Repeat { count: u64, stride: i64, tile: Layout },
    /// Plain runs, and a last entry that only ends the one before it.
    Runs(Box<[RunStart]>),
    /// Anything else: parts, each with the number of data bytes before it.
    List(Box<[(u64, Layout)]>),
}

/// A run in an index list. The next entry's `before` gives its length.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunStart {
    pub(crate) start: i64,
    pub(crate) before: u64,
}

/// What is known of a tree without a walk.
#[derive(Clone, Copy, Debug)]
struct TreeSummary {
    low: i64,
    high: i64,
    /// Offsets only rise.
    ordered: bool,
    /// The starts and lengths of all runs, or-ed together. Only its trailing zeros count.
    grain: u64,
    /// Runs that touch across tiles or parts count as two.
    runs: u64,
    depth: u32,
}

impl Layout {
    /// No bytes.
    pub const EMPTY: Self = Self { first: 0, size: 0, node: None };

    /// The number of data bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// From the lowest offset to just past the highest.
    pub fn bounds(&self) -> Range<i64> {
        let TreeSummary { low, high, .. } = self.summary();
        low..high
    }

    /// Every maximal run as an offset and a length, in data order. They are all gathered first: this is for tests.
    pub fn runs(&self) -> impl Iterator<Item = (i64, u64)> + use<> {
        let mut runs: Vec<(i64, u64)> = Vec::new();
        self.for_each_run(0..self.size, |offset, len| match runs.last_mut() {
            Some((start, known)) if *start + *known as i64 == offset => *known += len,
            _ => runs.push((offset, len)),
        });
        runs.into_iter()
    }

    /// Whether the data bytes follow each other, with no gap.
    pub fn is_one_run(&self) -> bool {
        self.node.is_none()
    }

    /// The number of runs, or somewhat more.
    pub(crate) fn run_count(&self) -> u64 {
        self.summary().runs
    }

    /// The length of an average run; at least 1.
    pub(crate) fn mean_run(&self) -> u64 {
        (self.size / self.run_count()).max(1)
    }

    /// The layout as one strip from offset 0, if it is a repeated run.
    pub(crate) fn as_strip(&self) -> Option<Strip> {
        match self.kind()? {
            &TreeKind::Repeat { count, stride, ref tile } if tile.is_one_run() => {
                Some(Strip { offset: 0, len: tile.size, stride, count })
            }
            _ => None,
        }
    }

    fn kind(&self) -> Option<&TreeKind> {
        self.node.as_deref().map(|node| &node.kind)
    }

    /// The summary, in the layout's own offsets.
    fn summary(&self) -> TreeSummary {
        let inner = self.node.as_ref().map_or(TreeSummary::of_run(self.size), |node| node.summary);
        let (low, high) = (inner.low + self.first, inner.high + self.first);
        TreeSummary { low, high, grain: inner.grain | self.first as u64, ..inner }
    }
}

impl TreeSummary {
    fn of_run(len: u64) -> Self {
        Self { low: 0, high: len as i64, ordered: true, grain: len, runs: 1, depth: 0 }
    }
}
