//! The example `heat` is killed, and its restart ends where an undisturbed solver does.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::time::Duration;

use adio_tests::{Job, heat};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Four whole blocks and a part of one.
const SIDE: usize = 37;
const INTERVAL: usize = 3;
const HEADER: usize = 24;
const SLOT: usize = 8 * SIDE * SIDE;

/// The plate by columns after so many steps, and its middle row at each checkpoint.
fn solved(steps: usize) -> (Vec<f64>, Vec<f64>) {
    let (mut plate, mut history) = (vec![0.0; SIDE * SIDE], Vec::new());
    for step in 1..=steps {
        // Both count from the frame around the plate.
        let at = |row: usize, column: usize| match (row, column) {
            (_, 0) => 100.0,
            (1..=SIDE, 1..=SIDE) => plate[(column - 1) * SIDE + row - 1],
            _ => 0.0,
        };
        let cell =
            |row, column| (at(row, column - 1) + at(row, column + 1) + at(row - 1, column) + at(row + 1, column)) / 4.0;
        plate = (1..=SIDE).flat_map(|column| (1..=SIDE).map(move |row| cell(row, column))).collect();
        if step % INTERVAL == 0 || step == steps {
            history.extend(plate.iter().skip(SIDE / 2).step_by(SIDE));
        }
    }
    (plate, history)
}

fn numbers(bytes: &[u8]) -> Vec<f64> {
    bytes.chunks(8).map(|bytes| f64::from_ne_bytes(bytes.try_into().unwrap())).collect()
}

/// The number of checkpoints that the header tells of.
fn checkpoints(job: &Job) -> usize {
    let mut bytes = [0; 8];
    _ = File::open(job.folder().join("heat.state")).and_then(|file| file.read_exact_at(&mut bytes, 16));
    usize::from_ne_bytes(bytes)
}

/// Kills a rank in the middle of whatever it does, after a few checkpoints.
fn run_and_kill(job: &Job) {
    let mut command = job.command("sh");
    command.args(["-c", r#"echo $$ >>pids; exec "$0" "$@""#]).arg(heat());
    command.args([SIDE, usize::MAX, INTERVAL].map(|number| number.to_string()));
    let mut launcher = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while checkpoints(job) < 15 {
        assert_eq!(launcher.try_wait().unwrap(), None, "the solver has ended by itself");
        std::thread::sleep(Duration::from_millis(5));
    }
    for pid in fs::read_to_string(job.folder().join("pids")).unwrap().lines() {
        // The launcher may have been quicker.
        _ = kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL);
    }
    assert!(!launcher.wait().unwrap().success());
}

fn assert_restarts(job: &Job) {
    let steps = checkpoints(job) * INTERVAL + 10;
    let arguments = [SIDE, steps, INTERVAL].map(|number| number.to_string());
    let outcome = job.run(heat(), &arguments.each_ref().map(String::as_str)).success();
    assert!(outcome.stdout.starts_with("restarting at step ") && outcome.stdout.contains("\nwrote "), "{outcome}");

    let [state, history] = ["heat.state", "heat.history"].map(|name| fs::read(job.folder().join(name)).unwrap());
    let slot = &state[HEADER + (checkpoints(job) - 1) % 2 * SLOT..][..SLOT];
    assert!((numbers(slot), numbers(&history)) == solved(steps), "{outcome}");
}

#[test]
fn a_restart_on_fewer_ranks_ignores_a_torn_checkpoint() {
    let (killed, job) = (Job::new(3).without_preload(), Job::new(2).without_preload());
    run_and_kill(&killed);
    let [state, history] = ["heat.state", "heat.history"].map(|name| {
        fs::rename(killed.folder().join(name), job.folder().join(name)).unwrap();
        File::options().write(true).open(job.folder().join(name)).unwrap()
    });
    state.write_all_at(&[0xff; SLOT / 2], (HEADER + checkpoints(&job) % 2 * SLOT) as u64).unwrap();
    history.write_all_at(&[0xff; 100], history.metadata().unwrap().len()).unwrap();
    assert_restarts(&job);

    let refusal = job.run(heat(), &["40"]).failure();
    assert!(refusal.stderr.contains("a side of 37, not 40"), "{refusal}");
}

#[test]
fn a_restart_on_two_nodes_finds_what_their_caches_held() {
    let job = Job::new(3).nodes(2).without_preload().hint("adio_cache", "enable").hint("adio_cache_flush", "onclose");
    run_and_kill(&job);
    assert_restarts(&job);
}
