//! The choices behind a collective call: who aggregates, in what rounds, and whether to aggregate at all.

use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::{Facts, Stripes};
use adio_core::hints::{Hints, Toggle};
use adio_core::independent::LARGE_PAGE;
use adio_core::layout::Footprint;
use adio_core::{Direction, MIB, independent};

use super::domains::Domains;

/// Enough to keep a node's link busy; every rank of the node maps the buffers of each.
const AGGREGATORS_PER_NODE: usize = 4;
/// A rank may have a message for every aggregator, so a fixed limit keeps its peers from growing with the job.
const MOST_AGGREGATORS: usize = 256;
const PAGE: u64 = 4096;
/// A chunk of this size is still in the processor's cache when it is written.
const CACHED_CHUNK: u64 = MIB / 2;

/// The aggregators of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregators {
    /// Their ranks. Neighbours in this list are on different nodes where possible.
    pub ranks: Arc<[usize]>,
    /// For each, its rank within this process's node, if it is there. A node's aggregators are its first ranks.
    pub(crate) node_ranks: Arc<[Option<usize>]>,
}

impl Aggregators {
    /// Chooses among `nodes`, each a list of ranks, as seen from the node `home`. `allowances` gives the most that
    /// each node may supply, where the user has said so.
    pub fn choose(
        nodes: &[Vec<usize>],
        home: usize,
        allowances: Option<&[usize]>,
        hints: &Hints,
        facts: &Facts,
    ) -> Self {
        let allowances = allowances.filter(|allowances| allowances.iter().any(|&allowance| allowance > 0));
        let usual = if hints.cb_nodes.is_some() { usize::MAX } else { AGGREGATORS_PER_NODE };
        let supply = |node: usize| nodes[node].len().min(allowances.map_or(usual, |allowances| allowances[node]));
        let available = (0..nodes.len()).map(supply).sum::<usize>();
        let count = match (hints.cb_nodes, allowances) {
            (Some(wanted), _) => available.min(wanted.0 as usize),
            (None, Some(_)) => available,
            (None, None) => fit_to_targets(available.min(MOST_AGGREGATORS), facts.stripes),
        };
        let by_level = (0..).flat_map(|level| (0..nodes.len()).map(move |node| (node, level)));
        let chosen = by_level.filter(|&(node, level)| level < supply(node)).take(count);
        let (ranks, node_ranks): (Vec<_>, Vec<_>) =
            chosen.map(|(node, level)| (nodes[node][level], (node == home).then_some(level))).unzip();
        Self { ranks: ranks.into(), node_ranks: node_ranks.into() }
    }

    /// The number of aggregators on this process's node.
    pub(crate) fn on_this_node(&self) -> usize {
        self.node_ranks.iter().flatten().count()
    }
}

/// A multiple or a divisor of the stripe count, so that each target hears from as few aggregators as possible.
fn fit_to_targets(available: usize, stripes: Option<Stripes>) -> usize {
    let Some(targets) = stripes.map(|stripes| stripes.count as usize) else { return available };
    let fits = |count: &usize| count.is_multiple_of(targets) || targets.is_multiple_of(*count);
    (available.div_ceil(2)..=available).rev().find(fits).unwrap_or(available)
}

/// How an aggregator's buffer space is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounds {
    /// The bytes of a round.
    pub chunk: u64,
    /// How many rounds can be under way, so that copying overlaps I/O.
    pub depth: u64,
    /// How many chunks in a row go to one aggregator, where they are dealt in turn.
    block_chunks: u64,
    /// Those blocks are made of whole stripes.
    follows_stripes: bool,
}

impl Rounds {
    /// A store across a network wants large calls, and a local file whole large pages, which it can map.
    pub fn choose(hints: &Hints, facts: &Facts) -> Self {
        const MOST_BUFFER: u64 = 256 * MIB;
        let buffer = hints
            .cb_buffer_size
            .map_or(if facts.local { 2 * LARGE_PAGE } else { 8 * MIB }, |size| size.0.min(MOST_BUFFER));
        let usual = round_down(buffer / 4, if buffer >= 4 * PAGE { PAGE } else { 64 });
        let (chunk, stripe_chunks) = match facts.stripes.map(|stripes| stripes.size) {
            Some(stripe) if stripe < usual.min(MIB) => (round_down(usual, stripe), Some(1)),
            Some(stripe) => {
                let parts =
                    (0..stripe.trailing_zeros() + 1).map(|shift| 1 << shift).find(|parts| stripe / parts <= buffer / 2);
                parts.map_or((usual, None), |parts| (stripe / parts, Some(parts)))
            }
            None if facts.local && buffer >= 2 * LARGE_PAGE => (LARGE_PAGE, None),
            None => (usual, None),
        };
        let (block_chunks, follows_stripes) = (stripe_chunks.unwrap_or(1), stripe_chunks.is_some());
        Self { chunk, depth: (buffer / chunk).clamp(2, 8), block_chunks, follows_stripes }
    }

