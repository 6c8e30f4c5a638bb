//! The bytes of a chunk that a node has claimed, in a form that travels, and the copies that go by it.

use std::ops::Range;

use adio_core::Direction;
use adio_core::memory::Region;
use serde::{Deserialize, Serialize};

const WORD: u64 = u64::BITS as u64;

/// A bitmap whose equal neighbouring words are kept once, so that a regular pattern takes a few bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Extents {
    /// The file offset of the first bit.
    start: u64,
    /// A bit stands for `1 << shift` bytes.
    shift: u32,
    /// Each word, and how often it repeats.
    words: Vec<(u64, u64)>,
}

impl Extents {
    pub(super) fn new(start: u64, shift: u32, bitmap: impl Iterator<Item = u64>) -> Self {
        let mut words: Vec<(u64, u64)> = Vec::new();
        for word in bitmap {
            match words.last_mut() {
                Some((last, repeats)) if *last == word => *repeats += 1,
                _ => words.push((word, 1)),
            }
        }
        Self { start, shift, words }
    }

    /// The number of bytes.
    pub(crate) fn len(&self) -> u64 {
        self.words.iter().map(|&(word, repeats)| u64::from(word.count_ones()) * repeats).sum::<u64>() << self.shift
    }

    pub(crate) fn bounds(&self) -> Range<u64> {
        let mut groups = self.groups();
        let Some(first @ (start, word, _)) = groups.next() else { return 0..0 };
        let (last_start, last_word, repeats) = groups.last().unwrap_or(first);
        start + (u64::from(word.trailing_zeros()) << self.shift)
            ..last_start + ((repeats * WORD - u64::from(last_word.leading_zeros())) << self.shift)
    }

    /// Each group of equal words that are not zero: its file offset, the word, and how many there are.
    pub(super) fn groups(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let locate = |offset: &mut u64, &(word, repeats): &(u64, u64)| {
            Some((std::mem::replace(offset, *offset + ((repeats * WORD) << self.shift)), word, repeats))
        };
        self.words.iter().scan(self.start, locate).filter(|&(_, word, _)| word != 0)
    }

    /// The longest stretches without a hole, in order.
    pub(crate) fn stretches(&self) -> impl Iterator<Item = Range<u64>> {
        let shift = self.shift;
        let runs = self.groups().flat_map(move |(start, word, repeats)| {
            let (repeats, scale) = if word == u64::MAX { (1, repeats) } else { (repeats, 1) };
            let offset = move |n: u64, bit: u64| start + ((n * WORD + bit * scale) << shift);
            (0..repeats).flat_map(move |n| runs_of(word).map(move |bits| offset(n, bits.start)..offset(n, bits.end)))
        });
        let mut runs = runs.peekable();
        std::iter::from_fn(move || {
            let mut stretch = runs.next()?;
            while let Some(next) = runs.next_if(|next| next.start == stretch.end) {
                stretch.end = next.end;
            }
            Some(stretch)
        })
    }

    /// The number of bytes below `offset`.
    pub(crate) fn bytes_below(&self, offset: u64) -> u64 {
        if offset >= self.bounds().end {
            return self.len();
        }
        self.stretches().map(|stretch| stretch.end.min(offset).saturating_sub(stretch.start)).sum()
    }

    /// Where the first `count` bytes end, if there are more.
    pub(crate) fn offset_of(&self, mut count: u64) -> Option<u64> {
        (count < self.len()).then_some(())?;
        self.stretches().find_map(|stretch| {
            let found = stretch.start + count;
            count = count.saturating_sub(stretch.end - stretch.start);
            stretch.contains(&found).then_some(found)
        })
    }

    /// Copies the `packed` bytes to (for a write) or from (for a read) `window`, which holds the file from `origin` on.
    ///
    /// # Safety
    /// Nobody else writes these bytes of `window` meanwhile. For a write, nobody reads them.
    pub(crate) unsafe fn copy(&self, direction: Direction, packed: &mut [u8], window: Region<'_>, origin: u64) {
        let bounds = self.bounds();
        assert_eq!(packed.len() as u64, self.len());
        assert!(bounds.is_empty() || (origin <= bounds.start && bounds.end - origin <= window.len() as u64));
        let mut copier = Copier { direction, packed: packed.as_mut_ptr() };
        for (start, word, repeats) in self.groups() {
            let spread = window.as_ptr().wrapping_add((start - origin) as usize);
            let is_scattered = word.count_ones() <= 4 * (word & !(word << 1)).count_ones();
            // SAFETY: every bit lies within the bounds, and so within the window, and `packed` has room for them all.
            unsafe {
                match self.shift {
                    _ if word == u64::MAX => copier.bytes(spread, ((repeats * WORD) << self.shift) as usize),
                    0 if is_scattered => copier.bit_by_bit::<1>(spread, word, repeats),
                    1 if is_scattered => copier.bit_by_bit::<2>(spread, word, repeats),
                    2 if is_scattered => copier.bit_by_bit::<4>(spread, word, repeats),
                    3 if is_scattered => copier.bit_by_bit::<8>(spread, word, repeats),
                    4 if is_scattered => copier.bit_by_bit::<16>(spread, word, repeats),
                    shift => copier.run_by_run(spread, word, repeats, shift),
                }
            }
        }
    }
}

