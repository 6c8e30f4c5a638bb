//! Which chunk is served when, and in which of the node's buffers.

use std::sync::Arc;

use adio_core::Direction;
use adio_core::layout::Footprint;
use adio_core::memory::Region;
use adio_core::stats::{Phase, Recorder, Span};

pub(super) use super::negotiation::POOL_SLOTS;
use super::negotiation::{Aggregation, CollectiveCall};
use crate::fault;
use crate::node::{Arena, ChunkBuffer, Coverage, Extents, Node, NodeMemory};
use crate::plans::{Aggregators, Domains, Piece, Rounds};

/// The round after the last.
pub(super) const NEVER: u64 = u64::MAX;
/// They take the pooled chunks in turn, so each keeps to its own slots.
const RELAYS: usize = 2;
const _: () = assert!(POOL_SLOTS.is_multiple_of(RELAYS));

/// What the ranks have agreed on, as one rank's parts of the shuffle see it.
pub(super) struct Schedule {
    pub(super) direction: Direction,
    pub(super) aggregators: Aggregators,
    pub(super) rounds: Rounds,
    pub(super) domains: Domains,
    pub(super) memory: NodeMemory,
    pub(super) node_rank: usize,
    pub(super) least_size: u64,
    /// The turns of the other nodes' chunks that several of this node's ranks touch, or may.
    pub(super) pooled: Vec<u64>,
    /// See [`CollectiveCall::sole_turn`].
    pub(super) sole_turn: Option<u64>,
    /// `None` on a node that neither aggregates nor pools.
    arena: Option<Arc<Arena>>,
    first_pool_slot: usize,
    last_node_rank: usize,
    grain_shift: u32,
    stats: Recorder,
}

/// The buffer of one aggregator's round, and the chunk that it stands for.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub(super) round: u64,
    pub(super) origin: u64,
    slot: usize,
    is_pooled: bool,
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
    pub(super) fn new(call: &CollectiveCall, aggregation: &Aggregation, node: &Node, pooled: Vec<u64>) -> Self {
        let (plan, direction) = (&call.plan, aggregation.direction);
        let rounds = plan.rounds_for(direction);
        let mut schedule = Self {
            direction,
            aggregators: plan.aggregators.clone(),
            rounds,
            domains: plan.domains(direction, &aggregation.bounds),
            memory: node.memory.clone(),
            node_rank: node.rank(),
            least_size: call.least_size,
            pooled,
            sole_turn: call.sole_turn(aggregation),
            arena: node.arena.clone(),
            first_pool_slot: plan.aggregators.on_this_node() * rounds.depth as usize,
            last_node_rank: node.size() - 1,
            grain_shift: aggregation.grain_shift.min(rounds.chunk.trailing_zeros()),
            stats: call.stats.clone(),
        };
        schedule.pooled.extend(schedule.far_sole_turn().filter(|_| call.pools(node)));
        schedule
    }

    pub(super) fn time_copying(&self) -> Span {
        fault::point();
        self.stats.span(Phase::Copy)
    }

    /// The buffer of `chunk`, for a copy of `len` bytes.
    pub(super) fn window(&self, chunk: Chunk, len: u64) -> Region<'_> {
        if self.direction == Direction::Write {
            self.arena().prepare(chunk.slot, len);
        }
        chunk.slot(self.arena()).bytes
    }

    /// This rank's place among the aggregators.
    pub(super) fn own_place(&self) -> Option<usize> {
        self.aggregators.node_ranks.iter().position(|&node_rank| node_rank == Some(self.node_rank))
    }

    /// The [`sole_turn`](Self::sole_turn), if it is another node's.
    pub(super) fn far_sole_turn(&self) -> Option<u64> {
        self.sole_turn.filter(|&turn| self.aggregators.node_ranks[self.domains.of_turn(turn).1].is_none())
    }

    pub(super) fn is_alone_on_node(&self) -> bool {
        self.last_node_rank == 0
    }

    /// For the node's aggregators and relays, and those who have pieces for them.
    pub(super) fn arena(&self) -> &Arc<Arena> {
        fault::point();
        self.arena.as_ref().expect("a node with shared buffers has an arena")
    }

    /// The node rank of an aggregator of this node.
    pub(super) fn node_rank_of(&self, aggregator: usize) -> usize {
        self.aggregators.node_ranks[aggregator].expect("the aggregator is on this node")
    }

    /// A round of an aggregator of this node.
    pub(super) fn chunk(&self, round: u64, aggregator: usize) -> Chunk {
        let depth = self.rounds.depth;
        let slot = self.node_rank_of(aggregator) * depth as usize + (round % depth) as usize;
        let origin = self.domains.origin(round, aggregator);
        Chunk { round, origin, slot, is_pooled: false, grain_shift: self.grain_shift }
    }

    pub(super) fn place_in_pool(&self, piece: &Piece) -> Option<usize> {
        self.pooled.binary_search(&self.domains.turn(piece)).ok()
    }

    /// The node rank that relays a pooled chunk. The first ranks have enough to do as aggregators, and a
    /// [`sole_turn`](Self::sole_turn) is expected of the last.
    pub(super) fn relay_of(&self, place: usize) -> usize {
        self.last_node_rank - place % RELAYS
    }

    pub(super) fn pooled_chunk(&self, place: usize) -> Chunk {
        let (round, aggregator) = self.domains.of_turn(self.pooled[place]);
        let (origin, slot) = (self.domains.origin(round, aggregator), self.first_pool_slot + place % POOL_SLOTS);
        Chunk { round, origin, slot, is_pooled: true, grain_shift: self.grain_shift }
    }

    /// Notes that `piece` is to be read into `chunk`, or has been written there.
    pub(super) fn claim(&self, chunk: Chunk, piece: &Footprint) {
        if self.direction == Direction::Write || chunk.is_pooled {
            chunk.coverage(self.arena()).mark(piece);
        }
        chunk.slot(self.arena()).state.claim(chunk.round, piece.bounds());
    }

    /// The same for a piece that another node has pooled.
    pub(super) fn claim_pooled(&self, chunk: Chunk, piece: &Extents) {
        if self.direction == Direction::Write {
            chunk.coverage(self.arena()).merge(piece);
        }
        chunk.slot(self.arena()).state.claim(chunk.round, piece.bounds());
    }
}
