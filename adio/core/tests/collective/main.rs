//! The two-phase engine on threads: more ranks and nodes than a test machine can run under MPI.

mod store;
mod wire;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use adio_core::access::Access;
use adio_core::collective::{Aggregators, Group, Job, Network, Node, Plan, Rounds};
use adio_core::driver::{Facts, Handle, Stripes};
use adio_core::hints::{Count, Hints, Size, Toggle};
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::sync::Waiter;
use adio_core::{Direction, ErrorKind, Result};
use fastrand::Rng;
use store::Store;
use wire::{End, Wire};

const UNTOUCHED: u8 = 0xEE;

/// A call's outcome on one rank, and the data bytes of its buffer afterwards.
type Transferred = (Result<u64>, Vec<u8>);

struct Cluster {
    nodes: Vec<Vec<usize>>,
    hints: Hints,
    store: Arc<Store>,
    /// The distance between a rank's data bytes in its memory.
    memory_stride: usize,
}

impl Cluster {
    fn new(nodes: usize, ranks: usize, store: Store) -> Self {
        let mut hints = Hints::default();
        (hints.romio_cb_read, hints.romio_cb_write, hints.cb_buffer_size) =
            (Toggle::Enable, Toggle::Enable, Some(Size(256)));
        let nodes = (0..nodes).map(|node| (node..ranks).step_by(nodes).collect()).collect();
        Self { nodes, hints, store: Arc::new(store), memory_stride: 1 }
    }

    /// Makes the calls in turn. Returns each call's outcome and buffer on each rank, and the number of messages.
    fn run(&self, calls: &[(Direction, &[Layout])]) -> (Vec<Vec<Transferred>>, usize) {
        let wire = Wire::new(calls[0].1.len());
        let mut by_rank = BTreeMap::new();
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (home, ranks) in self.nodes.iter().enumerate() {
                let founder = Node::create(ranks.len()).unwrap();
                let others: Vec<_> =
                    (1..ranks.len()).map(|seat| Node::join(founder.key(), seat, ranks.len()).unwrap()).collect();
                for (&rank, mut node) in ranks.iter().zip(std::iter::once(founder).chain(others)) {
                    let end = End { wire: &wire, rank };
                    let calls = move || {
                        calls.iter().map(|(way, files)| self.call(&mut node, home, &end, *way, &files[rank])).collect()
                    };
                    threads.push((rank, scope.spawn(calls)));
                }
            }
            by_rank.extend(
                threads.into_iter().map(|(rank, thread)| -> (usize, Vec<_>) { (rank, thread.join().unwrap()) }),
            );
        });
        let by_call = (0..calls.len()).map(|call| by_rank.values().map(|outcomes| outcomes[call].clone()).collect());
        (by_call.collect(), wire.messages.into_inner())
    }

    fn call(&self, node: &mut Node, home: usize, end: &End, direction: Direction, file: &Layout) -> Transferred {
        let (hints, facts) = (&self.hints, &self.store.facts);
        let aggregators = Aggregators::choose(&self.nodes, home, None, hints, facts);
        let plan = Plan {
            aggregators,
            rounds: Rounds::choose(hints, facts, self.store.capabilities()),
            ranks: self.nodes.concat().len(),
            placement: adio_core::route::Placement::Uncached,
        };
        let data = offsets(file).map(|offset| if direction == Direction::Write { byte_at(offset) } else { UNTOUCHED });
        let mut bytes: Vec<u8> = data.flat_map(|byte| vec![byte; self.memory_stride]).collect();
        let spread = Layout::run(0, 1).unwrap().repeated(file.size(), self.memory_stride as i64).unwrap();
        // SAFETY: `bytes` outlives the call.
        let memory = unsafe { Buffer::new(bytes.as_mut_ptr(), spread) };
        let access = Access { direction, file: Footprint::new(file).unwrap(), memory };
        let (network, waiter) = match self.nodes.len() {
            // Without naps, a lost wake-up is a hang.
            1 => (None, Waiter { awake: Duration::ZERO, drive: None }),
            _ => (Some(end as &dyn Network), Waiter { awake: Duration::from_millis(1), drive: Some(|| ()) }),
        };
        let store: Arc<dyn Handle> = self.store.clone();
        let job = Job { plan: &plan, wants_aggregation: !access.file.is_empty(), store: &store, least_size: 0 };
        let outcome = Group { node, network, waiter }.transfer(job, Ok(access), |access| {
            assert!(access.file.is_empty(), "the hints demand two-phase I/O");
            Ok(0)
        });
        (outcome.moved, bytes.into_iter().step_by(self.memory_stride).collect())
    }
}

fn offsets(file: &Layout) -> impl Iterator<Item = u64> {
    file.runs().flat_map(|(offset, len)| offset as u64..offset as u64 + len)
}

/// The same from every rank, so that overlapping writes have one right outcome.
fn byte_at(offset: u64) -> u8 {
    (offset % 199) as u8 + 1
}

