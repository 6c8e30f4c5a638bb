//! Linux's NFS server and clients, in an emulated machine for each test.

use std::sync::{Arc, LazyLock};

use adio_tests::{Cluster, Job, Program, Store, adio, in_guest};

use crate::between_nodes::Mode::{self, Cached, LazilyCached, Relaxed, Uncached};
use crate::between_nodes::{
    TWO_NODES, cases_pass, hints_tell_what_is_in_effect, marks_span_the_nodes, models_hold_on_three_nodes,
};
use crate::cases::{PROGRAM, cached, pass_one};
use crate::checkpoints::steps_program;

/// On the server the store is a local folder.
const RANK_0_ON_THE_SERVER: [&str; 2] = ["server", "node0"];

fn with_cluster(store: Store, nodes: usize, test: impl FnOnce(&Arc<Cluster>)) {
    LazyLock::force(&PROGRAM);
    in_guest(|| test(&Arc::new(Cluster::start(store, nodes))));
}

fn cases(store: Store, hosts: [&str; 2], mode: Mode) {
    with_cluster(store, 2, |cluster| cases_pass(cluster, &hosts, mode));
}

fn models(store: Store) {
    with_cluster(store, 3, |cluster| {
        for mode in [Uncached, Cached, Relaxed] {
            models_hold_on_three_nodes(cluster, mode, 40);
        }
    });
}

/// Emulated ranks often run out of patience with each other, so the case that counts their fetches is not among these.
fn read_together(store: Store) {
    with_cluster(store, 2, |cluster| {
        for case in [
            "seeded_streams_with_ranks_that_pause_or_stay_away",
            "what_was_asked_for_before_a_sync_is_not_used_after_it",
            "a_nodes_ranks_see_its_cached_writes_with_no_sync",
        ] {
            pass_one(&cached(Job::on(cluster, &TWO_NODES, 2)), "joint_reading", case);
        }
    });
}

fn full_caches_spill(store: Store) {
    with_cluster(store, 2, |cluster| {
        for case in ["ranks_read_what_they_have_spilled_and_the_newest_wins", "irregular_runs_and_a_cut"] {
            let outcome = pass_one(&Job::on(cluster, &TWO_NODES, 2), "spill", case);
            assert!(outcome.warnings().is_empty(), "{outcome}");
        }
    });
}

fn marks_span(store: Store) {
    // The guest compiles nothing.
    steps_program();
    with_cluster(store, 2, marks_span_the_nodes);
}

fn check(store: Store) {
    with_cluster(store, 1, |cluster| {
        let outcome = Job::on(cluster, &["node0"], 1).without_preload().run(adio(), &["check", "."]).success();
        assert!(outcome.stdout.contains("Checking nfs:"), "{outcome}");
    });
}

/// The other tests mean nothing if the nodes, which share a kernel, can hold one lock together.
fn locks_exclude(store: Store) {
    let program = Program::c("harness/sole_holder.c").build();
    with_cluster(store, 2, |cluster| {
        let mark = cluster.path().with_file_name("held");
        Job::on(cluster, &TWO_NODES, 2).without_preload().run(&program, &["data", mark.to_str().unwrap()]).success();
    });
}

macro_rules! tests {
    ($($name:ident: $body:expr,)*) => {$(
        #[test]
        #[ignore = "starts an emulated machine: make test-nfs"]
        fn $name() {
            $body;
        }
    )*};
}

macro_rules! version {
    ($module:ident, $store:expr) => {
        mod $module {
            use super::*;

            tests! {
                cases_uncached: cases($store, TWO_NODES, Uncached),
                cases_cached: cases($store, TWO_NODES, Cached),
                cases_relaxed: cases($store, TWO_NODES, Relaxed),
                from_the_server_uncached: cases($store, RANK_0_ON_THE_SERVER, Uncached),
                from_the_server_cached: cases($store, RANK_0_ON_THE_SERVER, LazilyCached),
                models_in_each_mode: models($store),
                hints_in_effect: with_cluster($store, 2, hints_tell_what_is_in_effect),
                joint_reading: read_together($store),
                spill: full_caches_spill($store),
                marks: marks_span($store),
                adio_check: check($store),
                locks_have_one_holder: locks_exclude($store),
            }
        }
    };
}

version!(v3, Store::Nfs3);
version!(v4, Store::Nfs4);
