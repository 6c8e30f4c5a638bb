//! Recognises reads that follow each other or come at equal distances, and says what to fetch for them. No I/O.

use std::ops::Range;
use std::time::Duration;

use adio_core::route::REMOTE_CALL;

use super::copy::BLOCK;

/// So many reads in step, each of which has waited for the network, start the fetching.
const PROOF: u32 = 4;
/// A strided read of this size is worth a call of its own.
const LONG_RUN: u64 = 32 << 10;
/// Whole blocks are fetched if each rank of the node would else make a call for so many bytes, or fewer.
const SPAN_A_CALL: u64 = 16 << 10;
const SMALLEST_PIECE: u64 = 16 << 10;
const MOST_RUNS_AHEAD: u64 = 16;

/// Bytes to fetch in one call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub range: Range<u64>,
    /// The node's other ranks probably want the same.
    pub is_shared: bool,
}

#[derive(Default)]
pub struct Stream {
    start: u64,
    last: Range<u64>,
    /// From one read's start to the next one's; 0 if each begins where the last has ended.
    stride: u64,
    dear_reads: u32,
    /// Everything below has been asked for.
    reach: u64,
}

impl Stream {
    /// Notes a read. False if it starts a new stream.
    pub fn follow(&mut self, read: &Range<u64>) -> bool {
        let (len, last) = (read.end - read.start, std::mem::replace(&mut self.last, read.clone()));
        let stride = match read.start.checked_sub(last.end) {
            Some(0) if len < REMOTE_CALL => 0,
            Some(_) if len == last.end - last.start && len < LONG_RUN => read.start - last.start,
            _ => u64::MAX,
        };
        let is_in_step = stride == self.stride && stride != u64::MAX;
        if !is_in_step {
            *self = Self { start: read.start, last: read.clone(), stride, dear_reads: 0, reach: 0 };
        }
        is_in_step
    }

    /// Notes how long the store took over the last read, or `None` if the node's copy had it. A client that reads ahead
    /// by itself answers most reads at the speed of memory, and needs no help.
    pub fn note_wait(&mut self, took: Option<Duration>) {
        let from_memory = Duration::from_nanos(10_000 + (self.last.end - self.last.start) / 2);
        if self.dear_reads < PROOF {
            self.dear_reads = if took.is_none_or(|took| took > from_memory) { self.dear_reads + 1 } else { 0 };
        }
    }

    /// From the last read's start to the next one's, once the stream is being fetched.
    pub fn pitch(&self) -> Option<u64> {
        (self.dear_reads == PROOF).then_some(self.stride.max(self.last.end - self.last.start))
    }

    /// The next piece to fetch. It stays within `most_ahead` bytes of the last read, and within twice of what the
    /// stream has covered, so that one which ends soon has wasted little.
    pub fn next_piece(&mut self, node_ranks: u64, most_ahead: u64) -> Option<Piece> {
        (self.dear_reads == PROOF).then_some(())?;
        let (covered, Range { start, end }) = (self.last.end - self.start, self.last.clone());
        let is_shared = self.stride <= SPAN_A_CALL * node_ranks;
        let range = if is_shared {
            let ahead = covered.saturating_mul(2).min(most_ahead);
            let (first, unit) = (self.reach.max(start), 1 << (ahead / 2).clamp(SMALLEST_PIECE, BLOCK).ilog2());
            (first < end.saturating_add(ahead)).then_some(first..(first / unit + 1).checked_mul(unit)?)?
        } else {
            let runs = self.reach.saturating_sub(start).div_ceil(self.stride);
            (runs <= MOST_RUNS_AHEAD.min(covered / self.stride)).then_some(())?;
            let first = runs.checked_mul(self.stride)?.checked_add(start)?;
            first..first.checked_add(end - start)?
        };
        self.reach = range.end;
        (range.end <= 1 << 62).then_some(Piece { range, is_shared })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(reads: impl Iterator<Item = Range<u64>>, took: Duration) -> Vec<Range<u64>> {
        let (mut stream, mut pieces) = (Stream::default(), Vec::new());
        for read in reads {
            stream.follow(&read);
            pieces.extend(std::iter::from_fn(|| stream.next_piece(2, 8 * BLOCK)).map(|piece| piece.range));
            stream.note_wait(Some(took));
        }
        pieces
    }

    const SLOW: Duration = Duration::from_millis(1);

    #[test]
    fn close_reads_are_fetched_in_growing_blocks_that_leave_no_gap() {
        for stride in [100, 4096, 16384] {
            let pieces = pieces((0..(20 << 20) / stride).map(|n| n * stride..n * stride + 100), SLOW);
            assert!(pieces.windows(2).all(|pair| pair[0].end == pair[1].start) && pieces.len() < 60, "{pieces:?}");
            assert!((27 << 20..=29 << 20).contains(&pieces[pieces.len() - 1].end));
        }
    }

    #[test]
    fn reads_that_lie_far_apart_are_fetched_without_their_holes() {
        let reads = |numbers: Range<u64>| numbers.map(|n| 7 + n * BLOCK..107 + n * BLOCK);
        assert_eq!(pieces(reads(0..100), SLOW), reads(5..116).collect::<Vec<_>>());
    }

    #[test]
    fn nothing_is_fetched_for_reads_that_are_random_backward_long_or_fast() {
        let mut random = fastrand::Rng::with_seed(1);
        assert_eq!(pieces((0..9999).map(|_| random.u64(..9999)).map(|n| n * 100..n * 100 + 100), SLOW), []);
        assert_eq!(pieces((0..99).rev().map(|n| n * 100..n * 100 + 100), SLOW), []);
        assert_eq!(pieces((0..99).map(|n| n * BLOCK..(n + 1) * BLOCK), SLOW), []);
        assert_eq!(pieces((0..99).map(|n| n * 100..n * 100 + 100), Duration::from_micros(2)), []);
    }
}
