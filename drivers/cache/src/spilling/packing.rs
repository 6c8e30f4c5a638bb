//! Packs rising runs into extents.

use std::ops::Range;

use adio_core::route::REMOTE_CALL;

use crate::journal::extent::{Extent, PATTERN_WEIGHT, encode_patterns};
use crate::journal::pattern::Pattern;

/// An extent is read whole, so it is no heavier than makes a call worthwhile.
const HEAVIEST: u64 = REMOTE_CALL;
/// How many holes may end an extent: so many in any batch, and one more for so many runs.
const SURE_GAPS: u64 = 8;
const RUNS_A_GAP: u64 = 64;

/// The least hole between rising `runs` that is a *gap*: rare, and too wide to read across. An extent that bridged the way
/// from a header to its data, or from a slow rank to a quick one, would be loaded with all that lies between.
pub fn least_gap(runs: impl Iterator<Item = Range<u64>>) -> u64 {
    let (mut holes, mut end, mut count) = ([0; u64::BITS as usize], None, 0);
    for run in runs {
        let class = end.replace(run.end).and_then(|end: u64| (run.start - end).checked_ilog2());
        class.into_iter().for_each(|class| holes[class as usize] += 1);
        count += 1;
    }
    let are_rare = |class: &u32| holes[*class as usize..].iter().sum::<u64>() <= SURE_GAPS + count / RUNS_A_GAP;
    (REMOTE_CALL.ilog2()..u64::BITS).find(are_rare).map_or(u64::MAX, |class| 1 << class)
}

pub struct Packer {
    /// Those that are complete.
    pub extents: Vec<Extent>,
    /// Their bodies, as far as the caller has not taken them.
    pub bodies: Vec<u8>,
    number: u64,
    record: u64,
    place: u64,
    least_gap: u64,
    /// Of the extent under way.
    patterns: Vec<Pattern>,
    data: Vec<u8>,
}

impl Packer {
    /// The first extent gets that `number` and `place`. None has bytes of the records below `record`.
    pub fn new(number: u64, place: u64, record: u64, least_gap: u64) -> Self {
        let (extents, bodies, patterns, data) = Default::default();
        Self { extents, bodies, number, record, place, least_gap, patterns, data }
    }

    /// Adds `data` at `offset`, which lies after all earlier bytes.
    pub fn add(&mut self, mut offset: u64, mut data: &[u8]) {
        if self.bounds().is_some_and(|bounds| offset - bounds.end >= self.least_gap) {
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
            offset = run.end;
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
        (self.number, self.place) = (number + 1, body.end);
        self.extents.push(Extent { number, record, bounds, body, bytes, patterns, checksum });
        self.bodies.append(&mut self.data);
        self.patterns.clear();
    }

    fn bounds(&self) -> Option<Range<u64>> {
        Some(self.patterns.first()?.offset..self.patterns.last()?.bounds().end)
    }
}
