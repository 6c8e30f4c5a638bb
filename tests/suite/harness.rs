//! The harness does what other tests count on.

use std::fs;

use adio_tests::{Job, Program, SlowFs};

#[test]
fn two_nodes_split_the_ranks() {
    let probe = Program::c("harness/probe.c").build();
    for (nodes, neighbours) in [(1, "3\n"), (2, "2\n")] {
        assert_eq!(Job::new(3).nodes(nodes).without_preload().run(&probe, &[]).success().stdout, neighbours);
    }
}

#[test]
fn the_tripwire_stops_the_hosts_own_io() {
    let job = Job::new(1).without_preload().preload(Program::plain_c("harness/tripwire.c").shared().build());
    let outcome = job.run(Program::c("harness/probe.c").build(), &["data"]).failure();
    assert!(outcome.stderr.contains("adio did not serve MPI_File_open"), "{outcome}");
}

#[test]
#[should_panic(expected = "the job hung")]
fn a_hang_fails_the_test() {
    Job::new(1).without_preload().time_limit(1).run("sleep", &["60"]);
}

#[test]
fn slowfs_fails_on_demand() {
    let store = SlowFs::mount(100, 0);
    store.fail_with(28);
    assert_eq!(fs::write(store.path().join("data"), "lost").unwrap_err().raw_os_error(), Some(28));
    store.fail_with(0);
    fs::write(store.path().join("data"), "kept").unwrap();
    assert_eq!(fs::read(store.backing().join("data")).unwrap(), b"kept");
}
