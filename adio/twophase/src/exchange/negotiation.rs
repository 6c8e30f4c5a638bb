//! What the ranks settle before any byte moves: whether to aggregate, over what range, and in which buffers.

use std::ops::Range;
use std::sync::Arc;

use adio_core::route::REMOTE_CALL;
use adio_core::stats::Recorder;
use adio_core::sync::SegmentKey;
use adio_core::{Direction, Error, ErrorKind, Result, wire};

use super::contribution::Contribution;
use crate::fault;
use crate::node::{Arena, Capacity, Node};
use crate::plans::{Plan, Rounds};

/// How many of other nodes' chunks a node pools at a time.
pub(super) const POOL_SLOTS: usize = 4;
/// Up to this many nodes, an aggregator hears from each sooner than all ranks have passed a barrier.
const MOST_NODES_UNINTRODUCED: usize = 32;

/// Whether a rank asks for two-phase I/O. The keenest rank decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference {
    /// It would move its own bytes.
    Independent,
    /// Unless all ranks' runs lie so far apart that none would share a call.
    IfDense,
    /// In any case.
    TwoPhase,
}

/// One rank's part in a collective call.
pub struct CollectiveCall {
    /// Who aggregates, and how. The same on every rank.
    pub plan: Plan,
    /// A rank whose access is an error still takes part, and the call fails everywhere before any I/O.
    pub access: Result<Contribution>,
    /// Whether this rank asks for two-phase I/O.
    pub preference: Preference,
    /// This rank has published writes that other nodes have not been told of.
    pub has_news: bool,
    /// An aggregator's writes show on other nodes only after an [`ExchangeAction::Publish`](super::ExchangeAction).
    pub publishes: bool,
    /// The file is at least this long, though the store may not know: the end is in another node's cache.
    pub least_size: u64,
    /// `None` if the call stays within the node, and sends no message.
    pub network: Option<CommRank>,
    /// Where copying is timed.
    pub stats: Recorder,
}

/// A process's place in a communicator.
#[derive(Clone, Copy, Debug)]
pub struct CommRank {
    /// Its rank.
    pub rank: usize,
    /// The number of ranks.
    pub size: usize,
}

/// The words of which the ranks take the maximum. A minimum is the inverted maximum of inverted words.
pub(super) type Proposal = [u64; PROPOSAL_WORDS];
pub(super) const PROPOSAL_WORDS: usize = 11;

/// All ranks' accesses together, where they are to be aggregated.
#[derive(Clone)]
pub(super) struct Aggregation {
    pub(super) direction: Direction,
    pub(super) bounds: Range<u64>,
    /// Every run starts and ends on a multiple of `1 << grain_shift` bytes.
    pub(super) grain_shift: u32,
    /// Some node needs more buffers than it has.
    pub(super) lacks_room: bool,
}

impl CollectiveCall {
    /// For an agreement by messages.
    pub(super) fn rank(&self) -> Option<usize> {
        self.network.map(|network| network.rank)
    }

    /// The proposal of a rank that has failed. Its news still counts.
    pub(super) fn abstain(&self) -> Proposal {
        let mut words = Proposal::default();
        words[PROPOSAL_WORDS - 1] = self.has_news.into();
        words
    }

    pub(super) fn propose(&self, node: &Node) -> Result<Proposal> {
        fault::point();
        let access = self.access.as_ref().map_err(Error::clone)?;
        let (direction, file) = (access.direction(), access.file());
        let if_any = |word: u64| if file.is_empty() { 0 } else { word };
        Ok([
            if_any(!file.bounds().start),
            if_any(file.bounds().end),
            if_any(!u64::from(file.grain_shift())),
            if_any((!file.is_ordered()).into()),
            if_any(self.preference as u64),
            file.len(),
            file.run_count(),
            (!node.has_room(self.buffers(direction, node))).into(),
            (direction == Direction::Read).into(),
            (direction == Direction::Write).into(),
            self.has_news.into(),
        ])
    }

    /// What this node's aggregators and its pool need.
    pub(super) fn buffers(&self, direction: Direction, node: &Node) -> Capacity {
        let Rounds { depth, chunk, .. } = self.plan.rounds_for(direction);
        let pool = if self.pools(node) { POOL_SLOTS } else { 0 };
        Capacity { slots: self.plan.aggregators.on_this_node() * depth as usize + pool, bytes: chunk as usize }
    }

