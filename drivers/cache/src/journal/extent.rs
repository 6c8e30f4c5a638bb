//! An extent of a spill: its block in the cache's list, and its body on the store.

use std::ops::Range;

use super::block::{seal, unseal};
use super::pattern::Pattern;
use super::record::{MAX_OFFSET, MAX_RECORD_LEN};

pub const EXTENT_BYTES: usize = 64;
/// The most extents that wait for their flush.
pub const MOST_EXTENTS: u64 = 1 << 18;
/// The memory that a pattern takes in an index.
pub const PATTERN_WEIGHT: u64 = 256;

/// Rising runs of the global file, which include the first and the last byte of `bounds`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Where extents overlap, the highest number holds the bytes.
    pub number: u64,
    /// It has no bytes of the records below this one.
    pub record: u64,
    pub bounds: Range<u64>,
    /// Where the body lies in the spill.
    pub body: Range<u64>,
    pub bytes: u32,
    pub patterns: u32,
    pub checksum: u32,
}

/// A pattern in a body: the hole before it, its run, its stride and its count.
type Step = [u64; 4];

impl Extent {
    /// The memory that it takes once it has been loaded.
    pub fn weight(&self) -> u64 {
        u64::from(self.bytes) + u64::from(self.patterns) * PATTERN_WEIGHT
    }

    pub fn body_len(&self) -> usize {
        (self.body.end - self.body.start) as usize
    }

    pub fn encode(&self) -> [u8; EXTENT_BYTES] {
        let Self { number, record, ref bounds, ref body, bytes, patterns, checksum } = *self;
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let (counts, check) = (pair(bytes, patterns), pair(self.body_len() as u32, checksum));
        seal(&[number, record, bounds.start, bounds.end, body.start, counts, check], &[])
    }

    pub fn decode(block: &[u8]) -> Option<Self> {
        let [number, record, start, end, place, counts, check] = unseal(block)?.0;
        let halves = |word: u64| (word as u32, (word >> 32) as u32);
        let ((bytes, patterns), (len, checksum)) = (halves(counts), halves(check));
        let body = place..place.checked_add(len.into())?;
        let extent = Self { number, record, bounds: start..end, body, bytes, patterns, checksum };
        let is_in_reach = start < end && end.max(extent.body.end) <= MAX_OFFSET;
        (is_in_reach && extent.weight().max(len.into()) <= MAX_RECORD_LEN).then_some(extent)
    }

    /// The patterns of an intact `body`, whose first bytes are their data.
    pub fn patterns_in(&self, body: &[u8]) -> Option<Vec<Pattern>> {
        (crc32fast::hash(body) == self.checksum).then_some(())?;
        let (steps, mut end): (Vec<Step>, _) = (postcard::from_bytes(body.get(self.bytes as usize..)?).ok()?, 0_u64);
        let follow = |[hole, run, stride, count]: Step| {
            let pattern = Pattern { offset: end.checked_add(hole)?, run, stride, count }.checked(MAX_RECORD_LEN)?;
            end = pattern.bounds().end;
            Some(pattern)
        };
        let patterns: Vec<_> = steps.into_iter().map(follow).collect::<Option<_>>()?;
        let bytes: u64 = patterns.iter().map(Pattern::len).sum();
        (bytes == u64::from(self.bytes) && self.bounds == (patterns.first()?.offset..end)).then_some(patterns)
    }
}

/// What follows the data of rising `patterns` in a body.
pub fn encode_patterns(patterns: &[Pattern]) -> Vec<u8> {
    let ends = std::iter::once(0).chain(patterns.iter().map(|pattern| pattern.bounds().end));
    let step = |(it, end): (&Pattern, u64)| [it.offset - end, it.run, it.stride, it.count];
    postcard::to_stdvec(&patterns.iter().zip(ends).map(step).collect::<Vec<Step>>()).expect("numbers can be serialised")
}