fn strided(start: u64, len: u64, stride: u64, count: u64) -> Layout {
    Layout::run(start as i64, len).unwrap().repeated(count, stride as i64).unwrap()
}

fn random_file(rng: &mut Rng, grain: u64) -> Layout {
    let mut end = 0;
    let parts = (0..rng.usize(0..4)).map(|_| {
        let (start, len, count) = (end + grain * rng.u64(0..300), grain * rng.u64(1..12), rng.u64(1..40));
        let stride = len + grain * rng.u64(0..9);
        end = start + count * stride;
        Ok(strided(start, len, stride, count))
    });
    Layout::sequence(parts.collect::<Vec<_>>()).unwrap()
}

#[test]
fn random_calls_match_a_byte_array() {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let (ranks, grain) = (rng.usize(1..=9), 1 << rng.u32(0..4));
        let stripes = rng.bool().then(|| Stripes { size: 32 * rng.u64(1..40), count: rng.u32(1..5) });
        let store = Store { facts: Facts { local: rng.bool(), stripes, ..Facts::default() }, ..Store::default() };
        let mut cluster = Cluster::new(rng.usize(1..=ranks), ranks, store);
        cluster.hints.cb_nodes = rng.bool().then(|| Count(rng.u64(1..=9)));
        cluster.hints.cb_buffer_size = Some(Size(rng.u64(256..5000)));
        cluster.memory_stride = rng.usize(1..3);
        let [first, second, read] =
            [(); 3].map(|()| (0..ranks).map(|_| random_file(&mut rng, grain)).collect::<Vec<_>>());

        let (outcomes, _) =
            cluster.run(&[(Direction::Write, &first), (Direction::Write, &second), (Direction::Read, &read)]);

        let model: BTreeMap<u64, u8> =
            first.iter().chain(&second).flat_map(offsets).map(|at| (at, byte_at(at))).collect();
        assert!(*cluster.store.bytes.lock() == model, "seed {seed}: the file differs, in its data or its holes");
        let size = cluster.store.size().unwrap();
        for (rank, (count, bytes)) in outcomes[2].iter().enumerate() {
            let expected = |at: u64| if at < size { model.get(&at).copied().unwrap_or(0) } else { UNTOUCHED };
            assert!(
                offsets(&read[rank]).map(expected).eq(bytes.iter().copied()),
                "seed {seed}: rank {rank} read wrong bytes"
            );
            assert_eq!(
                *count.as_ref().unwrap(),
                offsets(&read[rank]).filter(|&at| at < size).count() as u64,
                "seed {seed}"
            );
            assert_eq!(*outcomes[0][rank].0.as_ref().unwrap(), first[rank].size(), "seed {seed}");
        }
    }
}

#[test]
fn a_failure_in_any_round_reaches_every_rank_and_spoils_no_later_call() {
    const CHUNKS: u64 = 12;
    let files: Vec<_> = (0..4).map(|rank| strided(8 * rank, 8, 32, 2 * CHUNKS)).collect();
    for (nodes, local) in [(1, true), (1, false), (2, true), (4, false)] {
        for direction in [Direction::Write, Direction::Read] {
            for failing in 0..CHUNKS {
                let facts = Facts { local, ..Facts::default() };
                let cluster = Cluster::new(nodes, 4, Store { facts, failing_call: Some(failing), ..Store::default() });
                let (outcomes, _) = cluster.run(&[(direction, &files), (Direction::Write, &files)]);
                assert!(
                    outcomes[0]
                        .iter()
                        .all(|(moved, _)| moved.as_ref().is_err_and(|error| error.kind() == ErrorKind::Quota))
                );
                assert!(outcomes[1].iter().all(|(moved, _)| moved.is_ok()));
                assert!(
                    cluster.store.bytes.lock().clone().into_iter().eq((0..64 * CHUNKS).map(|at| (at, byte_at(at))))
                );
            }
        }
    }
}

#[test]
fn bytes_terabytes_apart_take_no_empty_rounds() {
    let files: Vec<_> = (0..6).map(|rank| strided(4 * rank, 4, 3 << 40, 5)).collect();
    for nodes in [1, 3] {
        let cluster = Cluster::new(nodes, 6, Store::default());
        let (outcomes, _) = cluster.run(&[(Direction::Write, &files), (Direction::Read, &files)]);
        assert_eq!(cluster.store.calls.load(SeqCst), 5 + 5);
        assert!(
            outcomes[1]
                .iter()
                .zip(&files)
                .all(|((_, bytes), file)| offsets(file).map(byte_at).eq(bytes.iter().copied()))
        );
    }
}

#[test]
fn messages_grow_with_the_ranks_and_not_with_their_square() {
    let messages = |ranks: u64| {
        let files: Vec<_> = (0..ranks).map(|rank| strided((ranks - 1 - rank) * 64, 8, 16, 4)).collect();
        Cluster::new(ranks as usize, ranks as usize, Store::default()).run(&[(Direction::Write, &files)]).1
    };
    // A hello, a header and the data.
    assert_eq!([8, 32].map(messages), [3 * 8, 3 * 32]);
}