    /// The turn of the only chunk of a small call between few nodes. Each node's last rank sends that chunk's aggregator
    /// one piece, be it empty, so the call needs no census and no introductions. The same on all ranks.
    pub(super) fn sole_turn(&self, Aggregation { direction, bounds, .. }: &Aggregation) -> Option<u64> {
        let has_few_nodes = (1..MOST_NODES_UNINTRODUCED).contains(&self.plan.aggregators.last_ranks.len());
        has_few_nodes.then(|| self.plan.domains(*direction, bounds).sole_turn(bounds))?
    }

    pub(super) fn pools(&self, node: &Node) -> bool {
        self.network.is_some() && node.size() > 1
    }
}

pub(super) fn most_bytes([_, _, _, _, _, most_bytes, ..]: Proposal) -> u64 {
    most_bytes
}

/// The same on all of the `ranks`.
pub(super) fn decide(maxima: Proposal, ranks: usize) -> Result<Option<Aggregation>> {
    let [start, end, grain, unordered, preference, most_bytes, most_runs, lacks_room, reads, writes, _] = maxima;
    if reads != 0 && writes != 0 {
        return Err(Error::new(ErrorKind::NotSame, "some ranks read while others write in one collective call"));
    }
    let reach = most_bytes.saturating_add(most_runs.saturating_mul(REMOTE_CALL)).saturating_mul(ranks as u64);
    let is_dense = end.saturating_sub(!start) <= reach;
    let is_wanted = preference == Preference::TwoPhase as u64 || (preference == Preference::IfDense as u64 && is_dense);
    Ok((is_wanted && unordered == 0).then_some(Aggregation {
        direction: if reads != 0 { Direction::Read } else { Direction::Write },
        bounds: !start..end,
        grain_shift: !grain as u32,
        lacks_room: lacks_room != 0,
    }))
}

/// A node's new buffers, which its first rank creates and the others attach. The ranks must agree on the outcome
/// next, and all drop their arena if any failed.
pub(super) struct NewArena {
    need: Capacity,
    created: Option<Result<Arena>>,
}

impl NewArena {
    pub(super) fn start(node: &mut Node, need: Capacity) -> Self {
        node.arena = None;
        let created = (node.rank() == 0).then(|| Arena::create(need, node.size()));
        node.start_gather(&wire::encode(&created.iter().flatten().map(Arena::key).next()));
        Self { need, created }
    }

    pub(super) fn poll(&mut self, node: &mut Node) -> Option<Result<()>> {
        let mut key: Option<SegmentKey> = None;
        node.test_gather(|_, bytes| key = key.or(wire::decode(bytes).flatten()))?;
        let lacking = || Error::new(ErrorKind::NoMemory, "the node's first rank has no memory to share");
        let arena = self.created.take().unwrap_or_else(|| Arena::attach(self.need, key.ok_or_else(lacking)?));
        Some(arena.map(|arena| node.arena = Some(Arc::new(arena))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ordered_accesses_of_one_direction_are_aggregated() {
        let decided = |unordered, reads| decide([!0, 9, !0, unordered, 1, 9, 1, 0, reads, 1, 0], 1);
        let aggregates = |unordered, reads| decided(unordered, reads).map(|it| it.is_some());
        assert_eq!([aggregates(0, 0).unwrap(), aggregates(1, 0).unwrap()], [true, false]);
        assert_eq!(aggregates(0, 1).unwrap_err().kind(), ErrorKind::NotSame);
    }

    #[test]
    fn runs_that_lie_far_apart_are_aggregated_only_on_demand() {
        let aggregates = |preference: Preference, end| {
            decide([!0, end, !0, 0, preference as u64, 80, 10, 0, 0, 1, 0], 4).unwrap().is_some()
        };
        let (near, far) = (40 * REMOTE_CALL, 41 * REMOTE_CALL);
        assert_eq!([near, far].map(|end| aggregates(Preference::IfDense, end)), [true, false]);
        assert!(aggregates(Preference::TwoPhase, far) && !aggregates(Preference::Independent, near));
    }
}
