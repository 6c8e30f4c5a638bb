//! Nodes with TCP between them and a client each of GlusterFS, MooseFS or the slow store. A store's tests share a cluster.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use adio_tests::{Cluster, Job, Store, coll_perf};

use crate::between_nodes::Mode::{self, Cached, LazilyCached, Relaxed, Uncached};
use crate::between_nodes::{
    TWO_NODES, cases_pass, full_caches_spill, hints_tell_what_is_in_effect, holes_are_safe, marks_span_the_nodes,
    models_hold, models_hold_on_three_nodes, models_hold_with_spills, nodes_flush_together, nodes_read_for_each_other,
    opens_are_deferred, progress_thread_serves, reading_ahead_shows_no_old_bytes, restarts_read_from_their_nodes,
};
use crate::check_nodes;
use crate::clients::{self, assert_served};

const STEPS: usize = 80;

macro_rules! tests {
    ($($(#[$attribute:meta])* $name:ident: $body:expr,)*) => {$(
        #[test]
        #[ignore = "starts servers: make test-cluster"]
        $(#[$attribute])*
        fn $name() {
            $body;
        }
    )*};
}

macro_rules! on_every_store {
    ($store:ident, nodes: $nodes:literal) => {
        static CLUSTER: LazyLock<Arc<Cluster>> = LazyLock::new(|| Arc::new(Cluster::start(Store::$store, $nodes)));

        tests! {
            cases_uncached: cases_pass(&CLUSTER, &TWO_NODES, Uncached),
            cases_cached: cases_pass(&CLUSTER, &TWO_NODES, Cached),
            cases_lazily_cached: cases_pass(&CLUSTER, &TWO_NODES, LazilyCached),
            cases_relaxed: cases_pass(&CLUSTER, &TWO_NODES, Relaxed),
            models_uncached: models_hold_on_three_nodes(&CLUSTER, Uncached, STEPS),
            models_cached: models_hold_on_three_nodes(&CLUSTER, Cached, STEPS),
            models_relaxed: models_hold_on_three_nodes(&CLUSTER, Relaxed, STEPS),
            marks: marks_span_the_nodes(&CLUSTER),
            holes: holes_are_safe(&CLUSTER),
            progress_thread: progress_thread_serves(&CLUSTER),
            deferred_opens: opens_are_deferred(&CLUSTER),
            joint_flush: nodes_flush_together(&CLUSTER),
            spill: full_caches_spill(&CLUSTER),
            reading_ahead: reading_ahead_shows_no_old_bytes(&CLUSTER),
            joint_reading: nodes_read_for_each_other(&CLUSTER, &["node0", "node1", "node2"], false),
            local_sync: models_hold(Job::on(&CLUSTER, &TWO_NODES, 2).hint("adio_cache_sync", "local"), LazilyCached, 80, STEPS / 2),
            hints_in_effect: hints_tell_what_is_in_effect(&CLUSTER),
            check_nodes: check_nodes::trusts_the_store(&CLUSTER),
        }
    };
}

mod moosefs {
    use super::*;

    on_every_store!(MooseFs, nodes: 3);

    tests! {
        shared_pages: crate::cases::pass(&Job::on(&CLUSTER, &TWO_NODES, 2), "shared_pages"),
        long_writes: crate::cases::pass(&Job::on(&CLUSTER, &TWO_NODES, 2), "long_writes"),
    }
}

mod slow {
    use super::*;

    on_every_store!(Slow, nodes: 3);

    tests! {
        restarts: restarts_read_from_their_nodes(&CLUSTER),
        models_with_spills: models_hold_with_spills(&CLUSTER),
        joint_reading_beside_a_progress_thread: nodes_read_for_each_other(&CLUSTER, &TWO_NODES, true),
        check_nodes_on_local_disks: check_nodes::refuses_local_disks(&CLUSTER),
        check_nodes_with_overrated_locks: check_nodes::notices_locks_of_one_node(&CLUSTER),
    }
}

mod gluster {
    use super::*;

    on_every_store!(Gluster, nodes: 4);

    tests! {
        twelve_ranks_uncached: models_hold_on_twelve_ranks(Uncached),
        twelve_ranks_cached: models_hold_on_twelve_ranks(LazilyCached),
        busy_marks: crate::cases::pass(&Job::on(&CLUSTER, &["node0", "node1", "node2"], 1), "busy_marks"),
        busy_pages: crate::cases::pass(&Job::on(&CLUSTER, &TWO_NODES, 2), "busy_pages"),
        long_writes: crate::cases::pass(&Job::on(&CLUSTER, &TWO_NODES, 2), "long_writes"),
        busy_pages_by_aio: crate::cases::pass(&Job::on(&CLUSTER, &TWO_NODES, 2).hint("adio_driver", "aio"), "busy_pages"),
        restarts: restarts_read_from_their_nodes(&CLUSTER),
        check_nodes_with_overrated_clients: check_nodes::notices_clients_that_cache(&CLUSTER),
        hdf5: client_crosses(&clients::hdf5_client()),
        #[cfg(openmpi)]
        pnetcdf: client_crosses(&clients::pnetcdf_client()),
        coll_perf_compares_all_layers: compare_layers(),
    }

    fn models_hold_on_twelve_ranks(mode: Mode) {
        models_hold(Job::on(&CLUSTER, &["node0", "node1", "node2", "node3"], 3), mode, 90, STEPS / 2);
    }

    /// What the client writes through adio on two nodes, it reads there, and through the host's MPI-IO on a third.
    fn client_crosses(program: &Path) {
        let hosts_own = Job::on(&CLUSTER, &["node2"], 4).without_preload();
        for mode in [Uncached, Cached, LazilyCached] {
            let file = hosts_own.folder().join(format!("{mode:?}-client.dat"));
            let run = |job: &Job, action| job.run(program, &[action, file.to_str().unwrap()]).success();
            for action in ["write", "read"] {
                assert_served(mode.apply(Job::on(&CLUSTER, &TWO_NODES, 2)), |job| run(job, action));
            }
            run(&hosts_own, "read");
        }
    }

    fn compare_layers() {
        let job = Job::on(&CLUSTER, &TWO_NODES, 2).without_preload();
        let outcome = job.run(coll_perf(), &["--compare", "--size", "64", "--files", "2", "--rounds", "1"]).success();
        assert_eq!(crate::coll_perf::labels(&outcome), ["the host's MPI-IO", "adio", "adio with the cache"]);
    }
}
