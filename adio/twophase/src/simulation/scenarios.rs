//! What the simulation runs. Every run checks the bytes, the errors, the memory in flight, and that all ranks end.

use std::sync::Arc;

use adio_core::Direction::{Read, Write};
use adio_core::driver::Stripes;
use adio_core::hints::{Count, Size};
use adio_core::layout::Layout;
use fastrand::Rng;

use super::scheduler::run;
use super::shape::JobShape;
use super::workload::Mishap::{self, BadArgument, DriverAborts, ExchangePanics, StoreFails, StorePanics};
use super::workload::SimulatedCall;
use crate::Exchange;

const MISHAPS: [Mishap; 5] = [BadArgument, StoreFails, StorePanics, ExchangePanics, DriverAborts];

const _: fn() = || {
    fn is_owned<T: Send + 'static>() {}
    is_owned::<Exchange>();
};

fn strided(start: u64, len: u64, stride: u64, count: u64) -> Layout {
    Layout::run(start as i64, len).unwrap().repeated(count, stride as i64).unwrap()
}

fn interleaved(ranks: u64, len: u64, count: u64) -> Arc<[Layout]> {
    (0..ranks).map(|rank| strided(rank * len, len, ranks * len, count)).collect()
}

fn random_file(rng: &mut Rng, grain: u64) -> Layout {
    let mut end = 0;
    let parts = (0..rng.usize(0..4)).map(|_| {
        let (start, len, count) = (end + grain * rng.u64(0..300), grain * rng.u64(1..12), rng.u64(1..20));
        let stride = len + grain * rng.u64(0..9);
        end = start + count * stride;
        Ok(strided(start, len, stride, count))
    });
    Layout::sequence(parts.collect::<Vec<_>>()).unwrap()
}

#[test]
fn random_calls_give_the_right_bytes_or_an_error_everywhere() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (ranks, grain) = (rng.usize(1..=9), 1 << rng.u32(0..3));
        let mut shape = JobShape::new(rng.usize(1..=ranks), ranks);
        shape.facts.stripes = rng.bool().then(|| Stripes { size: 32 * rng.u64(1..40), count: rng.u32(1..5) });
        shape.hints.cb_nodes = rng.bool().then(|| Count(rng.u64(1..=9)));
        shape.hints.cb_buffer_size = Some(Size(rng.u64(256..2000)));
        let mut calls = [Write, Read, Write, Write, Read].map(|direction| {
            let files = (0..ranks).map(|_| random_file(&mut rng, grain)).collect();
            let mishap = (rng.choice(MISHAPS).unwrap(), rng.u64(0..1000) >> rng.u32(0..10));
            let mut call = SimulatedCall::new(direction, &files, (rng.u8(0..3) == 0).then_some(mishap));
            call.wants_aggregation = rng.u8(0..8) > 0;
            call
        });
        run(&shape, &mut calls, seed);
    }
}

#[test]
fn a_mishap_early_or_late_reaches_every_rank_and_spoils_no_later_call() {
    let files = interleaved(4, 8, 12);
    for (nodes, aggregators) in [(1, 2), (2, 1), (2, 4), (4, 3)] {
        let mut shape = JobShape::new(nodes, 4);
        shape.hints.cb_nodes = Some(Count(aggregators));
        for (mishap, direction) in MISHAPS.into_iter().flat_map(|mishap| [(mishap, Read), (mishap, Write)]) {
            let strikes = |&after: &u64| {
                let calls = [(Write, None), (direction, Some((mishap, after))), (Write, None), (Read, None)];
                let mut calls = calls.map(|(direction, mishap)| SimulatedCall::new(direction, &files, mishap));
                run(&shape, &mut calls, after);
                calls[1].has_struck
            };
            let ever_later = std::iter::successors(Some(0), |after| Some(after + 1 + after / 24));
            assert!(ever_later.take_while(strikes).count() >= 4, "{mishap:?} hardly struck");
        }
    }
}

