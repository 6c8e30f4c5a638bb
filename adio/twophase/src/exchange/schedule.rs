//! Which chunk is served when, and in which of the node's buffers.

use std::sync::Arc;

use adio_core::Direction;
use adio_core::layout::Footprint;
use adio_core::stats::{Phase, Recorder, Span};

use super::negotiation::{Aggregation, CollectiveCall};
use crate::fault;
use crate::node::{Arena, ChunkBuffer, Coverage, Node, NodeMemory};
use crate::plans::{Aggregators, Domains, Rounds};

/// The round after the last.
pub(super) const NEVER: u64 = u64::MAX;

/// What the ranks have agreed on, as one rank's parts of the shuffle see it.
pub(super) struct Schedule {
    pub(super) direction: Direction,
    pub(super) aggregators: Aggregators,
    pub(super) rounds: Rounds,
    pub(super) domains: Domains,
    pub(super) memory: NodeMemory,
    pub(super) node_rank: usize,
    pub(super) least_size: u64,
    /// `None` on a node without aggregators.
    arena: Option<Arc<Arena>>,
    grain_shift: u32,
    stats: Recorder,
}

/// The buffer of one aggregator's round, and the chunk that it stands for.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) round: u64,
    pub(super) origin: u64,
    slot: usize,
    grain_shift: u32,
}

impl Chunk {
    pub(super) fn slot(self, arena: &Arena) -> ChunkBuffer<'_> {
        arena.slot(self.slot)
    }

    pub(super) fn coverage(self, arena: &Arena) -> Coverage<'_> {
        Coverage { words: self.slot(arena).coverage, shift: self.grain_shift, origin: self.origin }
    }
}

impl Schedule {
    pub(super) fn new(call: &CollectiveCall, aggregation: &Aggregation, node: &Node) -> Self {
        let (plan, direction) = (&call.plan, aggregation.direction);
        let rounds = plan.rounds_for(direction);
        Self {
            direction,
            aggregators: plan.aggregators.clone(),
            rounds,
            domains: plan.domains(direction, &aggregation.bounds),
            memory: node.memory.clone(),
            node_rank: node.rank(),
            least_size: call.least_size,
            arena: node.arena.clone(),
            grain_shift: aggregation.grain_shift.min(rounds.chunk.trailing_zeros()),
            stats: call.stats.clone(),
        }
    }

    pub(super) fn time_copying(&self) -> Span {
        fault::point();
        self.stats.span(Phase::Copy)
    }

    /// For the node's aggregators, and those who have pieces for them.
    pub(super) fn arena(&self) -> &Arc<Arena> {
        fault::point();
        self.arena.as_ref().expect("a node with aggregators has an arena")
    }

    /// The node rank of an aggregator of this node.
    pub(super) fn node_rank_of(&self, aggregator: usize) -> usize {
        self.aggregators.node_ranks[aggregator].expect("the aggregator is on this node")
    }

    /// A round of an aggregator of this node.
    pub(super) fn chunk(&self, round: u64, aggregator: usize) -> Chunk {
        let depth = self.rounds.depth;
        let slot = self.node_rank_of(aggregator) * depth as usize + (round % depth) as usize;
        Chunk { round, origin: self.domains.origin(round, aggregator), slot, grain_shift: self.grain_shift }
    }

    /// Notes that `piece` is to be read into `chunk`, or has been written there.
    pub(super) fn claim(&self, chunk: Chunk, piece: &Footprint) {
        if self.direction == Direction::Write {
            chunk.coverage(self.arena()).mark(piece);
        }
        chunk.slot(self.arena()).state.claim(chunk.round, piece.bounds());
    }
}
