//! The cache under real jobs: files larger than it, a killed job, a failing store, and `adio cache`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

use adio_tests::{Job, Outcome, Program, SlowFs, adio};
use nix::errno::Errno;

const KIB: u64 = 3072;
const PAST_32_GIB: u64 = (32 << 30) + 8;

fn cached(nodes: usize) -> Job {
    Job::new(4).nodes(nodes).hint("adio_cache", "enable")
}

fn checkpoint(job: &Job, ending: &str, offset: u64, files: &[&str]) -> Outcome {
    let (kib, offset) = (KIB.to_string(), offset.to_string());
    job.run(Program::c("cache/checkpoint.c").build(), &[&[ending, &kib, &offset], files].concat())
}

fn adio_cache(job: &Job, arguments: &[&str]) -> Outcome {
    Outcome::of(Command::new(adio()).arg("cache").args(arguments).arg("--path").arg(job.tmpdir()))
}

fn is_whole(path: impl AsRef<Path>, offset: u64) -> bool {
    let (file, mut bytes) = (File::open(path).unwrap(), vec![0; 1024 * KIB as usize]);
    let expected = (offset..offset + 1024 * KIB).step_by(8).flat_map(|at| (at + 1).to_ne_bytes());
    file.read_exact_at(&mut bytes, offset).is_ok() && bytes.into_iter().eq(expected)
}

#[track_caller]
fn assert_no_caches(job: &Job) {
    let entries = job.tmpdirs().into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    assert!(!names.iter().any(|name| name.to_string_lossy().starts_with("adio")), "{names:?}");
}

#[test]
fn four_files_in_a_row_each_larger_than_the_cache() {
    let files = ["a", "b", "c", "d"];
    for (nodes, offset, close) in
        [(1, 0, "wait"), (1, PAST_32_GIB, "deferred"), (2, PAST_32_GIB, "wait"), (2, 0, "deferred")]
    {
        let job = cached(nodes).hint("adio_cache_size", "512K").hint("adio_cache_close", close);
        let outcome = checkpoint(&job, "verify", offset, &files).success();
        assert!(outcome.warnings().is_empty(), "{outcome}");
        assert!(files.iter().all(|name| is_whole(job.folder().join(name), offset)));
        assert_no_caches(&job);
    }
}

#[test]
fn a_folder_that_cannot_be_made_gives_one_warning_and_loses_nothing() {
    let job = cached(1).hint("adio_cache_path", "/dev/null/missing");
    let outcome = checkpoint(&job, "verify", 0, &["a", "b"]).success();
    assert!(matches!(outcome.warnings()[..], [warning] if warning.contains("/missing")), "{outcome}");
}

#[test]
fn a_job_that_is_killed_while_it_flushes_is_recovered_under_mpiexec() {
    for nodes in [1, 2] {
        let (store, job) = (SlowFs::mount(20, 500), cached(nodes));
        let path = store.path().join("file");
        checkpoint(&job, "kill", 0, &[path.to_str().unwrap()]).failure();
        let job = job.without_preload();
        job.run(adio(), &["cache", "flush"]).success();
        assert!(is_whole(store.backing().join("file"), 0));
        assert_no_caches(&job);
    }
}

#[test]
fn a_job_that_is_killed_in_a_joint_flush_is_recovered() {
    for microseconds in ["2000", "30000", "150000"] {
        let (store, job) =
            (SlowFs::mount(10, 0), cached(2).hint("adio_cache", "relaxed").env("KILL_AFTER", microseconds));
        checkpoint(&job, "kill-in-close", 0, &[store.path().join("file").to_str().unwrap()]).failure();
        let job = job.without_preload();
        job.run(adio(), &["cache", "flush"]).success();
        assert!(is_whole(store.backing().join("file"), 0));
        assert_no_caches(&job);
    }
}

#[test]
fn a_job_that_is_killed_with_a_spill_is_recovered() {
    for (ending, microseconds) in [("kill", ""), ("kill-in-close", "30000"), ("kill-in-close", "400000")] {
        let job =
            cached(2).hint("adio_cache", "relaxed").hint("adio_cache_size", "256K").env("KILL_AFTER", microseconds);
        let store = SlowFs::mount(10, 0);
        checkpoint(&job, ending, 0, &[store.path().join("file").to_str().unwrap()]).failure();
        let beside = fs::read_dir(store.backing()).unwrap().flatten().flat_map(|it| fs::read_dir(it.path()));
        let spills = beside.flatten().flatten().filter(|it| it.file_name().to_string_lossy().starts_with("spill,"));
        assert!(ending != "kill" || spills.count() == 2);
        let job = job.without_preload();
        job.run(adio(), &["cache", "flush"]).success();
        assert!(is_whole(store.backing().join("file"), 0));
        assert_eq!(fs::read_dir(store.backing()).unwrap().count(), 1);
        assert_no_caches(&job);
    }
}

