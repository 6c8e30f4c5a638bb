//! Which bytes of a chunk have been claimed, so that holes stay as they were and do not travel.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use adio_core::layout::Footprint;

use super::extents::Extents;

const WORD: u64 = u64::BITS as u64;

/// A shared bitmap with one bit for `1 << shift` bytes, the largest unit that every run of the call is made of.
/// The ranks' cursors order its updates, so relaxed accesses suffice.
#[derive(Clone, Copy)]
pub(crate) struct Coverage<'a> {
    pub(crate) words: &'a [AtomicU64],
    pub(crate) shift: u32,
    /// The file offset of the first bit.
    pub(crate) origin: u64,
}

impl Coverage<'_> {
    pub(crate) fn mark(&self, piece: &Footprint) {
        let mut marker = Marker { words: self.words, index: 0, pending: 0 };
        piece.for_each_strip(|strip| {
            let (start, len) = ((strip.offset as u64 - self.origin) >> self.shift, strip.len >> self.shift);
            if strip.count == 1 {
                marker.set(start..start + len, u64::MAX);
            } else {
                marker.set_strided(start, len, strip.stride as u64 >> self.shift, strip.count);
            }
        });
        marker.flush();
    }

    /// Marks what another node has taken from its own bitmap of the same chunk.
    pub(crate) fn merge(&self, extents: &Extents) {
        for (start, word, repeats) in extents.groups() {
            let words = &self.words[(self.bit(start) / WORD) as usize..][..repeats as usize];
            words.iter().for_each(|cell| _ = cell.fetch_or(word, Relaxed));
        }
    }

    /// Clears the marks in `bounds`, and returns them.
    pub(crate) fn take(&self, bounds: &Range<u64>) -> Extents {
        let (first, past) = (self.bit(bounds.start) / WORD, self.bit(bounds.end).div_ceil(WORD));
        let take = |cell: &AtomicU64| {
            let word = cell.load(Relaxed);
            cell.store(0, Relaxed);
            word
        };
        let words = self.words[first as usize..past as usize].iter().map(take);
        Extents::new(self.origin + ((first * WORD) << self.shift), self.shift, words)
    }

    fn bit(&self, offset: u64) -> u64 {
        (offset - self.origin) >> self.shift
    }
}

/// Gathers the bits of one word, to make one atomic update of it.
struct Marker<'a> {
    words: &'a [AtomicU64],
    index: u64,
    pending: u64,
}

impl Marker<'_> {
    /// Sets those of `bits` that `pattern` has in their word.
    #[inline]
    fn set(&mut self, bits: Range<u64>, pattern: u64) {
        let mut at = bits.start;
        while at < bits.end {
            let count = (bits.end - at).min(WORD - at % WORD);
            if at / WORD != self.index {
                self.flush();
                self.index = at / WORD;
            }
            self.pending |= ((u64::MAX >> (WORD - count)) << (at % WORD)) & pattern;
            at += count;
        }
    }

    fn set_strided(&mut self, start: u64, len: u64, stride: u64, count: u64) {
        if WORD.is_multiple_of(stride) {
            // Every word looks the same.
            let run = u64::MAX >> (WORD - len);
            let pattern = (0..WORD / stride).fold(0, |pattern, n| pattern | run << (n * stride));
            self.set(start..start + (count - 1) * stride + len, pattern.rotate_left((start % WORD) as u32));
        } else {
            (0..count).for_each(|n| self.set(start + n * stride..start + n * stride + len, u64::MAX));
        }
    }

    fn flush(&mut self) {
        if self.pending != 0 {
            self.words[self.index as usize].fetch_or(std::mem::take(&mut self.pending), Relaxed);
        }
    }
}
