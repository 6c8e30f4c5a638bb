//! `adio check --nodes`, on simulated nodes and on those of a cluster.

use std::fs;
use std::sync::Arc;

use adio_tests::{Cluster, Job, Outcome, Program, SlowFs, Store, adio};

use crate::between_nodes::TWO_NODES;

const ONE_CASE: [&str; 3] = [".", "--only", "a_sync"];

fn simulated(ranks: usize) -> Job {
    Job::new(ranks).nodes(2).without_preload()
}

fn on(cluster: &Arc<Cluster>, ranks_each: usize) -> Job {
    Job::on(cluster, &TWO_NODES, ranks_each).without_preload()
}

fn faulty(job: Job, fault: &str) -> Job {
    job.preload(Program::plain_c("check/faulty_mount.c").shared().build()).env("FAULT", fault)
}

fn check(job: &Job, arguments: &[&str]) -> Outcome {
    job.run(adio(), &[&["check", "--nodes"], arguments].concat())
}

/// Checks a folder of the same name on each node's own disk.
fn check_tmpdirs(job: &Job) -> Outcome {
    job.run("sh", &["-c", r#"cd "$TMPDIR" && exec "$0" check --nodes ."#, adio().to_str().unwrap()])
}

/// Each once: only one rank speaks.
#[track_caller]
fn assert_says(outcome: &Outcome, texts: &[&str]) {
    for text in texts {
        assert_eq!(outcome.stdout.matches(text).count() + outcome.stderr.matches(text).count(), 1, "{text}: {outcome}");
    }
}

#[test]
fn a_sound_folder_passes_and_stays_empty() {
    let job = simulated(3);
    for arguments in [&["."][..], &["aio:.", "--hint", "adio_cache=enable"]] {
        let outcome = check(&job, arguments).success();
        let findings =
            ["3 ranks on 2 nodes", "Clients coherent", "cover all nodes", "12 passed, 0 failed", "no further hints"];
        assert_says(&outcome, &findings);
        assert_eq!(fs::read_dir(job.folder()).unwrap().count(), 0);
    }
}

#[test]
fn a_folder_that_the_nodes_do_not_share_fails() {
    let job = simulated(2);
    assert_says(&check_tmpdirs(&job).failure(), &["the nodes do not share this folder"]);
    let left = job.tmpdirs().into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    assert!(!left.map(|entry| entry.unwrap().file_name()).any(|name| name.to_string_lossy().starts_with("adio")));
}

#[test]
fn a_check_that_would_prove_nothing_is_refused() {
    assert_says(&check(&Job::new(2).without_preload(), &["."]).failure(), &["needs ranks on two nodes"]);
    assert_says(&check(&simulated(2), &[".", "--only", "nonsense"]).failure(), &["no check has `nonsense`"]);
    assert_says(&check(&simulated(2), &["missing"]).failure(), &["adio: missing: on ", "No such file"]);
}

#[test]
fn every_case_notices_a_store_that_garbles_writes() {
    let store = SlowFs::mount(1000, 0);
    let outcome = check(&faulty(simulated(2), "garbles"), &[store.path().to_str().unwrap()]).failure();
    assert_says(&outcome, &["0 passed, 12 failed"]);
    assert!(!outcome.stdout.contains("no further hints"), "{outcome}");
}

#[test]
fn a_store_that_hangs_ends_the_check() {
    let outcome = check(&faulty(simulated(2), "hangs"), &[".", "--time-limit", "1"]).failure();
    assert_says(&outcome, &["measuring the mount: no answer within 1s"]);
}

pub fn trusts_the_store(cluster: &Arc<Cluster>) {
    let outcome = check(&on(cluster, 2), &["."]).success();
    let locks = if cluster.store() == Store::Slow { "Locks   cover one node\n" } else { "Locks   cover all nodes\n" };
    assert_says(&outcome, &["4 ranks on 2 nodes", locks, "12 passed, 0 failed", "no further hints"]);
}

pub fn refuses_local_disks(cluster: &Arc<Cluster>) {
    let outcome = check_tmpdirs(&on(cluster, 1)).failure();
    assert_says(&outcome, &["on node0: a file that node1 has made there is missing"]);
}

pub fn notices_locks_of_one_node(cluster: &Arc<Cluster>) {
    let outcome = check(&faulty(on(cluster, 1), "poses"), &ONE_CASE).failure();
    assert_says(&outcome, &["cover one node, but", "\nromio_ds_write = disable", "No hint makes atomic mode safe"]);
}

pub fn notices_clients_that_cache(cluster: &Arc<Cluster>) {
    let job = on(cluster, 1).hint("adio_client_cache", "coherent");
    let outcome = check(&job, &ONE_CASE).failure();
    assert_says(&outcome, &["incoherent, but", "1 passed, 0 failed"]);

    let line = outcome.stdout.lines().find_map(|line| line.strip_prefix("adio_client_cache ")).unwrap();
    assert_says(&check(&job.hint("adio_client_cache", line), &ONE_CASE).success(), &["no further hints"]);
}
