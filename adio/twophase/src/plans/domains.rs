//! Which aggregator serves which chunk of the file, and when. Pure arithmetic.

use std::ops::Range;

use adio_core::layout::Footprint;

/// The file as chunks, each with one aggregator. An aggregator's n-th chunk is its round n.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Domains {
    chunk: u64,
    aggregators: u64,
    rule: Assignment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Assignment {
    Dealt { block_chunks: u64 },
    Split { first_chunk: u64, chunks: u64 },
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
        Self { chunk, aggregators: aggregators as u64, rule: Assignment::Dealt { block_chunks } }
    }

    /// An even share of `bounds` for each aggregator: its client sees one long sequential transfer, and a rank with a
    /// compact access talks to few of them.
    pub fn split(chunk: u64, bounds: &Range<u64>, aggregators: usize) -> Self {
        let first_chunk = bounds.start / chunk;
        let chunks = (bounds.end.div_ceil(chunk) - first_chunk).max(1);
        Self { chunk, aggregators: aggregators as u64, rule: Assignment::Split { first_chunk, chunks } }
    }

    /// The pieces of an ordered access, by round and then by aggregator. Takes time and memory in proportion to
    /// their number, whatever the number of runs, of ranks, or of untouched chunks.
    pub fn pieces(&self, access: &Footprint) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let mut start = 0;
        while start < access.len() {
            let chunk = access.offset_of(start) / self.chunk;
            let end = access.bytes_below((chunk + 1) * self.chunk);
            let (round, aggregator) = self.of_chunk(chunk);
            pieces.push(Piece { round, aggregator, data: start..end });
            start = end;
        }
        pieces.sort_unstable_by_key(|piece| self.turn(piece));
        pieces
    }

    /// Where in the file an aggregator's chunk of a round starts.
    pub fn origin(&self, round: u64, aggregator: usize) -> u64 {
        let chunk = match self.rule {
            Assignment::Dealt { block_chunks } => {
                (round / block_chunks * self.aggregators + aggregator as u64) * block_chunks + round % block_chunks
            }
            Assignment::Split { first_chunk, chunks } => {
                first_chunk + (aggregator as u128 * u128::from(chunks)).div_ceil(self.aggregators.into()) as u64 + round
            }
        };
        chunk * self.chunk
    }

    /// An aggregator's chunks that overlap `bounds`, in the order of its rounds.
    pub fn chunks_of(self, aggregator: usize, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first_round = match self.rule {
            Assignment::Dealt { block_chunks } => {
                self.of_chunk(bounds.start / self.chunk).0 / block_chunks * block_chunks
            }
            Assignment::Split { .. } => 0,
        };
        let origins = (first_round..).map(move |round| self.origin(round, aggregator));
        let is_own = move |origin: &u64| *origin < bounds.end && self.of_chunk(origin / self.chunk).1 == aggregator;
        let chunks = origins.take_while(is_own).map(move |origin| origin..origin + self.chunk);
        chunks.filter(move |chunk| chunk.end > bounds.start)
    }

    /// The turn of the chunk that holds all of `bounds`, if one does.
    pub(crate) fn sole_turn(&self, bounds: &Range<u64>) -> Option<u64> {
        let chunk = bounds.start / self.chunk;
        let (round, aggregator) = self.of_chunk(chunk);
        (bounds.end.div_ceil(self.chunk) == chunk + 1).then(|| self.turn(&Piece { round, aggregator, data: 0..0 }))
    }

    /// The round and the aggregator of the file's n-th chunk.
    fn of_chunk(&self, chunk: u64) -> (u64, usize) {
        match self.rule {
            Assignment::Dealt { block_chunks } => {
                let block = chunk / block_chunks;
                (block / self.aggregators * block_chunks + chunk % block_chunks, (block % self.aggregators) as usize)
            }
            Assignment::Split { first_chunk, chunks } => {
                let aggregator = u128::from(chunk - first_chunk) * u128::from(self.aggregators) / u128::from(chunks);
                (chunk - self.origin(0, aggregator as usize) / self.chunk, aggregator as usize)
            }
        }
    }

    /// The round and the aggregator of a [`turn`](Self::turn).
    pub(crate) fn of_turn(&self, turn: u64) -> (u64, usize) {
        (turn / self.aggregators, (turn % self.aggregators) as usize)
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

#[cfg(test)]
mod tests {
    use adio_core::layout::Layout;

    use super::*;

    #[test]
    fn every_chunk_has_one_aggregator_and_the_shares_are_even() {
        for (start, len, aggregators) in [(0, 10, 4), (35, 20, 4), (95, 401, 7), (1 << 60, 999, 3)] {
            let (bounds, file) =
                (start..start + len, Footprint::new(&Layout::run(start as i64, len).unwrap()).unwrap());
            for (domains, slack) in
                [(Domains::split(10, &bounds, aggregators), 1), (Domains::dealt(10, 3, aggregators), 3)]
            {
                let pieces = domains.pieces(&file);
                let shares: Vec<_> = (0..aggregators)
                    .map(|aggregator| {
                        let own = pieces.iter().filter(|piece| piece.aggregator == aggregator);
                        let origins = own.map(|piece| domains.origin(piece.round, aggregator));
                        assert!(domains.chunks_of(aggregator, bounds.clone()).map(|it| it.start).eq(origins.clone()));
                        origins.count()
                    })
                    .collect();
                assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= slack, "{shares:?}");
                let holds = |it: &Piece| domains.origin(it.round, it.aggregator) == (start + it.data.start) / 10 * 10;
                assert!(pieces.iter().all(holds));
            }
        }
    }
}
