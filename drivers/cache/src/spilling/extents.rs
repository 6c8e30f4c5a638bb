//! Which pending extents may hold the bytes of a range.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use adio_core::MIB;
use iset::IntervalMap;

use crate::journal::extent::Extent;

/// The weight that is loaded at a time.
const LOAD: u64 = 4 * MIB;
/// However light, each extent of a pile takes a call.
const LEAST_PILED_WEIGHT: u64 = 16 << 10;

#[derive(Default)]
pub struct Extents {
    /// With consecutive numbers.
    in_order: VecDeque<Extent>,
    numbers: IntervalMap<u64, u64>,
}

impl Extents {
    pub fn oldest(&self) -> Option<&Extent> {
        self.in_order.front()
    }

    pub fn newest(&self) -> Option<&Extent> {
        self.in_order.back()
    }

    pub fn push(&mut self, extent: Extent) {
        self.numbers.force_insert(extent.bounds.clone(), extent.number);
        self.in_order.push_back(extent);
    }

    /// Forgets those before the number `first`.
    pub fn retire(&mut self, first: u64) {
        for retired in self.in_order.drain(..self.in_order.partition_point(|extent| extent.number < first)) {
            self.numbers.remove_where(retired.bounds, |&number| number == retired.number);
        }
    }

    fn get(&self, number: u64) -> Option<&Extent> {
        self.in_order.get(number.checked_sub(self.oldest()?.number)? as usize)
    }

    /// The offset after the last byte.
    pub fn end(&self) -> u64 {
        self.numbers.range().map_or(0, |bounds| bounds.end)
    }

    pub fn may_touch(&self, range: Range<u64>) -> bool {
        self.overlapping(range).next().is_some()
    }

    /// The most weight that lies over one byte of `range`.
    pub fn pile(&self, range: Range<u64>) -> u64 {
        let (mut open, mut pile) = (BinaryHeap::<Reverse<(u64, u64)>>::new(), 0);
        let enter = |extent: &Extent| {
            while let Some(&Reverse((_, weight))) = open.peek().filter(|first| first.0.0 <= extent.bounds.start) {
                pile -= weight;
                open.pop();
            }
            let weight = extent.weight().max(LEAST_PILED_WEIGHT);
            open.push(Reverse((extent.bounds.end, weight)));
            pile += weight;
            pile
        };
        self.overlapping(range).map(enter).max().unwrap_or(0)
    }

    /// As much of the start of `range` as one load covers: where that ends, and its extents, oldest first. It has the
    /// first spilled byte of `range`, if there is any.
    pub fn window(&self, range: Range<u64>) -> (u64, Vec<Extent>) {
        let (mut chosen, mut weight, mut end) = (Vec::<Extent>::new(), 0, range.end);
        for extent in self.overlapping(range.clone()) {
            if weight >= LOAD && chosen.last().is_some_and(|last| last.bounds.start < extent.bounds.start) {
                end = extent.bounds.start;
                break;
            }
            // Those that reach in from before have counted for an earlier window.
            weight += if extent.bounds.start < range.start { 0 } else { extent.weight() };
            chosen.push(extent.clone());
        }
        chosen.sort_by_key(|extent| extent.number);
        (end, chosen)
    }

    /// One load of the oldest, from the number `first` on.
    pub fn batch(&self, first: u64) -> Vec<Extent> {
        first_load((first..).map_while(|number| self.get(number))).cloned().collect()
    }

    /// By their first offset.
    fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Extent> {
        let numbers = (!range.is_empty()).then(|| self.numbers.values(range)).into_iter().flatten();
        numbers.filter_map(|&number| self.get(number))
    }
}

/// As many of the first `extents` as are loaded at a time.
pub fn first_load<'a>(extents: impl Iterator<Item = &'a Extent>) -> impl Iterator<Item = &'a Extent> {
    let mut weight = 0;
    extents.take_while(move |extent| {
        let had_room = weight < LOAD;
        weight += extent.weight();
        had_room
    })
}