#[test]
fn a_local_sync_leaves_the_data_in_the_caches_where_ranks_see_it_there() {
    for (nodes, mode, stays) in [(1, "relaxed", true), (2, "enable", true), (2, "relaxed", false)] {
        let job =
            cached(nodes).hint("adio_cache", mode).hint("adio_cache_flush", "onclose").hint("adio_cache_sync", "local");
        let outcome = checkpoint(&job, "sync-kill", 0, &["file"]).failure();
        assert_eq!(outcome.stderr.contains("ignoring adio_cache_sync=local"), !stays, "{outcome}");
        assert_eq!(job.folder().join("file").metadata().unwrap().len() == 0, stays);
        let job = job.without_preload();
        job.run(adio(), &["cache", "flush"]).success();
        assert!(is_whole(job.folder().join("file"), 0));
    }
}

#[test]
fn data_that_another_writer_has_given_up_needs_force() {
    let job = cached(1).hint("adio_cache_flush", "onclose");
    let path = job.folder().canonicalize().unwrap().join("file");
    checkpoint(&job, "kill", 8, &["file"]).failure();
    let listing = adio_cache(&job, &["list", "--json"]).success().stdout;
    let fields = [r#""status":"orphaned""#.into(), format!(r#""bytes":{}"#, 1024 * KIB), format!(r#""file":{path:?}"#)];
    assert!(fields.iter().all(|field| listing.contains(field)), "{listing}");

    let job = job.hint("adio_cache", "disable").hint("adio_cache_recover", "ignore");
    let restart = checkpoint(&job, "close", 1 << 30, &["file"]).success();
    assert!(matches!(restart.warnings()[..], [_, warning] if warning.contains("giving up data")), "{restart}");
    let refusal = adio_cache(&job, &["flush"]).failure();
    assert!(
        refusal.stdout.contains(" stale ") && refusal.stderr.contains("--force") && !is_whole(&path, 8),
        "{refusal}"
    );
    adio_cache(&job, &["flush", "--force"]).success();
    assert!(is_whole(&path, 8) && is_whole(&path, 1 << 30));
    assert_no_caches(&job);
}

#[test]
fn recovery_searches_the_folder_of_each_section() {
    let job = Job::new(2).env("ADIO_HINTS", "site");
    let site =
        "adio_cache enable\nadio_cache_flush onclose\n[*.log]\nadio_cache_path /no/such\n[*.chk]\nadio_cache_path fast";
    fs::write(job.folder().join("site"), site).and_then(|()| fs::create_dir(job.folder().join("fast"))).unwrap();
    for name in ["a.chk", "b"] {
        checkpoint(&job, "kill", 0, &[name]).failure();
    }
    let mut flush = Command::new(adio());
    flush.args(["cache", "flush"]).current_dir(job.folder()).env("ADIO_HINTS", "site").env("TMPDIR", job.tmpdir());
    Outcome::of(&mut flush).success();
    assert!(is_whole(job.folder().join("a.chk"), 0) && is_whole(job.folder().join("b"), 0));
}

#[test]
fn a_full_store_fails_sync_and_close_on_every_rank_and_loses_nothing() {
    for job in [cached(1), cached(2), cached(2).hint("adio_cache", "relaxed")] {
        // Small rounds, so that each node has data to keep.
        let (store, job) = (SlowFs::mount(1000, 0), job.hint("cb_buffer_size", "256k"));
        store.fail_with(Errno::ENOSPC as i32);
        checkpoint(&job, "nospace", 0, &[store.path().join("file").to_str().unwrap()]).success();
        assert!(adio_cache(&job, &["flush"]).failure().stderr.contains("No space left"));
        store.fail_with(0);
        job.without_preload().run(adio(), &["cache", "flush"]).success();
        assert!(is_whole(store.backing().join("file"), 0));
    }
}

#[test]
fn a_deferred_close_that_fails_makes_the_job_fail() {
    let (store, job) =
        (SlowFs::mount(1000, 0), cached(1).hint("adio_cache_close", "deferred").hint("adio_cache_flush", "onclose"));
    store.fail_with(Errno::EIO as i32);
    let outcome = checkpoint(&job, "close", 0, &[store.path().join("file").to_str().unwrap()]).failure();
    assert!(outcome.stderr.contains("file: after close, cannot flush: Input/output error"), "{outcome}");
    assert!(adio_cache(&job, &["discard"]).success().stdout.contains(" discarded "));
    assert_no_caches(&job);
}

#[test]
fn a_restart_reads_a_kept_checkpoint_from_the_node() {
    let job = cached(1).hint("adio_cache_keep", "true").env("ADIO_LOG", "1");
    checkpoint(&job, "close", 0, &["file"]).success();
    assert!(adio_cache(&job, &["list"]).success().stdout.contains(" kept "));
    let restart = checkpoint(&job, "restart", 0, &["file"]).success();
    assert_eq!(restart.stderr.matches("reading from a kept cache").count(), 4, "{restart}");
}