/// The runs of ones.
fn runs_of(mut word: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let first = (word != 0).then(|| word.trailing_zeros())?;
        let past = first + (word >> first).trailing_ones();
        word &= u64::MAX.unbounded_shl(past);
        Some(first.into()..past.into())
    })
}

/// Moves along the packed bytes. Each method needs both sides to be valid for all that it copies.
struct Copier {
    direction: Direction,
    packed: *mut u8,
}

impl Copier {
    #[inline(always)]
    unsafe fn bytes(&mut self, spread: *mut u8, len: usize) {
        let (from, to) = if self.direction == Direction::Write { (self.packed, spread) } else { (spread, self.packed) };
        // SAFETY: by the caller's word. The packed bytes are private, so the two do not overlap.
        unsafe { std::ptr::copy_nonoverlapping(from, to, len) };
        self.packed = self.packed.wrapping_add(len);
    }

    /// A copy of fixed length needs no call, and no branch that could be mispredicted.
    unsafe fn bit_by_bit<const GRAIN: usize>(&mut self, spread: *mut u8, word: u64, repeats: u64) {
        for first_bit in (0..repeats).map(|n| (n * WORD) as usize) {
            let mut left = word;
            while left != 0 {
                let bit = first_bit + left.trailing_zeros() as usize;
                // SAFETY: by the caller's word.
                unsafe { self.bytes(spread.wrapping_add(bit * GRAIN), GRAIN) };
                left &= left - 1;
            }
        }
    }

    unsafe fn run_by_run(&mut self, spread: *mut u8, word: u64, repeats: u64, shift: u32) {
        for first_bit in (0..repeats).map(|n| n * WORD) {
            for bits in runs_of(word) {
                let [offset, len] =
                    [first_bit + bits.start, bits.end - bits.start].map(|bits| (bits << shift) as usize);
                // SAFETY: by the caller's word.
                unsafe { self.bytes(spread.wrapping_add(offset), len) };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    #[test]
    fn every_answer_is_that_of_a_list_of_the_bytes() {
        for mut rng in (0..200).map(Rng::with_seed) {
            let (origin, shift) = (rng.u64(0..1000), rng.u32(0..7));
            let groups = (0..rng.usize(1..6)).map(|_| {
                let words = [0, u64::MAX, rng.u64(..), u64::MAX << rng.u32(0..64) >> rng.u32(0..64)];
                std::iter::repeat_n(rng.choice(words).unwrap(), rng.usize(1..4))
            });
            let bitmap: Vec<u64> = groups.flatten().collect();
            let size = (bitmap.len() * 64) << shift;
            let is_set = |at: &usize| bitmap[(at >> shift) / 64] >> ((at >> shift) % 64) & 1 == 1;
            let bytes: Vec<u64> = (0..size).filter(is_set).map(|at| origin + at as u64).collect();

            let extents = Extents::new(origin, shift, bitmap.iter().copied());
            assert!(extents.stretches().flatten().eq(bytes.iter().copied()));
            assert!(extents.stretches().zip(extents.stretches().skip(1)).all(|(one, next)| one.end < next.start));
            assert_eq!(extents.bounds(), bytes.first().map_or(0..0, |&first| first..bytes[bytes.len() - 1] + 1));
            let (offset, count) = (rng.u64(0..origin + size as u64 + 9), rng.usize(0..=bytes.len()));
            assert_eq!(extents.bytes_below(offset), bytes.partition_point(|&at| at < offset) as u64);
            assert_eq!(extents.offset_of(count as u64), bytes.get(count).copied());

            let value = |at: u64| (at % 251) as u8 + 1;
            let mut packed: Vec<u8> = bytes.iter().copied().map(value).collect();
            let (mut window, mut back) = (vec![0; size], vec![0; bytes.len()]);
            // SAFETY: the window is an exclusive slice.
            unsafe {
                extents.copy(Direction::Write, &mut packed, window.as_mut_slice().into(), origin);
                extents.copy(Direction::Read, &mut back, window.as_mut_slice().into(), origin);
            }
            assert!((0..size).all(|at| window[at] == if is_set(&at) { value(origin + at as u64) } else { 0 }));
            assert_eq!(back, packed);
        }
    }
}
