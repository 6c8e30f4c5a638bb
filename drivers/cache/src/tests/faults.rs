//! Fails the Nth call to the store and to the node's storage, once and for good, for every N of a scenario.

use std::iter::StepBy;
use std::ops::RangeFrom;
use std::sync::atomic::AtomicU64;

use adio_core::Direction;

use super::*;

#[derive(Clone, Copy)]
pub enum ScenarioStep {
    Write(usize, usize),
    WriteStrided(Strided),
    WriteInStep(Strided),
    Read,
    FlushTogether,
    Sync,
    Resize(usize),
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub steps: &'static [ScenarioStep],
    pub spills: bool,
}

/// Overwrites, a write larger than the cache, and each kind of drain.
pub const MIXED: Scenario = Scenario {
    spills: false,
    steps: &[
        ScenarioStep::Write(0, 3000),
        ScenarioStep::Write(1000, 500),
        ScenarioStep::Read,
        ScenarioStep::Write(9000, 3000),
        ScenarioStep::WriteStrided(Strided { offset: 700, run: 900, stride: 1500, count: 6 }),
        ScenarioStep::Sync,
        ScenarioStep::Write(1200, 100),
        ScenarioStep::Write(2000, 20_000),
        ScenarioStep::Read,
        ScenarioStep::Resize(15_000),
        ScenarioStep::Write(14_000, 3000),
        ScenarioStep::WriteInStep(Strided { offset: 1000, run: 50, stride: 120, count: 5 }),
        ScenarioStep::Write(1100, 200),
        ScenarioStep::Write(14_500, 100),
    ],
};

/// More short runs than the cache holds, which leave the spill together, in part for a large write, and alone.
pub const SCATTERED: Scenario = Scenario {
    spills: true,
    steps: &[
        ScenarioStep::WriteStrided(Strided { offset: 0, run: 200, stride: 300, count: 120 }),
        ScenarioStep::Write(100, 500),
        ScenarioStep::Read,
        ScenarioStep::FlushTogether,
        ScenarioStep::WriteStrided(Strided { offset: 150, run: 220, stride: 400, count: 80 }),
        ScenarioStep::Write(40_000, 14_000),
        ScenarioStep::Write(1000, 5000),
        ScenarioStep::Read,
    ],
};
pub const SMALL: (&str, &str) = ("adio_cache_size", "16K");

/// The file after the scenario's first `steps`.
pub fn model_after(scenario: Scenario, steps: usize) -> Vec<u8> {
    let mut model = Vec::new();
    for (number, step) in scenario.steps.iter().copied().enumerate().take(steps) {
        match step {
            ScenarioStep::Write(offset, len) => apply(&mut model, offset, &pattern(number, len)),
            ScenarioStep::WriteStrided(runs) | ScenarioStep::WriteInStep(runs) => runs.apply(&mut model, number),
            ScenarioStep::Resize(size) => model.resize(size, 0),
            ScenarioStep::Read | ScenarioStep::FlushTogether | ScenarioStep::Sync => {}
        }
    }
    model
}

/// Runs the scenario up to its first error, and tells `done` of each step that returned.
pub fn play(rig: &Rig, scenario: Scenario, mut done: impl FnMut()) -> Result<()> {
    let ranks = if scenario.spills { rig.spilling() } else { rig.clone() }.try_open("file", 2)?;
    let played = scenario.steps.iter().copied().enumerate().try_for_each(|(number, step)| {
        let rank = &*ranks[number % 2];
        match step {
            ScenarioStep::Write(offset, len) => rank.write_at(offset as u64, &pattern(number, len))?,
            ScenarioStep::WriteStrided(runs) => runs.write_at_once(rank, number)?,
            ScenarioStep::WriteInStep(runs) => runs.write_one_by_one(rank, number)?,
            ScenarioStep::Read => {
                rank.read_cache().map_or(Ok(0), |cache| cache.prefetch(0..u64::MAX).wait())?;
                assert!(try_read(rank, 0, 99_999)? == model_after(scenario, number), "step {number}");
            }
            ScenarioStep::FlushTogether => drop(flush_together(rank, &rig.path("file"))?),
            ScenarioStep::Sync => rank.sync()?,
            ScenarioStep::Resize(size) => rank.resize(size as u64)?,
        }
        done();
        Ok(())
    });
    played.and(close(&ranks))
}

/// Asserts that the file holds the first `steps`, and of the next one any part.
#[track_caller]
pub fn assert_holds(rig: &Rig, scenario: Scenario, steps: usize, case: &str) {
    let (before, after) = (model_after(scenario, steps), model_after(scenario, steps + 1));
    let stored = fs::read(rig.path("file")).unwrap_or_default();
    let byte = |model: &[u8], at: usize| model.get(at).copied().unwrap_or(0);
    assert!((before.len().min(after.len())..=before.len().max(after.len())).contains(&stored.len()), "{case}");
    assert!(stored.iter().enumerate().all(|(at, held)| [byte(&before, at), byte(&after, at)].contains(held)), "{case}");
}

struct Countdown {
    nth: u64,
    lasts: bool,
    calls: AtomicU64,
}

