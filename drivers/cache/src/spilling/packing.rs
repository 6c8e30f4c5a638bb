//! Packs rising runs into extents.

use std::ops::Range;

use adio_core::route::REMOTE_CALL;

use crate::journal::extent::{Extent, PATTERN_WEIGHT, encode_patterns};
use crate::journal::pattern::Pattern;

/// An extent is read whole, so it is no heavier than makes a call worthwhile.
const HEAVIEST: u64 = REMOTE_CALL;
/// Fewer runs say nothing about which hole is a large one.
const FEWEST_RUNS_BEFORE_A_GAP: u64 = 16;

pub struct Packer {
    /// Those that are complete.
    pub extents: Vec<Extent>,
    /// Their bodies, as far as the caller has not taken them.
    pub bodies: Vec<u8>,
    number: u64,
    record: u64,
    place: u64,
    /// Of the extent under way.
    patterns: Vec<Pattern>,
    data: Vec<u8>,
    runs: u64,
}

impl Packer {
    /// The first extent gets that `number` and `place`. None has bytes of the records below `record`.
    pub fn new(number: u64, place: u64, record: u64) -> Self {
        let (extents, bodies, patterns, data) = Default::default();
        Self { extents, bodies, number, record, place, patterns, data, runs: 0 }
    }

    /// Adds `data` at `offset`, which lies after all earlier bytes.
    pub fn add(&mut self, mut offset: u64, mut data: &[u8]) {
        // An extent that bridged the way from a slow rank to a quick one would be loaded with all that lies between.
        let is_gap = |bounds: Range<u64>| offset - bounds.end > REMOTE_CALL.max(bounds.end - bounds.start);
        if self.runs >= FEWEST_RUNS_BEFORE_A_GAP && self.bounds().is_some_and(is_gap) {
            self.end_extent();
        }
        while !data.is_empty() {
            let weight = self.data.len() as u64 + self.patterns.len() as u64 * PATTERN_WEIGHT;
            if weight + data.len() as u64 > HEAVIEST {
                self.end_extent();
            }
            let own;
            (own, data) = data.split_at(data.len().min(HEAVIEST as usize));
            let run = offset..offset + own.len() as u64;
            (offset, self.runs) = (run.end, self.runs + 1);
            self.data.extend(own);
            Pattern::append(&mut self.patterns, run);
        }
    }

    /// Completes the extent under way, if it has any bytes.
    pub fn end_extent(&mut self) {
        let Some(bounds) = self.bounds() else { return };
        let (bytes, patterns) = (self.data.len() as u32, self.patterns.len() as u32);
        self.data.extend(encode_patterns(&self.patterns));
        let (body, checksum) = (self.place..self.place + self.data.len() as u64, crc32fast::hash(&self.data));
        let (number, record) = (self.number, self.record);
        (self.number, self.place, self.runs) = (number + 1, body.end, 0);
        self.extents.push(Extent { number, record, bounds, body, bytes, patterns, checksum });
        self.bodies.append(&mut self.data);
        self.patterns.clear();
    }

    fn bounds(&self) -> Option<Range<u64>> {
        Some(self.patterns.first()?.offset..self.patterns.last()?.bounds().end)
    }
}