    /// The same blocks, in chunks that suit the cache.
    fn for_a_cache(mut self) -> Self {
        while self.chunk > CACHED_CHUNK && self.chunk.is_multiple_of(2 * PAGE) {
            (self.chunk, self.block_chunks) = (self.chunk / 2, self.block_chunks * 2);
        }
        self
    }

    /// The buffer space that is really used.
    pub fn buffer_size(&self) -> u64 {
        self.chunk * self.depth
    }
}

fn round_down(value: u64, unit: u64) -> u64 {
    value / unit * unit
}

/// All that is settled about a file's collective calls before any is made.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Who aggregates.
    pub aggregators: Aggregators,
    /// In what rounds.
    pub rounds: Rounds,
    /// The number of ranks that take part.
    pub ranks: usize,
    /// Writes end in the nodes' caches.
    pub is_cached: bool,
    /// Each byte must always pass through the same aggregator, because that one's node caches it.
    pub has_owners: bool,
}

impl Plan {
    /// The rounds of a call in `direction`. Reads may go to the global file, even under a cache.
    pub(crate) fn rounds_for(&self, direction: Direction) -> Rounds {
        if self.is_cached && direction == Direction::Write { self.rounds.for_a_cache() } else { self.rounds }
    }

    /// The domains for a call whose accesses together lie in `bounds`.
    pub fn domains(&self, direction: Direction, bounds: &Range<u64>) -> Domains {
        let Rounds { chunk, block_chunks, follows_stripes, .. } = self.rounds_for(direction);
        let aggregators = self.aggregators.ranks.len();
        // The choice may not depend on this rank's node, so few aggregators stand for "probably on one node".
        if self.has_owners || follows_stripes || aggregators <= AGGREGATORS_PER_NODE {
            Domains::dealt(chunk, block_chunks, aggregators)
        } else {
            Domains::split(chunk, bounds, aggregators)
        }
    }

    /// Whether this rank asks for two-phase I/O. One such rank is enough.
    pub fn wants_aggregation(&self, direction: Direction, file: &Footprint, hints: &Hints, facts: &Facts) -> bool {
        let toggle = if direction == Direction::Read { hints.romio_cb_read } else { hints.romio_cb_write };
        if file.is_empty() || toggle == Toggle::Disable || !hints.collective_buffering {
            return false;
        }
        if toggle == Toggle::Enable || hints.romio_no_indep_rw || self.has_owners {
            return true;
        }
        self.ranks > 1 && self.aggregation_pays(direction, file, facts)
    }

