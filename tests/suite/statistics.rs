//! The statistics of programs whose every call is known.

use std::fs;
use std::path::Path;

use adio_tests::{Job, Outcome, Program, SlowFs};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cases::{cached, lazily_cached, two_phase};

/// What each rank moves in a step.
pub const BYTES: u64 = 256 << 10;

/// Takes the `steps` of `programs/statistics/steps.c`.
pub fn take(job: &Job, steps: &str) -> Outcome {
    job.run(Program::c("statistics/steps.c").build(), &Vec::from_iter(steps.split(' ')))
}

fn lines_of(job: &Job) -> Vec<Value> {
    let text = fs::read_to_string(job.folder().join("stats")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn records(job: Job, steps: &str) -> Vec<Value> {
    let job = job.env("ADIO_STATS", "stats");
    take(&job, steps).success();
    lines_of(&job)
}

/// The line of the first close.
fn record(job: Job, steps: &str) -> Value {
    records(job, steps).swap_remove(0)
}

fn calls_and_bytes(figures: &Value) -> [u64; 2] {
    ["calls", "bytes"].map(|key| figures[key].as_u64().unwrap_or(0))
}

fn rows(list: &Value, keys: &[&str]) -> Value {
    list.as_array().unwrap().iter().map(|row| Value::from_iter(keys.iter().map(|&key| row[key].clone()))).collect()
}

fn open_in(folder: &Path) -> String {
    format!("open={}/out", folder.display())
}

/// A store that can be mapped, and where one sync serves a node.
fn in_memory() -> TempDir {
    TempDir::new_in("/dev/shm").unwrap()
}

#[test]
fn each_call_is_counted_under_its_name_with_its_job() {
    let job = Job::new(2).env("SLURM_JOB_ID", "").env("PBS_JOBID", "4711.\"head");
    let store = in_memory();
    let record = record(job, &format!("{} write_at iwrite_at split sync read_at sync close", open_in(store.path())));
    assert_eq!(
        [&record["job"], &record["syncs"], &record["store"]["sync"]["calls"]],
        [&json!("4711.\"head"), &json!(4), &json!(2)]
    );

    let routines = record["routines"].as_object().unwrap();
    let seen: Vec<_> = routines.iter().map(|(name, it)| (name.as_str(), calls_and_bytes(it))).collect();
    let (transfer, once) = ([2, 2 * BYTES], [2, 0]);
    let expected = [
        ("MPI_File_close", once),
        ("MPI_File_iwrite_at", transfer),
        ("MPI_File_open", once),
        ("MPI_File_read_at", transfer),
        ("MPI_File_sync", [4, 0]),
        ("MPI_File_write_at", transfer),
        ("MPI_File_write_at_all_begin", transfer),
        ("MPI_File_write_at_all_end", once),
    ];
    // A wait for a request that has ended already is no wait.
    assert_eq!(Vec::from_iter(seen.into_iter().filter(|(name, _)| *name != "MPI_Wait")), expected);
    let by_routine: f64 = routines.values().map(|it| it["blocked_seconds"].as_f64().unwrap()).sum();
    assert!((by_routine - record["blocked_seconds"]["total"].as_f64().unwrap()).abs() < 1e-6, "{record}");
}

#[test]
fn the_route_explains_the_calls_that_reach_the_store() {
    let store = SlowFs::mount(1000, 0);
    let steps = format!("{} write_all=2048 close", open_in(&store.path()));
    let keys = ["call", "direction", "route", "reason", "calls", "bytes"];

    let merged = record(Job::new(2).hint("cb_nodes", 1), &steps);
    let reason = "calls are dear, and its runs are shorter than a round";
    assert_eq!(
        rows(&merged["routes"], &keys)[0],
        json!(["collective", "write", "two-phase if dense", reason, 2, 2 * BYTES])
    );
    assert_eq!(merged["two_phase"], json!({ "writes": 2, "reads": 0 }));
    assert_eq!(calls_and_bytes(&merged["store"]["write"]), [1, 2 * BYTES]);
    assert_eq!(rows(&merged["store"]["write"]["sizes"], &["calls"]), json!([[0], [0], [1], [0], [0]]));

    let apart = record(Job::new(2).hint("romio_cb_write", "disable").hint("romio_ds_write", "disable"), &steps);
    let expected = json!([["collective", "alone", 2], ["independent", "run by run", 2]]);
    assert_eq!(rows(&apart["routes"], &["call", "route", "calls"]), expected);
    assert_eq!(apart["two_phase"]["writes"], 0);
    assert_eq!(calls_and_bytes(&apart["store"]["write"]), [256, 2 * BYTES]);
    assert_eq!(apart["store"]["write"]["sizes"][0], json!({ "from_bytes": 0, "calls": 256 }));
}

#[test]
fn mappings_queues_and_locks_count_as_the_stores_calls() {
    let plain = record(Job::new(1), "open=out write_at close");
    assert_eq!(Vec::from_iter(plain["store"].as_object().unwrap().keys()), ["write"]);
    let store = in_memory();
    let mapped = record(Job::new(2), &format!("{} write=64 close", open_in(store.path())));
    assert_eq!(calls_and_bytes(&mapped["store"]["map_write"]), [2, 2 * (2 * BYTES - 64)], "{mapped}");

    let queued = record(Job::new(1), "open=aio:out iwrite_at close");
    assert_eq!(rows(&queued["routes"], &["call", "route"]), json!([["nonblocking", "store's queue"]]));
    assert_eq!(calls_and_bytes(&queued["store"]["write"]), [1, BYTES]);

    let locked = record(Job::new(2), "open=out atomic split close");
    assert_eq!(rows(&locked["routes"], &["route", "calls"]), json!([["locked", 2], ["run by run", 2]]));
    assert_eq!([&locked["store"]["lock"]["calls"], &locked["past_cache"]], [&json!(2), &json!([])]);
}

#[test]
fn writes_past_the_cache_say_why() {
    let two_nodes = || Job::new(2).nodes(2);
    let full = lazily_cached(Job::new(1)).hint("adio_cache_size", "256K");
    let homeless = cached(Job::new(1)).hint("adio_cache_path", "/dev/null/cache");
    let cases = [
        (cached(Job::new(2)), "write_at atomic write_at", "atomic mode", 2 * BYTES, 2 * BYTES),
        (cached(two_nodes()), "write_all=64 write_at iwrite_at", "only two-phase writes", 4 * BYTES, 2 * BYTES),
        (two_nodes().hint("adio_cache", "relaxed"), "write_at write_all=8", "short runs", 2 * BYTES, 2 * BYTES),
        (full, "write_at open=second write_at close", "was full", BYTES, 0),
        (homeless, "write_at", "there is no cache: ", BYTES, 0),
    ];
    for (job, steps, reason, past, taken) in cases {
        let record = record(job, &format!("open=out {steps} close"));
        let [cause] = &record["past_cache"].as_array().unwrap()[..] else { panic!("{steps}: {record}") };
        assert!(cause["reason"].as_str().unwrap().contains(reason), "{steps}: {record}");
        assert_eq!([&cause["bytes"], &record["cache"]["written_bytes"]], [past, taken], "{steps}: {record}");
    }
}

/// The store takes a second for each MiB.
fn deferring(job: Job) -> (Job, SlowFs) {
    (lazily_cached(job).hint("adio_cache_close", "deferred"), SlowFs::mount(1, 0))
}

#[test]
fn a_deferred_flush_is_reported_when_it_ends_and_the_lines_add_up() {
    let (job, store) = deferring(two_phase(Job::new(4).nodes(2)));
    // The program goes on only once it has read of an end.
    let records = records(job, &format!("{} write_all=4096 close await=after_close", open_in(&store.path())));
    let (ends, closes): (Vec<_>, Vec<_>) = records.iter().partition(|record| record.get("after_close").is_some());
    let [close] = closes[..] else { panic!("{records:?}") };
    let sum = |figure| records.iter().filter_map(|record| record.pointer(figure)?.as_u64()).sum::<u64>();
    let figures = ["/cache/written_bytes", "/cache/flushed_bytes", "/store/write/bytes"];
    assert_eq!(figures.map(sum), [4 * BYTES; 3], "{records:?}");
    assert!((1..=4 * BYTES).contains(&sum("/after_close/cached_bytes")), "{records:?}");
    for end in ends {
        assert!(close.as_object().unwrap().keys().all(|key| end.get(key).is_some()), "{end}");
        assert_eq!([&end["file"], &end["after_close"]["error"]], [&close["file"], &Value::Null]);
    }
}

#[test]
fn a_node_tells_once_of_its_flush_and_of_the_wait_for_it() {
    let (job, store) = deferring(Job::new(2).env("ADIO_STATS", "1").env("SLURM_JOB_ID", "17"));
    let outcome = take(&job, &format!("{} write_at write_at write_at close", open_in(&store.path()))).success();
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert!(lines[0].ends_with(", job 17") && outcome.stderr.matches("after the close").count() == 1, "{outcome}");
    let words = ["/out: the flush of ", " ended ", " after the close; MPI_Finalize waited "];
    assert!(words.iter().all(|word| lines[lines.len() - 1].contains(word)), "{outcome}");
}

#[test]
fn a_flush_that_leaves_data_cached_says_so() {
    let job = cached(Job::new(1)).hint("adio_cache_flush", "manual");
    let [_, end] = &records(job, "open=out write_at close")[..] else { panic!("expected two lines") };
    assert_eq!([&end["after_close"]["cached_bytes"], &end["cache"]["flushed_bytes"]], [BYTES, 0]);
    assert_eq!(end["after_close"]["error"], "nobody has asked for the flush");
}
