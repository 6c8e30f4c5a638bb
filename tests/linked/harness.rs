//! The harness runs a test's body in every rank.

use std::fs;

use adio_tests::Job;

#[test]
fn a_body_runs_in_every_rank() {
    let job = Job::new(3).without_preload();
    job.run_body(|| fs::write(std::process::id().to_string(), "").unwrap());
    assert_eq!(fs::read_dir(job.folder()).unwrap().count(), 3);
}

#[test]
#[should_panic(expected = "the rank's complaint")]
fn a_panic_in_a_rank_fails_the_test() {
    Job::new(1).without_preload().run_body(|| panic!("the rank's complaint"));
}