    fn aggregation_pays(&self, direction: Direction, file: &Footprint, facts: &Facts) -> bool {
        const CHEAP_RUN: u64 = 32 << 10;
        let typical_run = file.len() / file.run_count().max(1);
        if !facts.local {
            return typical_run < self.rounds_for(direction).chunk;
        }
        let bounds = file.bounds();
        let others_may_fill_holes = (bounds.end - bounds.start) / file.len() <= 4 * self.ranks as u64;
        // Alone, a reader sieves its runs out of one call; a writer needs a call for each.
        let cheap_runs = if direction == Direction::Read { 32 } else { 2 };
        file.run_count() > cheap_runs
            && typical_run < CHEAP_RUN
            && others_may_fill_holes
            && !independent::would_map(facts, file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use adio_core::hints::{Count, Scope, Size};
    use adio_core::layout::Layout;

    fn striped(size: u64, count: u32) -> Facts {
        Facts { stripes: Some(Stripes { size, count }), ..Facts::default() }
    }

    fn nodes(count: usize, ranks_each: usize) -> Vec<Vec<usize>> {
        (0..count).map(|node| (node * ranks_each..(node + 1) * ranks_each).collect()).collect()
    }

    #[test]
    fn aggregators_spread_over_nodes_and_fit_the_targets() {
        let choose = |facts: &Facts| Aggregators::choose(&nodes(3, 8), 1, None, &Hints::default(), facts);
        assert_eq!(*choose(&Facts::default()).ranks, [0, 8, 16, 1, 9, 17, 2, 10, 18, 3, 11, 19]);
        assert_eq!([5, 16, 24, 13].map(|targets| choose(&striped(MIB, targets)).ranks.len()), [10, 8, 12, 12]);
        assert_eq!(choose(&striped(MIB, 16)).on_this_node(), 3);
        assert_eq!(
            Aggregators::choose(&nodes(2000, 50), 0, None, &Hints::default(), &Facts::default()).ranks.len(),
            256
        );
    }

    #[test]
    fn hints_choose_the_aggregators() {
        let mut hints = Hints::default();
        hints.cb_nodes = Some(Count(999));
        let ranks = |allowances| Aggregators::choose(&nodes(2, 3), 0, allowances, &hints, &Facts::default()).ranks;
        assert_eq!(*ranks(None), [0, 3, 1, 4, 2, 5]);
        assert_eq!(*ranks(Some(&[0, 2])), [3, 4]);
        assert_eq!(ranks(Some(&[0, 0])).len(), 6, "a list that matches no host is ignored");
    }

    #[test]
    fn hints_overrule_the_choice_of_aggregation() {
        let facts = Facts::default();
        let wants = |run: u64, settings: &[(&str, &str)]| {
            let mut hints = Hints::default();
            settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
            let aggregators = Aggregators::choose(&nodes(2, 1), 0, None, &hints, &facts);
            let plan = Plan {
                aggregators,
                rounds: Rounds::choose(&hints, &facts),
                ranks: 2,
                is_cached: false,
                has_owners: false,
            };
            let file = Footprint::new(&Layout::run(0, run).unwrap().repeated(9, 2 * run as i64).unwrap()).unwrap();
            [Direction::Read, Direction::Write]
                .map(|direction| plan.wants_aggregation(direction, &file, &hints, &facts))
        };
        let (short, long) = (64, 64 * MIB);
        assert_eq!([wants(short, &[]), wants(long, &[])], [[true; 2], [false; 2]]);
        assert_eq!(wants(short, &[("collective_buffering", "false")]), [false; 2]);
        assert_eq!(wants(short, &[("romio_cb_read", "disable")]), [false, true]);
        assert_eq!(wants(short, &[("romio_cb_write", "disable")]), [true, false]);
        assert_eq!(wants(long, &[("romio_cb_write", "enable")]), [false, true]);
        assert_eq!(wants(long, &[("romio_no_indep_rw", "true")]), [true; 2]);
    }

    #[test]
    fn a_cache_is_written_in_smaller_chunks_by_the_same_owners() {
        for facts in [Facts::default(), striped(3 * MIB, 4), striped(64 * MIB, 4)] {
            let aggregators = Aggregators::choose(&nodes(3, 1), 0, None, &Hints::default(), &facts);
            let rounds = Rounds::choose(&Hints::default(), &facts);
            let plan = Plan { aggregators, rounds, ranks: 3, is_cached: true, has_owners: true };
            assert!(plan.rounds_for(Direction::Write).chunk <= CACHED_CHUNK && rounds.chunk > CACHED_CHUNK);
            for byte in (0..300 * MIB).step_by(300_001) {
                let file = Footprint::new(&Layout::run(byte as i64, 1).unwrap()).unwrap();
                let owner = |direction| plan.domains(direction, &file.bounds()).pieces(&file)[0].aggregator;
                assert_eq!(owner(Direction::Read), owner(Direction::Write), "byte {byte}");
            }
        }
    }

    #[test]
    fn domains_end_on_stripe_boundaries() {
        for stripe in [65536, 3 * 65536, MIB, 4 * MIB, 24 * MIB, 1024 * MIB] {
            for buffer in [None, Some(Size(100_000)), Some(Size(16 * MIB))] {
                let mut hints = Hints::default();
                hints.cb_buffer_size = buffer;
                let rounds = Rounds::choose(&hints, &striped(stripe, 4));
                assert_eq!(rounds.chunk * rounds.block_chunks % stripe, 0, "{stripe} {buffer:?}");
                assert!(rounds.buffer_size() <= buffer.map_or(8 * MIB, |size| size.0), "{stripe} {buffer:?}");
            }
        }
    }
}
