//! `coll_perf`, as its users run it.

use std::fs;

use adio_tests::{Job, Outcome, Program, coll_perf};
use serde_json::{Value, json};

fn run(job: &Job, arguments: &str) -> Outcome {
    job.run(coll_perf(), &arguments.split(' ').collect::<Vec<_>>())
}

fn job(ranks: usize) -> Job {
    Job::new(ranks).without_preload()
}

/// The first column of the table.
pub fn labels(outcome: &Outcome) -> Vec<&str> {
    outcome.stdout.lines().filter_map(|line| Some(line.split('|').nth(1)?.trim())).skip(2).collect()
}

#[test]
fn the_file_that_fname_names_holds_the_array() {
    let job = job(3);
    fs::write(job.folder().join("array"), [0xff; 9000]).unwrap();
    run(&job, "-fname array --size 5x7x11 --rounds 1").success();
    assert_eq!(fs::read(job.folder().join("array")).unwrap(), Vec::from_iter((0..385).flat_map(i32::to_ne_bytes)));
}

#[test]
fn a_comparison_prints_one_table_and_leaves_nothing() {
    let job = job(2);
    let outcome = run(&job, "--compare --size 32 --files 2 --sync --rounds 1").success();
    assert_eq!(labels(&outcome), ["the host's MPI-IO", "adio", "adio with the cache"]);
    assert!(!outcome.stderr.contains('%'), "a progress bar without a terminal: {outcome}");
    assert_eq!(fs::read_dir(job.folder()).unwrap().count(), 0);
}

#[test]
fn a_feature_that_is_off_says_so_in_table_json_and_chart() {
    let job = job(2);
    let arguments = "--layers adio,cache --size 16 --rounds 1 --hint adio_cache_path=/dev/null/missing";
    let label = "adio without the cache (off: adio_cache=enable)";
    assert_eq!(labels(&run(&job, arguments).success()), ["adio", label]);

    let outcome = run(&job, &format!("{arguments} --json --chart chart.svg")).success();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!([0, 1].map(|row| &report["results"][row]["off"]), [&json!({}), &json!({ "adio_cache": "enable" })]);
    assert_eq!(report["results"][1]["label"], label);
    let chart = fs::read_to_string(job.folder().join("chart.svg")).unwrap();
    assert!(chart.contains(label) && !chart.contains("with the cache"), "{chart}");
}

#[test]
fn a_hint_that_the_store_cannot_honour_is_off_too() {
    let outcome = run(&job(2), "--size 16 --rounds 1 --hint striping_factor=4 --sweep adio_cache=disable,relaxed");
    let expected = ["disable", "relaxed"].map(|mode| format!("adio, adio_cache={mode} (off: striping_factor=4)"));
    assert_eq!(labels(&outcome.success()), expected);
}

#[test]
fn a_sweep_gives_every_combination_as_json_and_as_a_chart() {
    let job = job(2);
    let sweeps = "--sweep cb_nodes=1,2 --sweep romio_cb_write=enable,disable --hint cb_buffer_size=4k";
    let workload = "--size 16 --files 2 --compute 0.05 --nonblocking --rounds 1";
    let outcome = run(&job, &format!("{sweeps} {workload} --json --chart sweep.svg")).success();
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let results = report["results"].as_array().unwrap();
    let hint = |key| results.iter().map(|result| result["hints"][key].as_str().unwrap()).collect::<Vec<_>>();
    assert_eq!(hint("cb_nodes"), ["1", "1", "2", "2"]);
    assert_eq!(hint("romio_cb_write"), ["enable", "disable", "enable", "disable"]);
    assert_eq!(hint("cb_buffer_size"), ["4096"; 4]);
    for result in results {
        let [seconds, bandwidth] = ["seconds", "mib_per_second"].map(|unit| result[unit]["write_end_to_end"].as_f64());
        assert!(seconds >= Some(0.05), "the pause counts from end to end: {result}");
        assert!((seconds.unwrap() * bandwidth.unwrap() * 32.0 - 1.0).abs() < 1e-9, "two files are 1/32 MiB: {result}");
    }
    let chart = fs::read_to_string(job.folder().join("sweep.svg")).unwrap();
    assert!(chart.contains("adio, cb_nodes=2, romio_cb_write=disable"), "{chart}");
}

#[test]
fn one_wrong_byte_fails_the_run() {
    let job = job(2).preload(Program::c("benchmarks/spoil_writes.c").shared().build());
    let outcome = run(&job, "--layers host --size 8").failure();
    assert!(outcome.stderr.contains("mismatch: element 4 is 5, and should be 4"), "{outcome}");
}

#[test]
fn bad_input_is_refused_once_with_its_cause() {
    let job = job(2);
    std::os::unix::fs::symlink("elsewhere", job.folder().join("link")).unwrap();
    for (arguments, cause) in [
        ("--size 4x4", "expected one positive number"),
        ("--sweep cb_nodes=1,many", "cb_nodes=many: expected"),
        ("--size 1", "too small for a grid"),
        ("--size 99999999999", "smaller than 8 GiB"),
        ("--size 8 -fname missing/file", "missing/file"),
        ("--size 8 -fname ufs:link", "not a regular file"),
    ] {
        let outcome = run(&job, arguments).failure();
        assert_eq!(outcome.stderr.matches(cause).count(), 1, "{outcome}");
    }
}
