//! The choices behind a collective call: who aggregates, in what rounds, and whether to aggregate at all.

use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::{Capabilities, Facts, Stripes};
use adio_core::hints::Hints;
use adio_core::route::{LARGE_PAGE, Placement};
use adio_core::{Direction, MIB};

use super::domains::Domains;

/// Every rank of a node maps the buffers of each.
const AGGREGATORS_ON_ONE_NODE: usize = 4;
/// Between nodes, the pool and the messages need room too. Each has several calls in flight.
const AGGREGATORS_PER_NODE: usize = 2;
const PAGE: u64 = 4096;
/// A chunk of this size is still in the processor's cache when it is written.
const CACHED_CHUNK: u64 = MIB / 2;

/// The aggregators of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Aggregators {
    /// Their ranks, node by node, so that the domains of a node's aggregators adjoin.
    pub ranks: Arc<[usize]>,
    /// For each, its rank within this process's node, if it is there. A node's aggregators are its first ranks.
    pub(crate) node_ranks: Arc<[Option<usize>]>,
    /// The last rank of each other node that takes part.
    pub(crate) last_ranks: Arc<[usize]>,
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
        let usual = match (hints.cb_nodes, nodes.len()) {
            (Some(_), _) => usize::MAX,
            (None, 1) => AGGREGATORS_ON_ONE_NODE,
            (None, _) => AGGREGATORS_PER_NODE,
        };
        let supply = |node: usize| nodes[node].len().min(allowances.map_or(usual, |allowances| allowances[node]));
        let available = (0..nodes.len()).map(supply).sum::<usize>();
        let count = match (hints.cb_nodes, allowances) {
            (Some(wanted), _) => available.min(wanted.0 as usize),
            (None, Some(_)) => available,
            (None, None) => fit_to_targets(available, facts.stripes),
        };
        let by_level = (0..).flat_map(|level| (0..nodes.len()).map(move |node| (node, level)));
        let mut chosen: Vec<_> = by_level.filter(|&(node, level)| level < supply(node)).take(count).collect();
        chosen.sort_unstable();
        let (ranks, node_ranks): (Vec<_>, Vec<_>) =
            chosen.into_iter().map(|(node, level)| (nodes[node][level], (node == home).then_some(level))).unzip();
        let others = (0..nodes.len()).filter(|&node| node != home);
        let last_ranks = others.filter_map(|node| nodes[node].last().copied()).collect();
        Self { ranks: ranks.into(), node_ranks: node_ranks.into(), last_ranks }
    }

    /// Those of a call that the `ranks` of this node make on their own: its share of these, and at least one.
    #[must_use]
    pub fn within_node(&self, ranks: &[usize]) -> Self {
        let count = self.on_this_node().max(1);
        Self { ranks: ranks[..count].into(), node_ranks: (0..count).map(Some).collect(), last_ranks: [].into() }
    }

    /// Those of a call in which the first rank of each of the `nodes` has all its node's bytes. More would only add buffers
    /// and messages, unless the user or the stripes ask for them.
    #[must_use]
    pub fn for_first_ranks(&self, nodes: &[Vec<usize>], home: usize, hints: &Hints, facts: &Facts) -> Self {
        match hints.cb_nodes.is_some() || hints.cb_config_list.is_some() || facts.stripes.is_some() {
            true => self.clone(),
            false => Self::choose(nodes, home, Some(&vec![1; nodes.len()]), hints, facts),
        }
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
    pub fn choose(hints: &Hints, facts: &Facts, store: Capabilities) -> Self {
        const MOST_BUFFER: u64 = 256 * MIB;
        /// The smallest that GPFS is commonly given.
        const LARGE_BLOCK: u64 = MIB / 4;
        let buffer = hints
            .cb_buffer_size
            .map_or(if store.cheap_calls { 2 * LARGE_PAGE } else { 8 * MIB }, |size| size.0.min(MOST_BUFFER));
        let usual = round_down(buffer / 4, if buffer >= 4 * PAGE { PAGE } else { 64 });
        // Writers that share a large block contend for it as they do for a stripe.
        let large_block = Some(store.block_size).filter(|&block| block >= LARGE_BLOCK && !store.cheap_calls);
        let large_page = (store.mappable && buffer >= 2 * LARGE_PAGE).then_some(LARGE_PAGE);
        // What suits the store stays, if its boundaries are among those that were asked for.
        let asked = hints
            .striping_unit
            .map(|unit| unit.0)
            .map(|unit| large_block.or(large_page).filter(|own| own.is_multiple_of(unit)).unwrap_or(unit));
        // The largest equal parts that fit twice, unless they are crumbs.
        let parts_of = |stripe: u64| {
            let fits = |parts: &u64| stripe / parts <= buffer / 2;
            let small_divisors = (1..=stripe.isqrt().min(1 << 16)).filter(|&divisor| stripe.is_multiple_of(divisor));
            let any = || small_divisors.flat_map(|divisor| [divisor, stripe / divisor]).filter(fits).min();
            let halves = (0..=stripe.trailing_zeros()).map(|shift| 1 << shift).find(fits);
            halves.or_else(|| any().filter(|parts| stripe / parts >= usual / 8))
        };
        let (chunk, stripe_chunks) = match facts.stripes.map(|stripes| stripes.size).or(asked).or(large_block) {
            Some(stripe) if stripe < usual.min(MIB) => (round_down(usual, stripe), Some(1)),
            Some(stripe) => parts_of(stripe).map_or((usual, None), |parts| (stripe / parts, Some(parts))),
            None => (large_page.unwrap_or(usual), None),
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
    /// Where their writes are cached. A byte with an owner must always pass through the same aggregator.
    pub placement: Placement,
}

impl Plan {
    /// The rounds of a call in `direction`. Reads may go to the global file, even under a cache.
    pub fn rounds_for(&self, direction: Direction) -> Rounds {
        if self.placement != Placement::Uncached && direction == Direction::Write {
            self.rounds.for_a_cache()
        } else {
            self.rounds
        }
    }

    /// The domains for a call whose accesses together lie in `bounds`.
    pub fn domains(&self, direction: Direction, bounds: &Range<u64>) -> Domains {
        let Rounds { chunk, block_chunks, follows_stripes, .. } = self.rounds_for(direction);
        let aggregators = self.aggregators.ranks.len();
        if self.placement == Placement::ByOwner || follows_stripes || self.aggregators.last_ranks.is_empty() {
            Domains::dealt(chunk, block_chunks, aggregators)
        } else {
            Domains::split(chunk, bounds, aggregators)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use adio_core::hints::{Count, Size};
    use adio_core::layout::{Footprint, Layout};

    fn striped(size: u64, count: u32) -> Facts {
        Facts { stripes: Some(Stripes { size, count }), ..Facts::default() }
    }

    fn nodes(count: usize, ranks_each: usize) -> Vec<Vec<usize>> {
        (0..count).map(|node| (node * ranks_each..(node + 1) * ranks_each).collect()).collect()
    }

    #[test]
    fn aggregators_spread_over_nodes_and_fit_the_targets() {
        let choose = |facts: &Facts| Aggregators::choose(&nodes(3, 8), 1, None, &Hints::default(), facts);
        assert_eq!(*choose(&Facts::default()).ranks, [0, 1, 8, 9, 16, 17]);
        assert_eq!([5, 16, 24, 13].map(|targets| choose(&striped(MIB, targets)).ranks.len()), [5, 4, 6, 6]);
        assert_eq!(choose(&striped(MIB, 16)).on_this_node(), 1);
        let count = |nodes: &[_]| Aggregators::choose(nodes, 0, None, &Hints::default(), &Facts::default()).ranks.len();
        assert_eq!([count(&nodes(1, 50)), count(&nodes(2000, 50))], [4, 4000]);
    }

    #[test]
    fn cb_nodes_counts_over_the_whole_job_even_where_each_node_works_alone() {
        let (mut hints, nodes) = (Hints::default(), nodes(3, 4));
        for (wanted, expected) in [(4, [vec![0, 1], vec![4], vec![8]]), (1, [vec![0], vec![4], vec![8]])] {
            hints.cb_nodes = Some(Count(wanted));
            let of_job = |home| Aggregators::choose(&nodes, home, None, &hints, &Facts::default());
            assert_eq!([0, 1, 2].map(|home| of_job(home).within_node(&nodes[home]).ranks.to_vec()), expected);
        }
    }

    #[test]
    fn hints_choose_the_aggregators() {
        let mut hints = Hints::default();
        hints.cb_nodes = Some(Count(999));
        let ranks = |allowances| Aggregators::choose(&nodes(2, 3), 0, allowances, &hints, &Facts::default()).ranks;
        assert_eq!(*ranks(None), [0, 1, 2, 3, 4, 5]);
        assert_eq!(*ranks(Some(&[0, 2])), [3, 4]);
        assert_eq!(ranks(Some(&[0, 0])).len(), 6, "a list that matches no host is ignored");
    }

    #[test]
    fn a_cache_is_written_in_smaller_chunks_by_the_same_owners() {
        for facts in [Facts::default(), striped(3 * MIB, 4), striped(64 * MIB, 4)] {
            let aggregators = Aggregators::choose(&nodes(3, 1), 0, None, &Hints::default(), &facts);
            let rounds = Rounds::choose(&Hints::default(), &facts, Capabilities::implied_by(&facts));
            let plan = Plan { aggregators, rounds, ranks: 3, placement: Placement::ByOwner };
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
                let (mut hints, facts) = (Hints::default(), striped(stripe, 4));
                hints.cb_buffer_size = buffer;
                let mut store = Capabilities::implied_by(&facts);
                let rounds = Rounds::choose(&hints, &facts, store);
                store.block_size = stripe;
                assert!(
                    stripe < MIB / 4 || Rounds::choose(&hints, &Facts::default(), store) == rounds,
                    "blocks of {stripe}"
                );
                assert_eq!(rounds.chunk * rounds.block_chunks % stripe, 0, "{stripe} {buffer:?}");
                assert!(rounds.buffer_size() <= buffer.map_or(8 * MIB, |size| size.0), "{stripe} {buffer:?}");
            }
        }
    }

    /// Whether the aggregator changes only at multiples of `unit`, with a cache and without, and does change.
    fn domains_fall_on(unit: u64, hints: &Hints, store: Capabilities) -> bool {
        let aggregators = Aggregators::choose(&nodes(7, 1), 0, None, hints, &Facts::default());
        let rounds = Rounds::choose(hints, &Facts::default(), store);
        assert!(rounds.buffer_size() <= hints.cb_buffer_size.map_or(8 * MIB, |size| size.0));
        let file = Footprint::new(&Layout::run(12_345, 9 * unit.max(rounds.chunk) + 777).unwrap()).unwrap();
        [Placement::Uncached, Placement::ByWriter].into_iter().all(|placement| {
            let plan = Plan { aggregators: aggregators.clone(), rounds, ranks: 7, placement };
            let mut pieces = plan.domains(Direction::Write, &file.bounds()).pieces(&file);
            pieces.sort_by_key(|piece| piece.data.start);
            pieces.dedup_by_key(|piece| piece.aggregator);
            pieces.len() > 1 && pieces[1..].iter().all(|piece| file.offset_of(piece.data.start).is_multiple_of(unit))
        })
    }

    #[test]
    fn domains_end_on_the_blocks_of_gpfs() {
        let (mut hints, mut store) = (Hints::default(), Capabilities::implied_by(&Facts::default()));
        for block in (18..=24).map(|shift| 1 << shift) {
            for buffer in [None, Some(9_999), Some(1_000_001), Some(5 * MIB), Some(12_345_678), Some(100 * MIB)] {
                (store.block_size, hints.cb_buffer_size) = (block, buffer.map(Size));
                for unit in [None, Some(Size(65536))] {
                    hints.striping_unit = unit;
                    assert!(domains_fall_on(block, &hints, store), "{block} {buffer:?} {unit:?}");
                }
            }
        }
    }

    #[test]
    fn striping_unit_places_the_domains_of_a_store_without_stripes() {
        let local = Capabilities::implied_by(&Facts { local: true, ..Facts::default() });
        let (mut hints, mut gpfs) = (Hints::default(), Capabilities::implied_by(&Facts::default()));
        gpfs.block_size = 4 * MIB;
        for unit in [1000, 50_001, MIB, 3 * MIB, 5_000_000, 9_999_999, 64 * MIB] {
            for (buffer, store) in [(None, local), (None, gpfs), (Some(Size(100_000)), gpfs)] {
                (hints.striping_unit, hints.cb_buffer_size) = (Some(Size(unit)), buffer);
                assert!(domains_fall_on(unit, &hints, store), "{unit} {buffer:?}");
            }
        }
        hints.cb_buffer_size = None;
        let mut chunk = |unit, facts: &Facts, store| {
            hints.striping_unit = Some(Size(unit));
            Rounds::choose(&hints, facts, store).chunk
        };
        assert_eq!(chunk(65536, &Facts::default(), local), LARGE_PAGE, "a local file keeps its large pages");
        assert_eq!(chunk(3 * MIB, &striped(MIB, 4), gpfs), MIB, "real stripes come first");
        assert_eq!(chunk(15_485_863, &Facts::default(), gpfs), 2 * MIB, "a prime is not cut into bytes");
    }
}
