//! One collective read or write, from the first agreement to the last.

use std::ops::Range;
use std::sync::Arc;

use super::aggregator::Aggregator;
use super::arena::{Arena, Capacity, ChunkBuffer};
use super::coverage::Coverage;
use super::local_pieces::LocalPieces;
use super::network::{Message, Tag, decode_round};
use super::node::NodeMemory;
use super::sender::Sender;
use super::{Domains, Group, Network, Plan, Rounds};
use crate::access::Access;
use crate::driver::Handle;
use crate::layout::Footprint;
use crate::stats::{Phase, Span};
use crate::sync::Step;
use crate::{Direction, Error, ErrorKind, Result, catch_panic, log};

/// The file's side of a collective call. All but `store` is the same on every rank.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Who aggregates, and how.
    pub plan: &'a Plan,
    /// Whether this rank's route is two-phase I/O.
    pub wants_aggregation: bool,
    /// Where this rank, as an aggregator, reads and writes.
    pub store: &'a Arc<dyn Handle>,
    /// The file is at least this long, though `store` may not know: the end is in another node's cache.
    pub least_size: u64,
}

/// How a collective call went.
#[derive(Debug)]
pub struct Outcome {
    /// This rank's count of bytes, or any rank's failure.
    pub moved: Result<u64>,
    /// If aggregators did the I/O, failed or not: the bounds of all ranks' accesses.
    pub aggregated: Option<Range<u64>>,
}

/// What the ranks have agreed on, as one rank's parts of the exchange see it.
pub(super) struct Exchange<'a> {
    pub(super) job: Job<'a>,
    pub(super) direction: Direction,
    pub(super) rounds: Rounds,
    pub(super) domains: Domains,
    pub(super) memory: NodeMemory,
    pub(super) node_rank: usize,
    /// `None` on a node without aggregators.
    pub(super) arena: Option<Arc<Arena>>,
    /// Every run starts and ends on a multiple of `1 << grain_shift` bytes.
    pub(super) grain_shift: u32,
}

/// All ranks' accesses together.
struct Union {
    bounds: Range<u64>,
    grain_shift: u32,
}

