//! A missing `adio_cache_path` is created, where a cache is wanted and could lie.

use std::os::unix::fs::MetadataExt;

use adio_tests::{Job, Outcome, Program, SlowFs};

fn checkpoints(job: &Job) -> Outcome {
    job.run(Program::c("site/checkpoints.c").build(), &["out"]).success()
}

#[test]
fn each_node_creates_the_folder_and_its_parents_for_the_user_alone() {
    let job = Job::new(4).nodes(2).hint("adio_cache_path", "$TMPDIR/job/cache");
    checkpoints(&job);
    assert!(!job.tmpdir().join("job").exists(), "no cache was wanted");

    let job = job.hint("adio_cache", "enable");
    let outcome = checkpoints(&job);
    assert!(outcome.stdout.contains("adio_cache=enable") && outcome.warnings().is_empty(), "{outcome}");
    for tmpdir in job.tmpdirs() {
        assert_eq!(["job", "job/cache"].map(|made| tmpdir.join(made).metadata().unwrap().mode() & 0o777), [0o700; 2]);
    }
}

#[test]
fn nothing_is_created_on_a_store_that_other_nodes_may_share() {
    let store = SlowFs::mount(1000, 0);
    let job = Job::new(2).hint("adio_cache", "enable").hint("adio_cache_path", store.path().join("cache").display());
    let outcome = checkpoints(&job);
    assert!(matches!(outcome.warnings()[..], [warning] if warning.contains("node's own storage")), "{outcome}");
    assert!(!store.backing().join("cache").exists());
}
