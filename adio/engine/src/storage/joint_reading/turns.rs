//! Recognises small reads that the ranks of several nodes make in turns, and says what to ask for ahead. No I/O.

use std::ops::Range;
use std::time::{Duration, Instant};

use adio_core::MIB;
use adio_core::layout::{Footprint, Layout};
use adio_core::route::REMOTE_CALL;

/// The file is dealt out to the nodes in blocks of this size.
pub(super) const BLOCK: u64 = MIB;
/// A read of this size is worth a call of its own.
const LONG_RUN: u64 = 64 << 10;
/// So many reads in step, across so many bytes, start the asking. Each miss raises the second.
const FEWEST_READS: u64 = 8;
const PROOF: Range<u64> = REMOTE_CALL..256 * MIB;
/// How long a read waits for its reply.
const PATIENCE: Range<Duration> = Duration::from_millis(100)..Duration::from_secs(1);
/// Two for each node, within these bounds.
pub(super) const BLOCKS_AHEAD: Range<u64> = 8..64;
const FILE_END: u64 = 1 << 62;

/// The ranks that have the file open.
#[derive(Clone, Copy)]
pub(super) struct Readers {
    pub(super) ranks: u64,
    pub(super) nodes: u64,
    pub(super) node_ranks: u64,
}

impl Readers {
    /// Whether all of them could fill the holes between such reads, but not one node's, and a node's share of a hole
    /// costs less than a call.
    fn may_take_turns(self, len: u64, stride: u64) -> bool {
        (1..LONG_RUN).contains(&len)
            && (len * self.node_ranks + 1..=len * self.ranks).contains(&stride)
            && stride <= BLOCK.min(REMOTE_CALL * self.nodes)
    }
}

pub(super) struct Turns {
    readers: Readers,
    last: Range<u64>,
    /// The reads in step began here, and lie so far apart.
    start: u64,
    stride: u64,
    began: Instant,
    ahead: Option<Ahead>,
    proof: u64,
    patience: Duration,
}

struct Ahead {
    /// The reads to come, if they go on like this, and how many of their bytes have been asked for.
    runs: Footprint,
    asked: u64,
    /// The seconds that the rank took by itself to pass a byte of the file, and its waits for other nodes since.
    own_pace: f64,
    waited: Duration,
}

impl Turns {
    pub(super) fn new(readers: Readers) -> Self {
        let (began, proof, patience) = (Instant::now(), PROOF.start, PATIENCE.start);
        Self { readers, last: 0..0, start: 0, stride: 0, began, ahead: None, proof, patience }
    }

    /// Notes a read. True if it is the next of those that [`next_request`](Self::next_request) asks for.
    pub(super) fn follow(&mut self, read: Range<u64>) -> bool {
        let last = std::mem::replace(&mut self.last, read.clone());
        let (len, stride) = (read.end - read.start, read.start.wrapping_sub(last.start));
        if (len, stride) != (last.end - last.start, self.stride) || !self.readers.may_take_turns(len, stride) {
            self.stride = stride;
            self.start_afresh();
        } else if self.ahead.is_none() && read.start - self.start >= self.proof.max(FEWEST_READS * stride) {
            let count = FILE_END.saturating_sub(read.start) / stride;
            let runs = Layout::run(read.start as i64, len).and_then(|run| run.repeated(count, stride as i64));
            let own_pace = self.began.elapsed().as_secs_f64() / (read.start - self.start) as f64;
            let ahead = |runs| Ahead { runs, asked: 0, own_pace, waited: Duration::ZERO };
            self.ahead = runs.and_then(|runs| Footprint::new(&runs)).ok().map(ahead);
        }
        self.ahead.is_some()
    }

    /// The rank's bytes of the next block. A node is asked for no more than twice what the reads have covered, so that
    /// those which end soon have wasted little.
    pub(super) fn next_request(&mut self) -> Option<Footprint> {
        let Ahead { runs, asked, .. } = self.ahead.as_mut().filter(|ahead| ahead.asked < ahead.runs.len())?;
        let window = (2 * self.readers.nodes).clamp(BLOCKS_AHEAD.start, BLOCKS_AHEAD.end) * BLOCK;
        let reach = self.last.end + (self.last.end - self.start).saturating_mul(2 * self.readers.nodes).min(window);
        let offset = Some(runs.offset_of(*asked)).filter(|&offset| offset < reach)?;
        let start = std::mem::replace(asked, runs.bytes_below((offset / BLOCK + 1) * BLOCK));
        Some(runs.part(start..*asked))
    }

