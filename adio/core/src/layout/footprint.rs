//! The file's side of one access.

use std::ops::Range;

use super::{Layout, Strip, wire};
use crate::{Error, ErrorKind, Result};

/// Where the data bytes `0..len()` of one access lie in the file. Clones share the tree; the default is empty.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// A plain run if the footprint is contiguous. If it is unordered, `data` covers all of it.
    layout: Layout,
    data: Range<u64>,
    bounds: Range<u64>,
}

impl Footprint {
    /// The bytes of `layout`, whose offsets count from the start of the file.
    pub fn new(layout: &Layout) -> Result<Self> {
        Self::of_part(layout, 0..layout.size)
    }

    pub(crate) fn of_part(layout: &Layout, data: Range<u64>) -> Result<Self> {
        let footprint = Self::cut(layout, data);
        match footprint.bounds.start as i64 {
            0.. => Ok(footprint),
            low => Err(Error::new(
                ErrorKind::Argument,
                format_args!("the access reaches byte {low}, before the start of the file"),
            )),
        }
    }

    fn cut(layout: &Layout, data: Range<u64>) -> Self {
        if data.is_empty() {
            return Self::default();
        }
        if layout.node.as_ref().is_some_and(|node| !node.summary.ordered) {
            // The part may well be ordered where the whole is not; only a tree of its own can tell.
            return Self::whole(layout.clipped(data));
        }
        let (low, high) = (layout.locate(data.start).0, layout.locate(data.end - 1).0 + 1);
        let size = data.end - data.start;
        if (high - low) as u64 == size {
            return Self::whole(Layout { first: low, size, node: None });
        }
        Self { layout: layout.clone(), data, bounds: low as u64..high as u64 }
    }

    fn whole(layout: Layout) -> Self {
        let bounds = layout.bounds();
        Self { data: 0..layout.size, bounds: bounds.start as u64..bounds.end as u64, layout }
    }

    /// The number of data bytes.
    pub fn len(&self) -> u64 {
        self.data.end - self.data.start
    }

    /// Whether there are no data bytes.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// From the lowest offset to just past the highest.
    pub fn bounds(&self) -> Range<u64> {
        self.bounds.clone()
    }

    /// The length of the bounds, holes included.
    pub(crate) fn span(&self) -> u64 {
        self.bounds.end - self.bounds.start
    }

    /// Whether offsets only rise: no overlap, and no step back.
    pub fn is_ordered(&self) -> bool {
        self.layout.summary().ordered
    }

    /// An estimate of the number of runs: 0 when empty, and 1 exactly when contiguous.
    pub fn run_count(&self) -> u64 {
        if self.layout.is_one_run() {
            return self.len().min(1);
        }
        let share = u128::from(self.layout.run_count()) * u128::from(self.len()) / u128::from(self.layout.size);
        (share as u64).max(2)
    }

    /// Every run's start and length are multiples of `1 <<` this, which is at most 62.
    pub fn grain_shift(&self) -> u32 {
        (self.layout.summary().grain | self.data.start | self.data.end | 1 << 62).trailing_zeros()
    }

    /// Where data byte `byte` lies.
    ///
    /// # Panics
    /// If there is no such byte.
    pub fn offset_of(&self, byte: u64) -> u64 {
        assert!(byte < self.len(), "byte {byte} is outside {} bytes", self.len());
        self.layout.locate(self.data.start + byte).0 as u64
    }

    /// The number of data bytes before the first that lies at `offset` or beyond: if ordered, all that lie below.
    pub fn bytes_below(&self, offset: u64) -> u64 {
        if offset >= self.bounds.end {
            return self.len();
        }
        self.layout.bytes_before(offset as i64).saturating_sub(self.data.start)
    }

    /// The footprint of `data` alone. If this one is ordered, that takes two seeks and allocates nothing.
    ///
    /// # Panics
    /// If `data` reaches outside the footprint.
    pub fn part(&self, data: Range<u64>) -> Self {
        assert!(data.start <= data.end && data.end <= self.len(), "{data:?} is outside {} bytes", self.len());
        Self::cut(&self.layout, self.data.start + data.start..self.data.start + data.end)
    }

    /// Calls `visit` with all runs, in data order. Neighbours may touch.
    pub fn for_each_strip(&self, mut visit: impl FnMut(Strip)) {
        self.layout.walk(0, self.data.clone(), &mut visit);
    }

    /// Appends the footprint to `out`, for another process. What it leaves out of its tree is not sent.
    pub fn encode(&self, out: &mut Vec<u8>) {
        wire::encode(&self.layout.clipped(self.data.clone()), out);
    }

    /// The inverse of [`encode`](Self::encode).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::new(&wire::decode(bytes)?)
    }

    /// The tree, and the footprint's share of its data.
    pub(crate) fn tree(&self) -> (&Layout, Range<u64>) {
        (&self.layout, self.data.clone())
    }
}
