//! Which aggregator serves which chunk of the file, and when. Pure arithmetic.

use std::ops::Range;

use adio_core::layout::Footprint;

/// The file as chunks, dealt to the aggregators in blocks. An aggregator's n-th chunk is its round n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domains {
    chunk: u64,
    first_chunk: u64,
    block_chunks: u64,
    aggregators: u64,
}

/// The part of one rank's access that falls in one chunk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// The chunk's round.
    pub round: u64,
    /// The chunk's aggregator, by its place in the aggregators.
    pub aggregator: usize,
    /// Which of the access's data bytes.
    pub data: Range<u64>,
}

impl Domains {
    /// Blocks dealt in turn from the start of the file: a byte's aggregator is the same in every call.
    pub fn dealt(chunk: u64, block_chunks: u64, aggregators: usize) -> Self {
        Self { chunk, first_chunk: 0, block_chunks, aggregators: aggregators as u64 }
    }

    /// One block of `bounds` for each aggregator: a rank with a compact access talks to few of them.
    pub fn split(chunk: u64, bounds: &Range<u64>, aggregators: usize) -> Self {
        let first_chunk = bounds.start / chunk;
        let block_chunks = (bounds.end.div_ceil(chunk) - first_chunk).div_ceil(aggregators as u64).max(1);
        Self { chunk, first_chunk, block_chunks, aggregators: aggregators as u64 }
    }

    /// The pieces of an ordered access, by round and then by aggregator. Takes time and memory in proportion to
    /// their number, whatever the number of runs, of ranks, or of untouched chunks.
    pub fn pieces(&self, access: &Footprint) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < access.len() {
            let chunk = access.offset_of(start) / self.chunk;
            let end = access.bytes_below((chunk + 1) * self.chunk);
            let (block, within) =
                ((chunk - self.first_chunk) / self.block_chunks, (chunk - self.first_chunk) % self.block_chunks);
            let round = block / self.aggregators * self.block_chunks + within;
            pieces.push(Piece { round, aggregator: (block % self.aggregators) as usize, data: start..end });
            start = end;
        }
        pieces.sort_unstable_by_key(|piece| self.turn(piece));
        pieces
    }

    /// Where in the file an aggregator's chunk of a round starts.
    pub fn origin(&self, round: u64, aggregator: usize) -> u64 {
        let block = round / self.block_chunks * self.aggregators + aggregator as u64;
        (self.first_chunk + block * self.block_chunks + round % self.block_chunks) * self.chunk
    }

    /// A piece's place in the order that all ranks follow.
    pub(crate) fn turn(&self, piece: &Piece) -> u64 {
        piece.round * self.aggregators + piece.aggregator as u64
    }

    /// The first of an aggregator's rounds that does not come before `turn`.
    pub(crate) fn round_from(&self, turn: u64, aggregator: usize) -> u64 {
        if turn == u64::MAX { turn } else { turn.saturating_sub(aggregator as u64).div_ceil(self.aggregators) }
    }
}