impl Countdown {
    fn call(&self, errno: i32) -> io::Result<()> {
        let number = self.calls.fetch_add(1, SeqCst) + 1;
        if number == self.nth || (self.lasts && number > self.nth) {
            Err(io::Error::from_raw_os_error(errno))
        } else {
            Ok(())
        }
    }
}

/// `judge` is given the outcome of each run, and whether the fault lasted.
fn for_every_call(arm: impl Fn(&Rig, Arc<Countdown>) -> Rig + Sync, judge: impl Fn(&Result<()>, bool) + Sync) {
    let sweep = |scenario: Scenario, policy: &str, lasts: bool, calls: StepBy<RangeFrom<u64>>| {
        for nth in calls {
            let case = format!("{policy}, call {nth}, lasting: {lasts}, spilling: {}", scenario.spills);
            let rig = Rig::new(&[SMALL, ("adio_cache_flush", policy)]);
            let (fault, mut steps) = (Arc::new(Countdown { nth, lasts, calls: 0.into() }), 0);
            let outcome = play(&arm(&rig, fault.clone()), scenario, || steps += 1);
            judge(&outcome, lasts);
            assert!(outcome.is_err() || rig.stored("file") == model_after(scenario, steps), "{case}");
            // With an error or without, no write that returned is lost, and nothing stale comes back.
            // A journal that could not be written cannot vouch for the job's own flushes.
            let entries = rig.recover(lasts && outcome.as_ref().is_err_and(|error| error.errno() == Some(libc::EIO)));
            assert_holds(&rig, scenario, steps, &format!("{case}: {entries:?}"));
            if fault.calls.load(SeqCst) < nth {
                assert!(outcome.is_ok() && nth > 10, "{case}");
                break;
            }
        }
    };
    std::thread::scope(|scope| {
        for (policy, lasts) in [("immediate", false), ("immediate", true), ("onclose", false), ("onclose", true)] {
            scope.spawn(move || sweep(MIXED, policy, lasts, (1..).step_by(1)));
        }
        // It has many more calls, and a run mostly sleeps between its attempts.
        for (first, lasts) in (1..=6).flat_map(|first| [(first, false), (first, true)]) {
            scope.spawn(move || sweep(SCATTERED, "onclose", lasts, (first..).step_by(6)));
        }
    });
}

#[test]
fn every_call_to_the_store_may_fail() {
    let arm = |rig: &Rig, fault: Arc<Countdown>| {
        rig.over(Arc::new(move |_, _| fault.call(libc::ENOSPC).map_err(|cause| Error::system("store", cause))))
    };
    for_every_call(arm, |outcome, _| {
        assert!(outcome.as_ref().err().is_none_or(|error| error.errno() == Some(libc::ENOSPC)))
    });
}

#[test]
fn every_call_to_the_cache_may_fail() {
    let arm = |rig: &Rig, fault: Arc<Countdown>| Rig {
        faults: FaultHook(Some(Arc::new(move |_| fault.call(libc::EIO)))),
        ..rig.clone()
    };
    // Only data that can no longer be read back is worth an error.
    for_every_call(arm, |outcome, lasts| {
        assert!(
            outcome.as_ref().err().is_none_or(|error| lasts && error.cause().contains("read cached bytes")),
            "{outcome:?}"
        );
    });
}

#[test]
fn a_joint_flush_ends_though_the_journal_fails_with_a_later_write_pending() {
    let errno = Arc::new(AtomicI32::new(0));
    let rig = Rig { faults: failing_writes(&errno), ..Rig::new(&[ON_CLOSE]) };
    let file = rig.open("file");
    file.write_at(0, b"one").unwrap();
    let mut flush = |pending| {
        file.write_at(3, b"two").unwrap();
        errno.store(libc::EIO, SeqCst);
        take_pending(pending, u64::MAX).1 == b"one"
    };
    file.cache().unwrap().flush_through(&mut flush).and_then(|()| file.close()).unwrap();
    assert_eq!(rig.stored("file"), b"\0\0\0two");
}

fn failing_writes(errno: &Arc<AtomicI32>) -> FaultHook {
    let errno = errno.clone();
    FaultHook(Some(Arc::new(move |direction| match errno.load(SeqCst) {
        errno if errno != 0 && direction == Direction::Write => Err(io::Error::from_raw_os_error(errno)),
        _ => Ok(()),
    })))
}

#[test]
fn a_journal_that_can_be_neither_written_nor_removed_is_not_replayed() {
    let (rig, errno) = (Rig::new(&[]), Arc::new(AtomicI32::new(0)));
    fs::write(rig.path("file"), b"old").unwrap();
    let (gate, faults) = (Gate::holding(&[Call::Write]), failing_writes(&errno));
    let file = Rig { faults, ..rig.over(gate.clone()) }.open("file");
    file.write_at(0, b"one").unwrap();
    gate.wait_until_held(1);
    errno.store(libc::EROFS, SeqCst);
    gate.open();
    file.write_at(0, b"two").and_then(|()| file.close()).unwrap();
    assert_eq!((statuses(&rig.recover(false)), rig.stored("file")), (vec![Status::Stale], b"two".to_vec()));
}