impl Group<'_> {
    /// Makes a collective call. Where aggregation would not pay, each rank moves its own bytes with `alone`.
    /// A rank whose `access` is an error still takes part, and the call fails everywhere before any I/O.
    pub fn transfer(
        &mut self,
        job: Job<'_>,
        access: Result<Access>,
        alone: impl FnOnce(&Access) -> Result<u64>,
    ) -> Outcome {
        let _exchanging = job.store.stats().span(Phase::Exchange);
        match self.negotiate(job, access) {
            Err(error) => Outcome { moved: Err(error), aggregated: None },
            Ok((access, None)) => Outcome { moved: self.unite(catch_panic(|| alone(&access))), aggregated: None },
            Ok((access, Some(Union { bounds, grain_shift }))) => {
                let rounds = job.plan.rounds_for(access.direction);
                let exchange = Exchange {
                    job,
                    direction: access.direction,
                    rounds,
                    domains: job.plan.domains(access.direction, &bounds),
                    memory: self.node.memory.clone(),
                    node_rank: self.node.rank(),
                    arena: self.node.arena.clone(),
                    grain_shift: grain_shift.min(rounds.chunk.trailing_zeros()),
                };
                Outcome { moved: self.run(&exchange, &access), aggregated: Some(bounds) }
            }
        }
    }

    /// Decides whether to aggregate and, if so, what.
    fn negotiate(&mut self, job: Job<'_>, access: Result<Access>) -> Result<(Access, Option<Union>)> {
        let nothing = Footprint::default();
        let (direction, file) =
            access.as_ref().map_or((Direction::Read, &nothing), |access| (access.direction, &access.file));
        let Rounds { depth, chunk, .. } = job.plan.rounds_for(direction);
        let need = Capacity { slots: job.plan.aggregators.on_this_node() * depth as usize, bytes: chunk as usize };
        let if_any = |word: u64| if file.is_empty() { 0 } else { word };
        // A minimum is the inverted maximum of inverted words.
        let mine = [
            if_any(!file.bounds().start),
            if_any(file.bounds().end),
            if_any(!u64::from(file.grain_shift())),
            if_any((!file.is_ordered()).into()),
            job.wants_aggregation.into(),
            (!self.node.has_room(need)).into(),
            (direction == Direction::Read).into(),
            (direction == Direction::Write).into(),
        ];
        self.node.rewind();
        let [start, end, grain, unordered, wanted, lacks_room, reads, writes] =
            self.agree(access.as_ref().map(drop).map_err(Error::clone), mine)?;
        if reads != 0 && writes != 0 {
            return Err(Error::new(ErrorKind::NotSame, "some ranks read while others write in one collective call"));
        }
        let aggregates = wanted != 0 && unordered == 0 && (lacks_room == 0 || self.make_room(need));
        Ok((access?, aggregates.then_some(Union { bounds: !start..end, grain_shift: !grain as u32 })))
    }

    fn make_room(&mut self, need: Capacity) -> bool {
        let made = if self.node.has_room(need) { Ok(()) } else { self.node.make_room(need, self.waiter) };
        let Err(error) = self.unite(made) else { return true };
        log::note(format_args!("no two-phase I/O for this call: {error}"));
        self.node.arena = None;
        false
    }

    fn run(&mut self, exchange: &Exchange<'_>, access: &Access) -> Result<u64> {
        let aggregators = &exchange.job.plan.aggregators;
        let pieces = exchange.domains.pieces(&access.file);
        let (near, far) = pieces.into_iter().partition(|piece| aggregators.node_ranks[piece.aggregator].is_some());
        let mut local_pieces = LocalPieces::new(exchange, access, near);
        let mut sender = self.network.map(|network| Sender::new(exchange, network, access, far));
        let first_rounds = sender.as_ref().map(Sender::first_rounds).unwrap_or_default();
        let remote_pieces = self.network.map(|network| self.introduce(network, first_rounds)).unwrap_or_default();
        let place = aggregators.node_ranks.iter().position(|&node_rank| node_rank == Some(exchange.node_rank));
        let mut aggregator = place.map(|place| Aggregator::new(exchange, place, self.network, remote_pieces));

        self.waiter.until(exchange.memory.events(), || {
            // Others wait for this rank's pieces, so they go before its own I/O.
            let advanced = sender.as_mut().is_some_and(Sender::advance)
                | local_pieces.advance()
                | aggregator.as_mut().is_some_and(Aggregator::advance);
            let done = local_pieces.is_done()
                && sender.iter().all(Sender::is_done)
                && aggregator.iter().all(Aggregator::is_done);
            match (done, advanced) {
                (true, _) => Step::Done(()),
                (false, true) => Step::Advanced,
                (false, false) => Step::Stalled,
            }
        });

        let (outcome, file_end) = aggregator.map_or((Ok(()), u64::MAX), Aggregator::finish);
        let [inverted_end] = self.agree(outcome, [!file_end])?;
        Ok(if inverted_end == 0 { access.file.len() } else { access.file.bytes_below(!inverted_end) })
    }

    /// Tells each aggregator of another node that this rank has pieces for it, and returns the ranks that said so
    /// here, each with its first round. Ranks with nothing to say to each other exchange nothing.
    fn introduce(&self, network: &dyn Network, first_rounds: Vec<(usize, u64)>) -> Vec<(usize, u64)> {
        let hello =
            |(rank, round): (usize, u64)| Message::send(network, rank, Tag::Hello, round.to_le_bytes().to_vec());
        let mut hellos: Vec<_> = first_rounds.into_iter().map(hello).collect();
        let mut all_announced = None;
        let mut remote_pieces = Vec::new();
        self.waiter.until(self.node.memory.events(), || {
            if let Some((rank, hello)) = network.try_receive(None, Tag::Hello) {
                remote_pieces.push((rank, decode_round(&hello)));
                return Step::Advanced;
            }
            hellos.retain_mut(|hello| hello.arrived().is_none());
            if !hellos.is_empty() {
                return Step::Stalled;
            }
            all_announced.get_or_insert_with(|| network.start_barrier()).test().map(drop).into()
        });
        remote_pieces
    }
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

impl Exchange<'_> {
    pub(super) fn depth(&self) -> u64 {
        self.rounds.depth
    }

    pub(super) fn time_copying(&self) -> Span {
        self.job.store.stats().span(Phase::Copy)
    }

    /// For the node's aggregators, and those who have pieces for them.
    pub(super) fn arena(&self) -> &Arc<Arena> {
        self.arena.as_ref().expect("a node with aggregators has an arena")
    }

    /// The node rank of an aggregator of this node.
    pub(super) fn node_rank_of(&self, aggregator: usize) -> usize {
        self.job.plan.aggregators.node_ranks[aggregator].expect("the aggregator is on this node")
    }

    /// A round of an aggregator of this node.
    pub(super) fn chunk(&self, round: u64, aggregator: usize) -> Chunk {
        let slot = self.node_rank_of(aggregator) * self.depth() as usize + (round % self.depth()) as usize;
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
