//! MPI programs on every driver and plugin.

use std::fs;
use std::path::Path;

use adio_tests::{Job, Outcome, Program, coll_perf};

use crate::plugins::{Site, manuals_plugin};

const UNIT: usize = 20_000;
const MEMBERS: usize = 3;

fn job(site: &Site, ranks: usize, nodes: usize) -> Job {
    Job::new(ranks).nodes(nodes).env("ADIO_PLUGIN_PATH", site.path("plugins"))
}

/// Runs `coll_perf`, which checks every byte, on `driver` with and without the cache: with blocking calls on two
/// nodes, then with nonblocking ones on one. The file of the last run stays, as `data`.
fn carry_coll_perf(site: &Site, driver: &str) -> Job {
    let run = |job: Job, more: &[&str]| {
        let job = job.without_preload().env("ROMIO_PRINT_HINTS", "1");
        let line = format!(
            "-fname {driver}:data --size 37x41x43 --rounds 1 --sweep adio_cache=disable,enable,relaxed \
             --hint cb_buffer_size=64k --hint striping_unit={UNIT} --hint striping_factor={MEMBERS}"
        );
        let outcome = job.run(coll_perf(), &[&line.split(' ').collect::<Vec<_>>(), more].concat()).success();
        for in_effect in [&format!("adio_driver = {driver}"), "adio_cache = disable", "adio_cache = enable"] {
            assert!(outcome.stderr.contains(in_effect), "no `{in_effect}`: {outcome}");
        }
        let stripes_in_vain = ["lustre", "beegfs"].contains(&driver);
        assert_eq!(!outcome.warnings().is_empty(), stripes_in_vain, "{outcome}");
        assert!(outcome.warnings().iter().all(|warning| warning.contains("striping was not applied")), "{outcome}");
        job
    };
    run(job(site, 3, 2), &[]);
    run(job(site, 2, 1), &["--nonblocking"])
}

#[test]
fn every_built_in_driver_carries_coll_perf() {
    let site = Site::new();
    for driver in ["ufs", "aio", "nfs", "lustre", "beegfs"] {
        carry_coll_perf(&site, driver);
    }
}

#[test]
fn the_c_example_carries_coll_perf_and_deals_out_the_file() {
    let job = carry_coll_perf(&Site::new(), "stripe");
    let manifest = fs::read_to_string(job.folder().join("data")).unwrap();
    let lengths: Vec<_> = manifest.lines().skip(1).map(|member| Path::new(member).metadata().unwrap().len()).collect();
    let stripes = 37 * 41 * 43 * 4 / UNIT;
    assert_eq!((lengths.len(), lengths.iter().sum()), (MEMBERS, 37 * 41 * 43 * 4));
    assert!(lengths.iter().all(|&length| length as usize >= stripes / MEMBERS * UNIT), "{lengths:?}");
}

#[test]
fn the_rust_example_carries_coll_perf_and_keeps_two_copies() {
    let job = carry_coll_perf(&Site::new(), "mirror");
    let [first, second] = ["data", "data.mirror"].map(|name| fs::read(job.folder().join(name)).unwrap());
    assert!(first.len() == 37 * 41 * 43 * 4 && first == second);
}

fn use_plugin(job: &Job, arguments: &[&str]) -> Outcome {
    let outcome = job.run(Program::c("drivers/plugin_user.c").build(), arguments).success();
    assert_eq!(job.folder().read_dir().unwrap().count(), 0, "a file was left: {outcome}");
    outcome
}

#[test]
fn a_plugin_without_locks_gets_atomic_mode_and_shared_pointers_and_is_told_of_the_end() {
    let site = Site::new();
    let with_finish = "static int finish(void) { return write(1, \"finished\\n\", 9) == 9 ? 0 : -EIO; }
        const adio_plugin *adio_plugin_entry(void) {
            static const adio_plugin table = { .finish = finish,";
    let entry = "const adio_plugin *adio_plugin_entry(void) {\n    static const adio_plugin table = {";
    site.install("demo", &manuals_plugin(entry, with_finish));
    let outcome = use_plugin(&job(&site, 2, 2), &["demo:data"]);
    assert_eq!(["opened", "finished"].map(|word| outcome.stdout.matches(word).count()), [2, 2], "{outcome}");
}

#[test]
fn a_plugin_that_is_missing_or_unfit_fails_the_open_on_every_rank() {
    let site = Site::new();
    site.install("newer", &manuals_plugin("ADIO_PLUGIN_VERSION", "ADIO_PLUGIN_VERSION + 1"));
    site.install("senseless", &manuals_plugin("    return 0;", "    return 7 * !!options->node_rank;"));
    for (arguments, words) in [
        (&["stripe:data", "1"][..], "has no such driver or plugin"),
        (&["stripe:data", "0"], "the same plugins"),
        (&["newer:data"], "interface version 2"),
        (&["senseless:data"], "returned 7"),
    ] {
        let outcome = use_plugin(&job(&site, 2, 1), arguments);
        assert_eq!(outcome.stdout.matches(words).count(), 2, "{outcome}");
    }
}