    /// How long the next reply is worth waiting for. A server that seldom looks could else hold the rank back for good, so
    /// all waits together stay within twice the time that it would have taken by itself.
    pub(super) fn patience(&self) -> Duration {
        let Some(Ahead { runs, own_pace, waited, .. }) = &self.ahead else { return Duration::ZERO };
        let by_itself = own_pace * (self.last.start - runs.bounds().start) as f64;
        self.patience.saturating_sub(waited.saturating_sub(Duration::from_secs_f64(2.0 * by_itself)))
    }

    /// Notes how long a read has waited for a reply that came.
    pub(super) fn note_wait(&mut self, waited: Duration) {
        self.ahead.iter_mut().for_each(|ahead| ahead.waited += waited);
        self.patience = (2 * waited).clamp(self.patience, PATIENCE.end);
    }

    /// A node has not supplied its bytes. The next attempt comes later and waits longer, so that misses cost ever less.
    pub(super) fn give_up(&mut self) {
        self.start_afresh();
        (self.proof, self.patience) = (PROOF.end.min(4 * self.proof), PATIENCE.end.min(2 * self.patience));
    }

    fn start_afresh(&mut self) {
        (self.start, self.began, self.ahead) = (self.last.start, Instant::now(), None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READERS: Readers = Readers { ranks: 6, nodes: 3, node_ranks: 2 };

    /// The reads that are joint, and the requests.
    fn follow(turns: &mut Turns, reads: impl Iterator<Item = Range<u64>>) -> (Vec<Range<u64>>, Vec<Footprint>) {
        let mut requests = Vec::new();
        let is_joint = |read: &Range<u64>| {
            let is_joint = turns.follow(read.clone());
            requests.extend(std::iter::from_fn(|| turns.next_request()));
            is_joint
        };
        (reads.filter(is_joint).collect(), requests)
    }

    fn reads(start: u64, len: u64, stride: u64, span: u64) -> impl Iterator<Item = Range<u64>> {
        (start..start + span).step_by(stride as usize).map(move |offset| offset..offset + len)
    }

    #[test]
    fn the_requests_hold_the_joint_reads_in_order_and_each_lies_in_a_block_of_its_own() {
        for len in [100, 4096, 47_008] {
            let (joint, requests) = follow(&mut Turns::new(READERS), reads(7, len, 6 * len, 20 * MIB));
            assert!(joint[0].start < 3 * MIB && joint[joint.len() - 1].end > 19 * MIB);
            let blocks: Vec<_> = requests.iter().map(Footprint::bounds).map(|it| (it.start, it.end - 1)).collect();
            assert!(
                blocks
                    .iter()
                    .zip(blocks[0].0 / BLOCK..)
                    .all(|(it, block)| [it.0, it.1].map(|at| at / BLOCK) == [block; 2])
            );
            assert!((27..=29).contains(&(blocks[blocks.len() - 1].0 / BLOCK)));
            let mut asked = requests.iter().flat_map(|it| (0..it.len()).map(|byte| it.offset_of(byte)));
            assert!(joint.into_iter().flatten().take(600_000).all(|offset| asked.next() == Some(offset)));
        }
    }

    #[test]
    fn nothing_is_asked_for_reads_that_are_sequential_sparse_long_or_of_one_node() {
        for (len, stride) in [(100, 100), (100, 601), (LONG_RUN, 6 * LONG_RUN), (100, 200)] {
            assert!(follow(&mut Turns::new(READERS), reads(0, len, stride, 9 * MIB)).1.is_empty(), "{len} {stride}");
        }
        let backward = reads(0, 1000, 6000, 9 * MIB).collect::<Vec<_>>().into_iter().rev();
        assert!(follow(&mut Turns::new(READERS), backward).1.is_empty());
        assert!(follow(&mut Turns::new(READERS), reads(FILE_END, 1000, 6000, 9 * MIB)).1.is_empty());
    }

    #[test]
    fn a_rank_that_is_never_answered_asks_ever_more_rarely() {
        let mut turns = Turns::new(READERS);
        let misses = reads(0, 4096, 6 * 4096, 500 * MIB).filter(|read| {
            turns.follow(read.clone()) && {
                turns.give_up();
                true
            }
        });
        assert_eq!(misses.map(|read| read.start / MIB).collect::<Vec<_>>(), [0, 1, 5, 21, 85, 341]);
        assert_eq!(turns.patience, PATIENCE.end);
    }

    #[test]
    fn waits_use_up_the_patience_unless_the_rank_would_be_as_slow_by_itself() {
        let mut turns = Turns::new(READERS);
        follow(&mut turns, reads(0, 4096, 6 * 4096, 9 * MIB));
        (0..20).for_each(|_| turns.note_wait(Duration::from_millis(80)));
        let mut patience_at = |seconds_a_mib: f64| {
            turns.ahead.as_mut().unwrap().own_pace = seconds_a_mib / MIB as f64;
            turns.patience().as_millis()
        };
        assert_eq!([patience_at(0.01), patience_at(0.1)], [0, 160]);
    }
}
