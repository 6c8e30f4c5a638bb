//! Kills a job, and then its recovery, before each call to the node's storage and to the store.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::atomic::AtomicU64;

use adio_core::Direction;
use nix::sys::signal::{Signal, raise};

use super::faults::{MIXED, SCATTERED, SMALL, Scenario, assert_holds, play};
use super::*;

const HOME: &str = "ADIO_TEST_VICTIM_HOME";
const FATAL_CALL: &str = "ADIO_TEST_VICTIM_CALL";

/// In the process that [`survives`] starts, runs `life` on a rig that kills the process, and exits.
pub fn be_victim(life: impl FnOnce(Rig)) {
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
pub fn survives(rig: &Rig, nth: u64) -> bool {
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim
        .args([std::thread::current().name().unwrap(), "--exact"])
        .env(HOME, &rig.home)
        .env(FATAL_CALL, nth.to_string());
    let output = victim.output().unwrap();
    assert!(output.status.success() || output.status.signal() == Some(libc::SIGKILL), "{output:?}");
    output.status.success()
}

fn every_returned_write_is_recovered(scenario: Scenario, policy: &str) {
    be_victim(|rig| {
        let mut tally = fs::File::create(rig.path("steps")).unwrap();
        play(&rig.with(&[SMALL, ("adio_cache_flush", policy)]), scenario, || tally.write_all(b".").unwrap()).unwrap();
    });
    let mut rescues = 0;
    for nth in 1.. {
        let rig = Rig::new(&[]);
        let has_survived = survives(&rig, nth);
        let (steps, entries) = (rig.stored("steps").len(), rig.recover(false));
        assert_holds(&rig, scenario, steps, &format!("killed at call {nth}: {entries:?}"));
        rescues += entries.iter().filter(|entry| entry.status == Status::Flushed).count();
        rig.assert_tidy();
        if has_survived {
            assert!(steps == scenario.steps.len() && rescues > 20, "{rescues} rescues");
            break;
        }
    }
}

#[test]
fn a_job_that_flushes_at_once_is_killed_at_every_step() {
    every_returned_write_is_recovered(MIXED, "immediate");
}

#[test]
fn a_job_that_flushes_on_close_is_killed_at_every_step() {
    every_returned_write_is_recovered(MIXED, "onclose");
}

#[test]
fn a_job_that_spills_is_killed_at_every_step() {
    every_returned_write_is_recovered(SCATTERED, "onclose");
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

/// The victim dies inside each of the node's locks in turn, since it makes its calls while it holds them.
fn a_member_outlives_another(scenario: Scenario) {
    be_victim(|rig| {
        let mut tally = fs::File::create(rig.path("steps")).unwrap();
        play(&rig.with(&[SMALL]), scenario, || tally.write_all(b".").unwrap()).unwrap();
    });
    for nth in 1.. {
        let rig = Rig::new(&[SMALL, ON_CLOSE]);
        let survivor = if scenario.spills { rig.spilling() } else { rig.clone() }.open("file");
        let has_survived = survives(&rig, nth);
        let seen = read(&survivor, 0, 99_999);
        // Rewriting what it has seen takes every lock, and more room than there is.
        survivor.write_at(0, &seen).and_then(|()| survivor.close()).unwrap();
        assert!(rig.stored("file") == seen, "killed at call {nth}");
        assert_holds(&rig, scenario, rig.stored("steps").len(), &format!("killed at call {nth}"));
        rig.assert_tidy();
        if has_survived {
            assert!(nth > 40);
            break;
        }
    }
}

#[test]
fn a_member_outlives_another_that_is_killed_at_any_step() {
    a_member_outlives_another(MIXED);
}

#[test]
fn a_member_outlives_another_that_is_killed_at_any_step_of_spilling() {
    a_member_outlives_another(SCATTERED);
}

#[test]
fn the_space_of_a_dead_job_is_written_off() {
    be_victim(|rig| {
        let file = rig.with(&[SMALL, ON_CLOSE]).open("dead");
        file.write_at(0, &pattern(0, 16 * KIB)).unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    let rig = Rig::new(&[SMALL, ON_CLOSE]);
    let survivor = rig.open("file");
    assert!(!survives(&rig, u64::MAX));
    survivor.write_at(0, b"past").and_then(|()| survivor.write_at(4, b"cached")).unwrap();
    assert_eq!(rig.stored("file"), b"past");
    survivor.close().unwrap();
    assert_eq!(statuses(&rig.recover(false)), [Status::Flushed]);
}

#[test]
fn what_a_dead_job_has_held_back_is_flushed_by_another() {
    be_victim(|rig| {
        let file = rig.open("file");
        file.write_at(0, b"held").unwrap();
        file.cache().unwrap().hold_back();
        raise(Signal::SIGKILL).unwrap();
    });
    let rig = Rig::new(&[]);
    let (survivor, start) = (rig.open("file"), std::time::Instant::now());
    assert!(!survives(&rig, u64::MAX));
    while rig.stored("file") != b"held" {
        assert!(start.elapsed().as_secs() < 60, "nothing flushes it");
        std::thread::yield_now();
    }
    survivor.close().unwrap();
}

#[test]
fn a_reader_neither_waits_for_a_dead_writer_nor_keeps_its_cache_live() {
    be_victim(|rig| {
        let file = rig.with(&[ON_CLOSE]).open("file");
        file.write_at(0, b"new").unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    let rig = Rig::new(&[]);
    fs::write(rig.path("file"), b"old").unwrap();
    let reader = rig.open_to_read("file");
    assert!(!survives(&rig, u64::MAX));
    assert_eq!(read(&reader, 0, 9), b"old");
    assert_eq!((statuses(&rig.recover(false)), read(&reader, 0, 9)), (vec![Status::Flushed], b"new".to_vec()));
}

/// In a process of its own, since it takes every descriptor.
#[test]
fn an_open_that_takes_the_last_descriptor_stays_coherent() {
    be_victim(|rig| {
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 64, 64).unwrap();
        let member = rig.with(&[ON_CLOSE]).open("file");
        member.write_at(0, b"older").unwrap();
        let mut hoard: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
        hoard.pop();
        let late = rig.open("file");
        late.write_at(0, b"new").and_then(|()| close(&[late, member])).unwrap();
    });
    let rig = Rig::new(&[]);
    assert!(survives(&rig, u64::MAX));
    assert_eq!(rig.stored("file"), b"newer");
}

#[test]
fn the_last_member_flushes_what_a_dead_one_wrote_during_its_close() {
    be_victim(|rig| {
        let file = rig.with(&[ON_CLOSE]).open("file");
        file.write_at(3, b"two").unwrap();
        raise(Signal::SIGKILL).unwrap();
    });
    let (rig, gate) = (Rig::new(&[ON_CLOSE]), Gate::holding(&[Call::Write]));
    let last = rig.over(gate.clone()).open("file");
    last.write_at(0, b"one").unwrap();
    std::thread::scope(|scope| {
        let closing = scope.spawn(|| last.close());
        gate.wait_until_held(1);
        assert!(!survives(&rig, u64::MAX));
        gate.open();
        closing.join().unwrap().unwrap();
    });
    assert_eq!(rig.stored("file"), b"onetwo");
    rig.assert_tidy();
}
