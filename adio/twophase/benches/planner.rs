//! What planning a collective call costs in a large job: `cargo bench -p adio-twophase --bench planner`.
//!
//! Every rank has 8 MiB, and a node 100 ranks. Figures are those of the worst of ten nodes spread over the job, and of
//! its last rank.

use std::collections::HashSet;
use std::time::Instant;

use adio_core::driver::Facts;
use adio_core::hints::Hints;
use adio_core::layout::{Footprint, Layout};
use adio_core::{Direction, MIB, Result};
use adio_twophase::{Aggregators, Piece, Plan, Rounds};

const SHARE: u64 = 8 * MIB;
const RANKS_PER_NODE: usize = 100;

fn main() -> Result<()> {
    println!(
        "| Pattern | Ranks | Runs in all | Open, µs | A rank's plan, µs | KiB | A node's chunks | Their aggregators |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, pattern) in [
        ("3-D blocks", block as fn(u64, u64) -> _),
        ("64-byte runs, in groups of 100", grouped),
        ("64-byte runs, all ranks in turn", dealt),
    ] {
        for ranks in [1_000, 10_000, 100_000] {
            row(name, ranks, pattern)?;
        }
    }
    Ok(())
}

/// 128 x 128 x 128 integers, in a grid of ranks that is 10 wide and 10 deep.
fn block(rank: u64, _ranks: u64) -> Result<Layout> {
    let (line, plane) = (10 * 512, 10 * 512 * 10 * 128);
    let corner = rank % 10 * 512 + rank / 10 % 10 * 128 * line + rank / 100 * 128 * plane;
    Layout::run(corner as i64, 512)?.repeated(128, line as i64)?.repeated(128, plane as i64)
}

fn grouped(rank: u64, _ranks: u64) -> Result<Layout> {
    dealt(rank % 100, 100)?.shifted((rank / 100 * 100 * SHARE) as i64)
}

fn dealt(rank: u64, ranks: u64) -> Result<Layout> {
    Layout::run(64 * rank as i64, 64)?.repeated(SHARE / 64, 64 * ranks as i64)
}

fn row(name: &str, ranks: usize, pattern: fn(u64, u64) -> Result<Layout>) -> Result<()> {
    let nodes: Vec<Vec<usize>> = (0..ranks).collect::<Vec<_>>().chunks(RANKS_PER_NODE).map(Vec::from).collect();
    let (hints, facts) = (Hints::default(), Facts::default());
    let opening = Instant::now();
    let aggregators = Aggregators::choose(&nodes, 0, None, &hints, &facts);
    let plan = Plan {
        aggregators,
        rounds: Rounds::choose(&hints, &facts, adio_core::driver::Capabilities::implied_by(&facts)),
        ranks,
        placement: adio_core::route::Placement::Uncached,
    };
    let open = opening.elapsed().as_micros();

    let (mut worst, mut runs) = ([0; 4], 0);
    for node in nodes.iter().step_by(nodes.len() / 10) {
        let (mut chunks, mut micros, mut kib) = (HashSet::new(), 0, 0);
        for &rank in node {
            let (access, planning) = (Footprint::new(&pattern(rank as u64, ranks as u64)?)?, Instant::now());
            let pieces = plan.domains(Direction::Write, &(0..ranks as u64 * SHARE)).pieces(&access);
            (micros, kib) = (planning.elapsed().as_micros() as usize, (pieces.len() * size_of::<Piece>()) >> 10);
            chunks.extend(pieces.iter().map(|piece| (piece.aggregator, piece.round)));
            runs = access.run_count() * ranks as u64;
        }
        let peers = chunks.iter().map(|&(aggregator, _)| aggregator).collect::<HashSet<_>>().len();
        let figures = [micros, kib, chunks.len(), peers];
        worst = std::array::from_fn(|index| worst[index].max(figures[index]));
    }
    println!("| {name} | {ranks} | {runs:.1e} | {open} | {} |", worst.map(|figure| figure.to_string()).join(" | "));
    Ok(())
}