#[test]
fn a_thousand_nodes_give_the_right_bytes_or_an_error_everywhere() {
    const RANKS: u64 = 1320;
    let mut shape = JobShape::new(1000, 1000);
    (1000..RANKS as usize).for_each(|rank| shape.nodes[rank % 40 * 25].push(rank));
    let everywhere = interleaved(RANKS, 6, 4);
    let in_groups = (0..RANKS).map(|rank| strided(rank / 10 * 400 + rank % 10 * 8, 5, 80, 5)).collect();
    let mut calls = [
        SimulatedCall::new(Write, &in_groups, None),
        SimulatedCall::new(Write, &everywhere, Some((ExchangePanics, 9000))),
        SimulatedCall::new(Read, &in_groups, Some((DriverAborts, 25_000))),
        SimulatedCall::new(Write, &in_groups, Some((StoreFails, 100))),
        SimulatedCall::new(Write, &everywhere, None),
        SimulatedCall::new(Read, &in_groups, None),
    ];
    run(&shape, &mut calls, 0);
    assert!(calls[1..4].iter().all(|call| call.has_struck));
}

#[test]
fn an_abort_that_reaches_a_rank_after_it_has_concluded_leaves_no_message_behind() {
    let files = [strided(0, 8, 16, 20), strided(0, 0, 0, 0)].into();
    let mut shape = JobShape::new(2, 2);
    shape.hints.cb_nodes = Some(Count(1));
    for seed in 0..500 {
        let mut calls = [Some((ExchangePanics, 9)), None].map(|mishap| SimulatedCall::new(Write, &files, mishap));
        run(&shape, &mut calls, seed);
        assert!(calls[0].has_struck);
    }
}

#[test]
fn a_store_that_has_failed_gets_no_further_chunks() {
    for direction in [Read, Write] {
        let shape = JobShape::new(1, 1);
        let mut calls = [SimulatedCall::new(direction, &interleaved(1, 64, 20), Some((StoreFails, 0)))];
        run(&shape, &mut calls, 0);
        assert!((1..=shape.plan(0).rounds.depth).contains(&calls[0].store_calls));
    }
}

#[test]
fn a_read_finds_zeros_up_to_the_end_that_another_node_has_cached() {
    for nodes in [1, 3] {
        let mut calls =
            [(Write, 3), (Read, 20)].map(|(way, runs)| SimulatedCall::new(way, &interleaved(3, 8, runs), None));
        calls[1].least_size = 301;
        // With one aggregator, the zeros go into a buffer that the write has used.
        let mut shape = JobShape::new(nodes, 3);
        shape.hints.cb_nodes = Some(Count(1));
        run(&shape, &mut calls, 0);
        assert_eq!(calls[1].outcomes.values().flat_map(|outcome| &outcome.moved).sum::<u64>(), 301);
    }
}

#[test]
fn without_memory_for_buffers_each_rank_moves_its_own_bytes() {
    for nodes in [1, 2, 4] {
        let mut shape = JobShape { chunk: Some(1 << 56), ..JobShape::new(nodes, 4) };
        shape.hints.cb_nodes = Some(Count(1));
        let mut calls = [Write, Read].map(|direction| SimulatedCall::new(direction, &interleaved(4, 8, 3), None));
        run(&shape, &mut calls, 0);
        assert!(calls.iter().flat_map(|call| call.outcomes.values()).all(|outcome| outcome.aggregated.is_none()));
    }
}

#[test]
fn bytes_terabytes_apart_take_no_empty_rounds() {
    let files = (0..6).map(|rank| strided(4 * rank, 4, 3 << 40, 5)).collect();
    for nodes in [1, 3] {
        let mut calls = [Write, Read].map(|direction| SimulatedCall::new(direction, &files, None));
        run(&JobShape::new(nodes, 6), &mut calls, 0);
        assert_eq!(calls.each_ref().map(|call| call.store_calls), [5, 5]);
        assert_eq!(calls[0].outcomes[&0].aggregated, Some(0..(12 << 40) + 24));
    }
}

/// The messages of one write, with a node for each rank.
fn messages(files: &Arc<[Layout]>, aggregators: u64) -> u64 {
    let mut shape = JobShape::new(files.len(), files.len());
    shape.hints.cb_nodes = Some(Count(aggregators));
    run(&shape, &mut [SimulatedCall::new(Write, files, None)], 0).iter().sum()
}

