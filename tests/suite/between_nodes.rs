//! What must hold between the nodes of a cluster, on any store. `cluster.rs` and `nfs.rs` run it on theirs.

use std::sync::Arc;

use adio_tests::{Cluster, Job, Outcome, Program, Store, adio};

use crate::cases::{cached, lazily_cached, pass, pass_one};
use crate::checkpoints::steps_program;
use crate::model::seeded;

pub const TWO_NODES: [&str; 2] = ["node0", "node1"];
const TOPICS: &str = "in_effect,own_writes,handover,neighbours,stale_names,own_files,far_requests";

/// A way for the data to take.
#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Uncached,
    Cached,
    LazilyCached,
    Relaxed,
}

impl Mode {
    pub fn apply(self, job: Job) -> Job {
        match self {
            Self::Uncached => job,
            Self::Cached => cached(job),
            Self::LazilyCached => lazily_cached(job),
            Self::Relaxed => job.hint("adio_cache", "relaxed"),
        }
    }

    fn cache_hint(self) -> &'static str {
        match self {
            Self::Uncached => "disable",
            Self::Cached | Self::LazilyCached => "enable",
            Self::Relaxed => "relaxed",
        }
    }
}

/// The cases pass on two ranks of each host. `ADIO_TEST_CASE` picks one of them.
pub fn cases_pass(cluster: &Arc<Cluster>, hosts: &[&str], mode: Mode) {
    let driver = if matches!(cluster.store(), Store::Nfs3 | Store::Nfs4) { "nfs" } else { "ufs" };
    let expected = format!("adio_driver={driver} adio_cache={} adio_client_cache=incoherent", mode.cache_hint());
    let job = mode.apply(Job::on(cluster, hosts, 2)).env("EXPECTED_HINTS", expected);
    match std::env::var("ADIO_TEST_CASE") {
        Ok(case) => pass_one(&job, TOPICS, &case),
        Err(_) => pass(&job, TOPICS),
    };
}

/// Nothing is lost in the holes of strided writes, and they are rewritten where the store's locks span the nodes.
pub fn holes_are_safe(cluster: &Arc<Cluster>) {
    let rewrites = if cluster.store() == Store::Slow { "0" } else { "1" };
    pass(&Job::on(cluster, &TWO_NODES, 2).env("STORE_REWRITES", rewrites), "holes");
}

/// Only MooseFS lets a node open a file that another has deleted, so elsewhere it takes a hint.
pub fn opens_are_deferred(cluster: &Arc<Cluster>) {
    let job = || Job::on(cluster, &TWO_NODES, 2);
    let hinted = job().hint("romio_no_indep_rw", cluster.store() != Store::MooseFs);
    pass_one(&hinted, "deferred_opens", "ranks_that_only_take_part_open_nothing");
    pass_one(&job(), "deferred_opens", "a_first_access_after_a_rename_and_during_the_close");
    // There, a plain descriptor does not outlive such a delete either.
    if cluster.store() != Store::Slow {
        pass_one(&job(), "deferred_opens", "a_first_access_after_a_delete");
    }
}

/// With a progress thread, nonblocking collectives cross nodes, and every rank still sees its own writes.
pub fn progress_thread_serves(cluster: &Arc<Cluster>) {
    let job = || Job::on(cluster, &TWO_NODES, 2).env("ADIO_PROGRESS_THREAD", "1");
    pass(&job(), "progress_thread,own_writes,handover");
    models_hold(job(), Mode::Cached, 70, 40);
}

pub fn reading_ahead_shows_no_old_bytes(cluster: &Arc<Cluster>) {
    for mode in [Mode::Cached, Mode::Relaxed] {
        pass(&mode.apply(Job::on(cluster, &TWO_NODES, 2)), "reading_ahead");
    }
}

/// Under a path of its own: other jobs' data would count towards a small `adio_cache_size`, and so force flushes.
pub fn nodes_flush_together(cluster: &Arc<Cluster>) {
    pass(&Job::on(cluster, &TWO_NODES, 2).hint("adio_cache_path", "$TMPDIR/joint_flush"), "joint_flush");
}

/// Likewise under a path of its own.
pub fn full_caches_spill(cluster: &Arc<Cluster>) {
    let outcome = pass(&Job::on(cluster, &TWO_NODES, 2).hint("adio_cache_path", "$TMPDIR/spill"), "spill");
    assert!(outcome.warnings().is_empty(), "{outcome}");
}

pub fn models_hold_with_spills(cluster: &Arc<Cluster>) {
    let job = Job::on(cluster, &TWO_NODES, 2).hint("adio_cache_path", "$TMPDIR/spilling_models");
    let job = job.hint("adio_cache_size", "16K").hint("adio_cache_flush", "onclose").env("ADIO_LOG", "1");
    let outcome = models_hold_in_grains(job, Mode::Relaxed, 60, 80, 29);
    assert!(outcome.stderr.contains("wait in a spill"), "{outcome}");
}

pub fn nodes_read_for_each_other(cluster: &Arc<Cluster>, hosts: &[&str], has_progress_thread: bool) {
    let job =
        || cached(Job::on(cluster, hosts, 2)).env("ADIO_PROGRESS_THREAD", if has_progress_thread { "1" } else { "" });
    pass(&job(), "joint_reading");
    let alone = pass_one(&job().env("ADIO_LOG", "1"), "joint_reading", "one_rank_reads_alone");
    assert_eq!(alone.stderr.matches("another node has not supplied").count(), 1, "{alone}");
}

