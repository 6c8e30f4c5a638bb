//! Hints from outside the program, statistics and the trace, on a program that knows nothing of them.

use std::fs;

use adio_tests::{Job, Outcome, Program};
use serde_json::{Value, json};

use crate::cases::lazily_cached;

/// A name that would break naive JSON, and clear a terminal.
const AWKWARD: &str = "a\"\\\x1b[2J\né";

fn checkpoints(job: &Job, arguments: &[&str]) -> Outcome {
    job.run(Program::c("site/checkpoints.c").build(), arguments).success()
}

fn has_line(text: &str, words: &[&str]) -> bool {
    text.lines().any(|line| words.iter().all(|word| line.contains(word)))
}

#[test]
fn a_hints_file_treats_files_by_their_paths_and_warns_once() {
    let job = Job::new(2).env("ROMIO_HINTS", "site");
    let text = "\u{feff}cb_buffer_size = 16 MiB\r\ncb_node 2\r\n[*.chk]\r\nADIO_CACHE: on # big\r\nadio_cache_path $TMPDIR/mine";
    fs::write(job.folder().join("site"), text).unwrap();
    let root = job.tmpdir().join("mine");
    fs::create_dir(&root).unwrap();
    for (name, cached) in [("ufs:run.log", false), ("ufs:run.chk", true)] {
        let outcome = checkpoints(&job, &[name]);
        assert!(outcome.stdout.contains("cb_buffer_size=16777216\n"), "{outcome}");
        assert_eq!(
            [outcome.stdout.contains("adio_cache=enable"), outcome.stdout.contains(root.to_str().unwrap())],
            [cached; 2]
        );
        assert_eq!(outcome.stderr, "adio: warning: site:2: ignoring cb_node=2: no such hint; did you mean cb_nodes?\n");
    }
}

#[test]
fn a_variable_outlasts_the_programs_view_and_differences_are_explained() {
    let job = Job::new(2).env("ADIO_HINT_IND_RD_BUFFER_SIZE", "1M").env("ROMIO_PRINT_HINTS", "1");
    let outcome = checkpoints(&job, &["out", "ind_rd_buffer_size", "2M", "cb_nodes", "64", "romio_cb_read", "maybe"]);
    assert!(outcome.stdout.contains("ind_rd_buffer_size=1048576\n") && outcome.warnings().len() == 1, "{outcome}");
    assert!(has_line(&outcome.stderr, &["ind_rd_buffer_size = 1048576", "asked for 2M", "overrides"]), "{outcome}");
    assert!(has_line(&outcome.stderr, &["cb_nodes = 2", "asked for 64", "allow no more"]), "{outcome}");
    assert!(!outcome.stderr.contains("cb_nodes = 64"), "{outcome}");
}

#[test]
fn the_hints_of_romio_and_cray_mean_what_they_do_there() {
    let cray = "*.log:cb_buffer_size=1M,*.chk:cb_buffer_size=2M:cb_config_list=#*:1#:cb_align=2";
    let job = Job::new(2).env("ROMIO_HINTS", "site").env("MPICH_MPIIO_HINTS", cray).env("ROMIO_FSTYPE_FORCE", "gpfs:");
    fs::write(job.folder().join("site"), "ind_rd_buffer_size 17\nind_rd_buffer_size 4096\n").unwrap();
    let outcome = checkpoints(&job, &["run.chk", "cb_buffer_size", "4M", "stripe_size", "65536"]);
    let expected =
        ["ind_rd_buffer_size=17", "cb_buffer_size=2097152", "cb_nodes=1", "striping_unit=65536", "adio_driver=ufs"];
    for setting in expected {
        assert!(
            outcome.stdout.lines().any(|line| line == setting) && outcome.stderr.is_empty(),
            "{setting}: {outcome}"
        );
    }
}

#[test]
fn the_report_comes_once_and_keeps_the_name_as_text() {
    let outcome = checkpoints(&Job::new(2).env("ADIO_STATS", "1"), &[AWKWARD]);
    assert!(outcome.stderr.starts_with("adio: a\"\\\\u{1b}[2J\\né: 2 ranks"), "{outcome}");
    assert_eq!(outcome.stderr.matches("write_all  8 calls, 2 MiB in runs of 64 B\n").count(), 1, "{outcome}");
}

#[test]
fn json_lines_and_the_trace_add_up_over_runs() {
    let job = Job::new(2).nodes(2).hint("adio_cache", "enable").env("ADIO_STATS", "stats").env("ADIO_TRACE", "trace");
    for _ in 0..2 {
        assert_eq!(checkpoints(&job, &[AWKWARD]).stderr, "");
    }
    let read = |name| fs::read_to_string(job.folder().join(name)).unwrap();

    let records: Vec<Value> = read("stats").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [_, record] = &records[..] else { panic!("{records:?}") };
    let calls = json!({
        "write_all": { "calls": 8, "bytes": 2 << 20, "runs": 32768 },
        "read": { "calls": 2, "bytes": 512 << 10, "runs": 8192 },
    });
    assert_eq!(
        [&record["file"], &record["calls"], &record["cache"]["flushed_bytes"]],
        [&json!(AWKWARD), &calls, &json!(2 << 20)]
    );
    for part in ["copy", "exchange", "io"] {
        assert!(record["blocked_seconds"][part].as_f64() > Some(0.0), "{part}: {record}");
    }

    let events: Vec<Value> = serde_json::from_str(&format!("{}]", read("trace").trim_end_matches(",\n"))).unwrap();
    let slices = |name| events.iter().filter(move |event| event["name"] == name && event["args"]["file"] == AWKWARD);
    for process in [1, 2] {
        assert!(
            ["compute", "MPI_File_write_all"].iter().all(|&name| slices(name).any(|slice| slice["pid"] == process))
        );
    }
    assert!(slices("flush").count() >= 2 && slices("I/O").count() >= 2);
}

#[test]
fn a_small_lazy_cache_shows_its_hits_and_stalls() {
    let job = lazily_cached(Job::new(1)).hint("adio_cache_size", "600K").env("ADIO_STATS", "stats");
    let outcome = checkpoints(&job, &["out"]);
    assert!(outcome.stdout.contains(&format!("adio_cache_path={}\n", job.tmpdir().display())), "{outcome}");
    let record: Value = serde_json::from_slice(&fs::read(job.folder().join("stats")).unwrap()).unwrap();
    for figure in ["/cache/hits", "/cache/stalls", "/cache/flush_seconds", "/blocked_seconds/flush_wait"] {
        assert!(record.pointer(figure).and_then(Value::as_f64) > Some(0.0), "{figure}: {record}");
    }
}

#[test]
fn statistics_that_cannot_be_written_cost_a_warning() {
    let outcome = checkpoints(&Job::new(2).env("ADIO_STATS", "missing/stats"), &["out"]);
    assert!(
        matches!(outcome.warnings()[..], [warning] if warning.contains("missing/stats: No such file")),
        "{outcome}"
    );
}