#[test]
fn compact_accesses_take_messages_in_proportion_to_the_ranks() {
    for ranks in [8, 32] {
        let files = (0..ranks).map(|rank| strided((ranks - 1 - rank) * 64, 8, 16, 4)).collect();
        // A hello, a header and the data.
        assert_eq!(messages(&files, ranks), 3 * ranks);
    }
}

#[test]
fn a_call_within_one_chunk_takes_a_piece_of_each_node_and_no_hello() {
    // A header and the data of each node but the aggregator's.
    assert_eq!(messages(&interleaved(4, 8, 2), 4), 3 * 2);
    let only_the_last = (0..4).map(|rank| strided(0, 8, 16, rank / 3)).collect();
    assert_eq!(messages(&only_the_last, 4), 3 + 1);
}

#[test]
fn calls_within_one_chunk_give_the_right_bytes_or_an_error_everywhere() {
    for seed in 0..600 {
        let mut rng = Rng::with_seed(seed);
        let ranks = rng.usize(2..=7);
        let mut shape = JobShape::new(rng.usize(2..=ranks), ranks);
        shape.facts.stripes = rng.bool().then_some(Stripes { size: 64, count: 2 });
        let mut calls = [Write, Read, Write, Read, Read].map(|direction| {
            let origin = 64 * rng.u64(0..5);
            let files = (0..ranks).map(|_| strided(origin + rng.u64(0..20), 3, 11, rng.u64(0..2) * 4)).collect();
            let mishap = (rng.choice(MISHAPS).unwrap(), rng.u64(0..40) >> rng.u32(0..5));
            SimulatedCall::new(direction, &files, (rng.u8(0..3) == 0).then_some(mishap))
        });
        run(&shape, &mut calls, seed);
    }
}

/// More ranks make more chunks, and each rank has a piece in every one until its runs are a chunk apart.
#[test]
fn interleaved_runs_take_messages_in_the_square_of_the_nodes_up_to_two_a_run() {
    const RUNS: u64 = 64;
    for (ranks, chunks_touched) in [(4, 8), (8, 16), (16, 32), (32, RUNS), (64, RUNS), (128, RUNS)] {
        // Every rank but the one aggregator sends a hello, and a header and the data for each chunk.
        assert_eq!(messages(&interleaved(ranks, 2, RUNS), 1), (ranks - 1) * (1 + 2 * chunks_touched));
        assert!(messages(&interleaved(ranks, 2, RUNS), 4) <= ranks * (4 + 2 * chunks_touched));
    }
}

/// The most messages that a node sends, for a write and a read of one file in which all ranks take turns.
fn messages_of_a_node(nodes: u64, ranks_each: u64, node_run: u64, chunk: u64) -> u64 {
    let (ranks, run) = (nodes * ranks_each, node_run / ranks_each);
    let mut shape = JobShape { chunk: Some(chunk), shares_mappings: true, ..JobShape::new(1, 1) };
    shape.nodes = (0..ranks as usize).collect::<Vec<_>>().chunks(ranks_each as usize).map(Vec::from).collect();
    let mut calls = [Write, Read].map(|direction| SimulatedCall::new(direction, &interleaved(ranks, run, 3), None));
    self::run(&shape, &mut calls, 0).into_iter().max().unwrap()
}

#[test]
fn a_nodes_messages_do_not_grow_with_its_ranks() {
    let messages = [2, 10, 50].map(|ranks_each| messages_of_a_node(12, ranks_each, 50, 100));
    assert_eq!(messages, [messages[0]; 3]);
    // A hello, a header and the data for each of three chunks, twice, less the data of the read, and its replies.
    assert!(messages[0] <= 3 * 5 + 2 * 2, "{messages:?}");
}

#[test]
#[ignore = "it takes minutes without optimisation: make test-scale"]
fn a_hundred_thousand_ranks_send_no_more_messages_than_two_thousand_on_as_many_nodes() {
    let messages = [2, 100].map(|ranks_each| messages_of_a_node(1000, ranks_each, 100, 200));
    println!("the most messages of a node: {messages:?}");
    assert_eq!(messages[1], messages[0]);
}