/// A restart on the same nodes finds a renamed checkpoint where it was kept, and any other once it has been staged in.
pub fn restarts_read_from_their_nodes(cluster: &Arc<Cluster>) {
    let program = Program::c("cache/checkpoint.c").build();
    for (mode, is_staged) in [(Mode::Cached, false), (Mode::Relaxed, false), (Mode::Cached, true)] {
        let job = mode.apply(Job::on(cluster, &TWO_NODES, 2)).hint("adio_cache_keep", !is_staged);
        let [next, last] = ["next", "last"].map(|name| job.folder().join(name).to_str().unwrap().to_owned());
        let unpreloaded = Job::on(cluster, &TWO_NODES, 1).without_preload();
        job.run(&program, &["close", "12288", "0", &next]).success();
        cluster.on("node0", &format!("mv {next} {last}")).success();
        if is_staged {
            assert_eq!(
                unpreloaded.run(adio(), &["cache", "prefetch", &last]).success().stdout.matches(" kept ").count(),
                2
            );
        }
        let restart = job.env("ADIO_STATS", "1").run(&program, &["restart", "12288", "0", &last]).success();
        assert!(restart.stderr.contains(" hits, 0 misses"), "{mode:?}, staged: {is_staged}: {restart}");
        unpreloaded.run(adio(), &["cache", "discard", &last]).success();
    }
}

/// A killed job's file is refused on another node, and recovered by a restart on its own. One that lives is waited for.
pub fn marks_span_the_nodes(cluster: &Arc<Cluster>) {
    let job = |nodes: &[&str]| Job::on(cluster, nodes, 1).env("KIB", "1536").hint("cb_buffer_size", "256k");
    let cached = Mode::LazilyCached.apply(job(&TWO_NODES));
    let [next, last] = ["next", "last"].map(|name| cached.folder().join(name).to_str().unwrap().to_owned());
    let take = |job: &Job, steps: &[&str]| job.run(steps_program(), steps);
    let both = || job(&TWO_NODES);
    take(&cached, &["open", &next, "write", "1", "sync", "write", "2", "kill"]).failure();
    cluster.on("node0", &format!("mv {next} {last}")).success();
    let elsewhere = take(&job(&["node1"]), &["load", &last]).success();
    assert!(elsewhere.stdout.starts_with("refused: ") && elsewhere.stdout.contains("cached on node0:"), "{elsewhere}");
    assert_eq!(take(&both(), &["load", &last]).success().stdout, "generation 2\n");

    let parking = Mode::Relaxed.apply(both()).hint("adio_cache_flush", "manual").hint("adio_cache_copies", 2);
    let steps = ["open", &next, "write", "3", "close", "rename", &next, &last, "open", &next, "write", "4", "close"];
    take(&parking, &steps).success();
    let restart = take(&job(&["node1"]), &["load", &last, "load", &next]).success();
    assert_eq!(restart.stdout, "generation 3\ngeneration 4\n");
    let adio_cache = |arguments| cluster.on("node0", &format!("{} cache {arguments} {last} {next}", adio().display()));
    ["flush", "status"].into_iter().for_each(|action| drop(adio_cache(action).success()));
}

/// Both models hold: ranks that keep to their own bytes, and overlapping steps ordered by sync, barrier, sync.
pub fn models_hold(job: Job, mode: Mode, seed: usize, steps: usize) {
    // Each run of bytes may cost a round trip to the server.
    models_hold_in_grains(job, mode, seed, steps, 251);
}

fn models_hold_in_grains(job: Job, mode: Mode, seed: usize, steps: usize, grain: usize) -> Outcome {
    let job = seeded(mode.apply(job), seed + mode as usize).env("MODEL_STEPS", steps.to_string());
    let job = job.env("MODEL_SYNC", "1").env("MODEL_CLIENTS_CACHE", "1");
    let job = job.env("MODEL_GRAIN", grain.to_string()).env("MODEL_BYTES", "200000");
    let job = job.env("EXPECTED_HINTS", format!("adio_cache={}", mode.cache_hint()));
    let outcome = pass(&job, "in_effect,own_model,model");
    assert!(outcome.warnings().is_empty(), "{outcome}");
    outcome
}

/// The same on three nodes of two ranks.
pub fn models_hold_on_three_nodes(cluster: &Arc<Cluster>, mode: Mode, steps: usize) {
    let job = Job::on(cluster, &["node0", "node1", "node2"], 2);
    models_hold(job, mode, 10 * cluster.store() as usize, steps);
}

/// `MPI_File_get_info` shows what was measured, asked for and refused.
pub fn hints_tell_what_is_in_effect(cluster: &Arc<Cluster>) {
    let job = || Job::on(cluster, &TWO_NODES, 2);
    let reports = |job: Job, hints: &str| -> Outcome { pass(&job.env("EXPECTED_HINTS", hints), "in_effect") };

    let sieving = if cluster.store() == Store::Slow { "disable" } else { "enable" };
    reports(job().hint("romio_ds_write", "enable"), &format!("romio_ds_write={sieving}"));

    // The hint is untrue here, so data is at risk: the case looks at it only after a close and an open.
    reports(job().hint("adio_client_cache", "coherent"), "adio_client_cache=coherent");

    let outcome = reports(cached(job()).hint("adio_cache_path", cluster.path().display()), "adio_cache=disable");
    let warnings = outcome.warnings();
    assert_eq!(warnings.len(), TWO_NODES.len(), "{outcome}");
    assert!(warnings.iter().all(|warning| warning.contains("cannot cache in")), "{outcome}");
}
