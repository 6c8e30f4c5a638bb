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
    /// Twice the seconds that all reads in step would have taken the rank by itself, less its waits for other nodes.
    credit: f64,
}

struct Ahead {
    /// The reads to come, if they go on like this, and how many of their bytes have been asked for.
    runs: Footprint,
    asked: u64,
    /// The seconds from one read to the next, while the rank read by itself.
    own_pace: f64,
}

impl Turns {
    pub(super) fn new(readers: Readers) -> Self {
        let (began, proof, patience) = (Instant::now(), PROOF.start, PATIENCE.start);
        Self { readers, last: 0..0, start: 0, stride: 0, began, ahead: None, proof, patience, credit: 0.0 }
    }

    /// Notes a read. True if it is the next of those that [`next_request`](Self::next_request) asks for.
    pub(super) fn follow(&mut self, read: Range<u64>) -> bool {
        let last = std::mem::replace(&mut self.last, read.clone());
        let (len, stride) = (read.end - read.start, read.start.wrapping_sub(last.start));
        if (len, stride) != (last.end - last.start, self.stride) || !self.readers.may_take_turns(len, stride) {
            self.stride = stride;
            self.start_afresh();
        } else if let Some(ahead) = &self.ahead {
            self.credit += 2.0 * ahead.own_pace;
        } else if read.start - self.start >= self.proof.max(FEWEST_READS * stride) {
            let count = FILE_END.saturating_sub(read.start) / stride;
            let runs = Layout::run(read.start as i64, len).and_then(|run| run.repeated(count, stride as i64));
            let by_itself = self.began.elapsed().as_secs_f64();
            self.credit += 2.0 * by_itself;
            let ahead =
                |runs| Ahead { runs, asked: 0, own_pace: by_itself / ((read.start - self.start) / stride) as f64 };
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

    /// How long the next reply is worth waiting for. A debt shortens it, or a server that seldom looks could hold the
    /// rank back for good.
    pub(super) fn patience(&self) -> Duration {
        self.patience.saturating_sub(Duration::from_secs_f64(self.credit.min(0.0).abs()))
    }

    /// Notes how long a read has waited for a reply, even in vain.
    pub(super) fn note_wait(&mut self, waited: Duration) {
        self.credit -= waited.as_secs_f64();
        self.patience = (2 * waited).clamp(self.patience, PATIENCE.end);
    }

    /// A node has not supplied its bytes. The next attempt comes later, so that misses cost ever less.
    pub(super) fn give_up(&mut self) {
        self.start_afresh();
        self.proof = PROOF.end.min(4 * self.proof);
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
    }

    #[test]
    fn waits_use_up_the_patience_of_later_streams_too_until_joint_reads_have_made_up_for_them() {
        let mut turns = Turns::new(READERS);
        let mut stream = reads(99 * MIB, 4096, 6 * 4096, 99 * MIB);
        follow(&mut turns, reads(0, 4096, 6 * 4096, MIB));
        turns.note_wait(Duration::from_secs(1000));
        follow(&mut turns, stream.by_ref().take(20));
        turns.ahead.as_mut().unwrap().own_pace = 1.0;
        let patiences = [400, 101].map(|count| {
            follow(&mut turns, stream.by_ref().take(count));
            turns.patience()
        });
        assert_eq!(patiences, [Duration::ZERO, PATIENCE.end]);
    }
}
