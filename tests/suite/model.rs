//! Seeded random steps on a file against an array of bytes; `programs/cases/model.c` takes them.

use adio_tests::{Job, SlowFs};

use crate::cases::{cached, lazily_cached, pass, pass_in, two_phase};

/// Ranks and nodes.
const SHAPES: [(usize, usize); 6] = [(1, 1), (2, 1), (3, 1), (4, 1), (3, 2), (4, 2)];

/// `ADIO_TEST_SEED` shifts all seeds.
pub fn seeded(job: Job, seed: usize) -> Job {
    let shift: usize = std::env::var("ADIO_TEST_SEED").map_or(0, |shift| shift.parse().expect("a seed is a number"));
    job.env("MODEL_SEED", (1000 * shift + seed).to_string())
}

/// A job of each shape, with seeds from `seed` on.
fn jobs(seed: usize) -> impl Iterator<Item = Job> {
    SHAPES.into_iter().zip(seed..).map(|((ranks, nodes), seed)| seeded(Job::new(ranks).nodes(nodes), seed))
}

fn holds(jobs: impl Iterator<Item = Job>) {
    for job in jobs {
        let outcome = pass(&job, "model");
        assert!(outcome.warnings().is_empty(), "{outcome}");
    }
}

fn tiny_cache(job: Job) -> Job {
    job.hint("adio_cache_size", "64K").env("MODEL_BYTES", "200000").env("MODEL_GRAIN", "251").env("MODEL_STEPS", "150")
}

fn holds_on_a_slow_store(jobs: impl Iterator<Item = Job>) {
    for job in jobs {
        let store = SlowFs::mount(200, 50);
        let outcome = pass_in(&store.path(), &job, "model");
        assert!(outcome.warnings().is_empty(), "{outcome}");
    }
}

#[test]
fn without_hints() {
    holds(jobs(100));
}

#[test]
fn with_transfers_of_megabytes() {
    holds(jobs(200).skip(1).step_by(2).map(|job| job.env("MODEL_BYTES", "8000000").env("MODEL_STEPS", "40")));
}

#[test]
fn in_tiny_rounds() {
    let tunings = [(256, 1), (1000, 2), (4096, 3), (777, 4), (512, 2), (2048, 3)];
    let tuned =
        jobs(300).zip(tunings).map(|(job, (size, nodes))| job.hint("cb_buffer_size", size).hint("cb_nodes", nodes));
    holds(tuned.map(two_phase));
}

#[test]
fn without_collective_buffering() {
    let small_buffers = |job: Job| job.hint("ind_rd_buffer_size", 1000).hint("ind_wr_buffer_size", 1000);
    holds(jobs(400).map(|job| small_buffers(job).hint("collective_buffering", false)));
}

#[test]
fn with_data_sieving() {
    holds(jobs(500).map(|job| job.hint("romio_ds_read", "enable").hint("romio_ds_write", "enable")));
}

#[test]
fn through_posix_aio() {
    holds(jobs(900).step_by(2).map(|job| job.hint("adio_driver", "aio")));
}

#[test]
fn with_a_cache_that_flushes_late() {
    holds(jobs(600).map(lazily_cached));
}

#[test]
fn with_a_tiny_cache_on_a_slow_store() {
    holds_on_a_slow_store(jobs(700).skip(3).map(cached).map(tiny_cache));
}

#[test]
fn with_a_relaxed_cache_and_syncs() {
    let relaxed = |job: Job| job.hint("adio_cache", "relaxed").env("MODEL_SYNC", "1");
    holds_on_a_slow_store(jobs(800).skip(4).map(relaxed).map(tiny_cache));
}
