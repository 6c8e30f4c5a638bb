//! One cache for a file on a node, whoever opens it, and one bounded set of threads and descriptors for all files.

use std::fs;
use std::path::Path;
use std::process::Command;

use adio_tests::{Job, Outcome, Program, SlowFs, adio};

const RANKS: usize = 2;

fn cached(flush: &str) -> Job {
    Job::new(RANKS).hint("adio_cache", "enable").hint("adio_cache_flush", flush)
}

fn opens(job: &Job, scenario: &str, file: &Path) -> Outcome {
    job.run(Program::c("cache/opens.c").build(), &[scenario, file.to_str().unwrap()])
}

/// Whether the file holds the four blocks that were written last.
fn is_final(file: &Path) -> bool {
    let block: Vec<_> = (1_i32 << 18..2 << 18).flat_map(i32::to_ne_bytes).collect();
    fs::read(file).unwrap() == block.repeat(4)
}

#[test]
fn separate_opens_see_each_others_writes_in_order() {
    for scenario in ["exchange", "overwrite", "read_along"] {
        for job in [cached("immediate"), cached("onclose")] {
            let file = job.folder().join("file");
            let outcome = opens(&job, scenario, &file).success();
            assert!(outcome.warnings().is_empty() && (scenario == "exchange" || is_final(&file)), "{outcome}");
        }
    }
}

#[test]
fn a_deferred_flush_does_not_overwrite_a_later_open() {
    for scenario in ["take_over", "take_over_uncached"] {
        let (store, job) = (SlowFs::mount(20, 500), cached("onclose").hint("adio_cache_close", "deferred"));
        opens(&job, scenario, &store.path().join("file")).success();
        assert!(is_final(&store.backing().join("file")), "{scenario}");
    }
}

#[test]
fn the_helper_of_a_killed_rank_does_not_keep_its_cache_live() {
    let job = cached("onclose");
    let file = job.folder().join("file");
    fs::write(job.folder().join("helpers"), b"").unwrap();
    opens(&job, "fork_and_die", &file).failure();
    let flush = Outcome::of(Command::new(adio()).args(["cache", "flush", "--path"]).arg(job.tmpdir())).success();
    assert!(flush.stdout.contains(" flushed ") && is_final(&file), "{flush}");
}

#[derive(Debug)]
struct Needs {
    descriptors: usize,
    threads: usize,
    cached_files: usize,
    calls_by_half: [usize; 2],
}

impl Needs {
    /// Writes and checks so many `files` under a limit on `descriptors`.
    fn of(job: &Job, order: &str, files: usize, descriptors: usize, folder: &Path) -> Self {
        let arguments = [order, &files.to_string(), &descriptors.to_string(), folder.to_str().unwrap()];
        let outcome = job.run(Program::c("cache/many_files.c").build(), &arguments).success();
        for number in 0..files as i32 {
            assert_eq!(fs::read(folder.join(number.to_string())).unwrap(), number.to_ne_bytes().repeat(RANKS));
        }
        let figures: Vec<usize> = outcome.stdout.split_whitespace().map(|figure| figure.parse().unwrap()).collect();
        let [descriptors, threads, cached_files, first, second] = figures[..] else { panic!("{outcome}") };
        Self { descriptors, threads, cached_files, calls_by_half: [first, second] }
    }

    fn is_linear(&self) -> bool {
        self.calls_by_half[1] <= self.calls_by_half[0] * 3 / 2
    }
}

/// The pool, the table, the folder and what MPI opens on its way.
const SPARE_DESCRIPTORS: usize = 80;
const MOST_THREADS: usize = 32;

#[test]
fn files_that_are_open_at_once_take_two_descriptors_each_and_no_thread() {
    let job = cached("immediate");
    let needs = Needs::of(&job, "at_once", 500, 4096, &job.folder());
    assert!(needs.descriptors <= 2 * 500 + SPARE_DESCRIPTORS && needs.threads <= MOST_THREADS, "{needs:?}");
    assert!(needs.cached_files == 500 && needs.is_linear(), "{needs:?}");
}

#[test]
fn the_cache_gives_way_when_descriptors_run_short() {
    let job = cached("immediate");
    let needs = Needs::of(&job, "at_once", 700, 1024, &job.folder());
    assert!((100..700).contains(&needs.cached_files), "{needs:?}");
}

#[test]
fn deferred_closes_to_a_slow_store_are_bounded() {
    let (store, job) = (SlowFs::mount(1000, 40_000), cached("immediate").hint("adio_cache_close", "deferred"));
    let needs = Needs::of(&job, "in_a_row", 250, 1024, &store.path());
    assert!(needs.descriptors <= 2 * 32 + SPARE_DESCRIPTORS && needs.threads <= MOST_THREADS, "{needs:?}");
    assert_eq!(needs.cached_files, 250);
}

#[test]
fn keeping_a_file_costs_the_same_however_many_are_kept() {
    let job = cached("immediate").hint("adio_cache_keep", "true");
    let needs = Needs::of(&job, "in_a_row", 400, 1024, &job.folder());
    assert!(needs.is_linear() && needs.threads <= MOST_THREADS, "{needs:?}");
    let listing = Outcome::of(Command::new(adio()).args(["cache", "list", "--path"]).arg(job.tmpdir())).success();
    assert_eq!(listing.stdout.matches(" kept ").count(), 400);
}
