//! Random datatypes, each with the offset of every byte.

use std::ops::Range;

use adio_core::layout::{Footprint, Layout};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

#[derive(Clone, Debug)]
pub enum Type {
    Run(u64),
    /// So many copies, with this gap between their bounds.
    Repeat(u64, i64, Box<Type>),
    /// Parts, each with the gap before its bounds.
    Sequence(Vec<(i64, Type)>),
    /// Copies of one tree, each with the gap before its bounds.
    Indexed(Vec<i64>, Box<Type>),
}

pub struct Model {
    pub layout: Layout,
    pub offsets: Vec<i64>,
}

impl Type {
    /// Types that may step back and overlap.
    pub fn any() -> BoxedStrategy<Self> {
        prop_oneof![Self::ordered(), Self::with_gaps(prop_oneof![Just(0), -200..40i64, -4..4i64].boxed())].boxed()
    }

    pub fn ordered() -> BoxedStrategy<Self> {
        Self::with_gaps(prop_oneof![Just(0), Just(8), 0..40i64].boxed())
    }

    fn with_gaps(gap: BoxedStrategy<i64>) -> BoxedStrategy<Self> {
        let run = prop_oneof![0..12u64, (1..7u64).prop_map(|words| words * 8), 0..140u64].prop_map(Self::Run);
        let nested = run.prop_recursive(4, 40, 4, move |part| {
            let count = prop_oneof![3 => 0..6u64, 1 => 0..80u64];
            prop_oneof![
                2 => (count, gap.clone(), part.clone()).prop_map(|(n, gap, tile)| Self::Repeat(n, gap, tile.into())),
                2 => vec((gap.clone(), part.clone()), 0..8).prop_map(Self::Sequence),
                1 => (vec(gap.clone(), 0..6), part).prop_map(|(gaps, part)| Self::Indexed(gaps, part.into())),
            ]
        });
        nested.prop_filter("too large to list", |datatype| datatype.size() < 20_000).boxed()
    }

    fn size(&self) -> u64 {
        match self {
            Self::Run(len) => *len,
            Self::Repeat(count, _, tile) => count.max(&1) * tile.size(),
            Self::Sequence(parts) => parts.iter().map(|(_, part)| part.size()).sum(),
            Self::Indexed(gaps, part) => gaps.len().max(1) as u64 * part.size(),
        }
    }

    pub fn model(&self) -> Model {
        match self {
            Self::Run(len) => Model { layout: Layout::run(0, *len).unwrap(), offsets: (0..*len as i64).collect() },
            Self::Repeat(count, gap, tile) => {
                let tile = tile.model();
                tile.repeated(*count, tile.span() + gap)
            }
            Self::Sequence(parts) => {
                let parts: Vec<_> = parts.iter().map(|(gap, part)| (*gap, part.model())).collect();
                Model::sequence(parts.iter().map(|(gap, part)| (*gap, part)))
            }
            Self::Indexed(gaps, part) => {
                let part = part.model();
                Model::sequence(gaps.iter().map(|gap| (*gap, &part)))
            }
        }
    }
}

impl Model {
    pub fn span(&self) -> i64 {
        bounds(&self.offsets).end - bounds(&self.offsets).start
    }

    /// The same type, with its lowest byte at `low`.
    pub fn at(&self, low: i64) -> Self {
        let by = low - bounds(&self.offsets).start;
        Self { layout: self.layout.shifted(by).unwrap(), offsets: self.offsets.iter().map(|at| at + by).collect() }
    }

    pub fn repeated(&self, count: u64, stride: i64) -> Self {
        let offsets = (0..count as i64).flat_map(|index| self.offsets.iter().map(move |at| at + index * stride));
        Self { layout: self.layout.repeated(count, stride).unwrap(), offsets: offsets.collect() }
    }

    fn sequence<'a>(parts: impl Iterator<Item = (i64, &'a Self)>) -> Self {
        let (mut layouts, mut offsets, mut end) = (Vec::new(), Vec::new(), 0);
        for (gap, part) in parts {
            let part = part.at(end + gap);
            end += gap + part.span();
            layouts.push(Ok(part.layout));
            offsets.extend(part.offsets);
        }
        Self { layout: Layout::sequence(layouts).unwrap(), offsets }
    }
}

pub fn bounds(offsets: &[i64]) -> Range<i64> {
    offsets.iter().min().map_or(0, |low| *low)..offsets.iter().max().map_or(0, |high| high + 1)
}

pub fn runs(offsets: &[i64]) -> Vec<(i64, u64)> {
    offsets.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len() as u64)).collect()
}

pub fn offsets_of(file: &Footprint) -> Vec<i64> {
    let mut offsets = Vec::new();
    file.for_each_strip(|strip| {
        assert!(strip.len > 0 && strip.count > 0);
        for start in (0..strip.count as i64).map(|index| strip.offset + index * strip.stride) {
            offsets.extend(start..start + strip.len as i64);
        }
    });
    offsets
}

/// A range of any length's bytes, in thousandths.
#[derive(Clone, Copy, Debug)]
pub struct Cut(usize, usize);

impl Cut {
    pub fn any() -> impl Strategy<Value = Self> {
        prop_oneof![1 => Just(Self(0, 1000)), 3 => (0..=1000usize, 0..=1000usize).prop_map(|(a, b)| Self(a.min(b), a.max(b)))]
    }

    pub fn of(self, offsets: &[i64]) -> (Range<u64>, &[i64]) {
        let (start, end) = (offsets.len() * self.0 / 1000, offsets.len() * self.1 / 1000);
        (start as u64..end as u64, &offsets[start..end])
    }
}

/// Bytes with no short period, different for each `seed`.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mix = |at: u64| ((at + (seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20).wrapping_pow(2) >> 24;
    (0..len as u64).map(|at| mix(at) as u8).collect()
}
