//! Kills a job, and then its recovery, before each call to the node's storage and to the store.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::AtomicU64;

use adio_core::Direction;
use nix::sys::signal::{Signal, raise};

use super::faults::{SCENARIO, SMALL, assert_holds, play};
use super::*;

const HOME: &str = "ADIO_TEST_VICTIM_HOME";
const FATAL_CALL: &str = "ADIO_TEST_VICTIM_CALL";

/// In the process that [`survives`] starts, runs `life` on a rig that kills the process, and exits.
fn be_victim(life: impl FnOnce(Rig)) {
    let (Some(home), Ok(fatal)) = (std::env::var_os(HOME), std::env::var(FATAL_CALL)) else { return };
    let calls_left = AtomicU64::new(fatal.parse().unwrap());
    let tick = Arc::new(move |_| {
        if calls_left.fetch_sub(1, SeqCst) == 1 {
            raise(Signal::SIGKILL)?;
        }
        Ok(())
    });
    let rig = Rig { faults: FaultHook(Some(tick.clone())), ..Rig::at(home.as_ref()) };
    life(rig.over(Arc::new(move |_, _| tick(Direction::Write).map_err(|cause| Error::system("die", cause)))));
    std::process::exit(0);
}

/// Starts the calling test again as a victim that dies at its `nth` call, if it makes so many.
fn survives(rig: &Rig, nth: u64) -> bool {
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim
        .args([std::thread::current().name().unwrap(), "--exact"])
        .env(HOME, &rig.home)
        .env(FATAL_CALL, nth.to_string());
    let output = victim.output().unwrap();
    assert!(output.status.success() || output.status.signal() == Some(libc::SIGKILL), "{output:?}");
    output.status.success()
}

fn every_returned_write_is_recovered(policy: &str) {
    be_victim(|rig| {
        let mut tally = fs::File::create(rig.path("steps")).unwrap();
        play(&rig.with(&[SMALL, ("adio_cache_flush", policy)]), || tally.write_all(b".").unwrap()).unwrap();
    });
    let mut rescues = 0;
    for nth in 1.. {
        let rig = Rig::new(&[]);
        let has_survived = survives(&rig, nth);
        let (steps, entries) = (rig.stored("steps").len(), rig.recover(false));
        assert_holds(&rig, steps, &format!("killed at call {nth}: {entries:?}"));
        rescues += entries.iter().filter(|entry| entry.status == Status::Flushed).count();
        rig.assert_tidy();
        if has_survived {
            assert!(steps == SCENARIO.len() && rescues > 20, "{rescues} rescues");
            break;
        }
    }
}

#[test]
fn a_job_that_flushes_at_once_is_killed_at_every_step() {
    every_returned_write_is_recovered("immediate");
}

#[test]
fn a_job_that_flushes_on_close_is_killed_at_every_step() {
    every_returned_write_is_recovered("onclose");
}

#[test]
fn a_recovery_is_killed_at_every_step() {
    be_victim(|rig| drop(rig.recover(false)));
    let (old, mut model) = (pattern(9, 4000), Vec::new());
    let writes: Vec<_> = (0..8).map(|run| (run * 900 + run % 2 * 300, pattern(run, 700))).collect();
    apply(&mut model, 0, &old);
    writes.iter().for_each(|(offset, data)| apply(&mut model, *offset, data));
    for nth in 1.. {
        let rig = Rig::new(&[]);
        fs::write(rig.path("file"), &old).unwrap();
        rig.orphan("file", &writes.iter().map(|(offset, data)| (*offset as u64, &data[..])).collect::<Vec<_>>());
        let has_survived = survives(&rig, nth);
        let entries = rig.recover(false);
        assert!(rig.stored("file") == model, "killed at call {nth}: {entries:?}");
        rig.assert_tidy();
        if has_survived {
            assert!(nth > 20);
            break;
        }
    }
}
