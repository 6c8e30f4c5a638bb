//! Checks on locks. One that wrongly makes a caller wait shows as a check that hangs.

use std::ops::Range;
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use adio_core::Direction::{self, Read, Write};
use adio_core::driver::{Create, Handle, LockScope};
use adio_core::{Error, ErrorKind, Result};

use super::fixture::{Fixture, Opened, expect, expect_error};
use super::{Objection, Verdict};

/// How long an intruder is given to get past a lock. A slow machine can only hide a fault, never invent one.
const INTRUDERS_CHANCE: Duration = Duration::from_millis(30);

fn lockable(fixture: &Fixture) -> Verdict<Opened> {
    let file = fixture.create(&[])?;
    if file.facts().locks == LockScope::None { Err(Objection::Skipped("the file has no locks")) } else { Ok(file) }
}

fn pass(file: &dyn Handle, range: Range<u64>, intent: Direction) -> Result<()> {
    file.with_lock(range, intent, &mut || Ok(()))
}

/// Whether `rival`, on another thread, ends within `patience` while `file` holds bytes 10 to 20. `prelude` runs first,
/// under the lock. In the end the rival must get through.
fn gets_past(
    file: &dyn Handle,
    intent: Direction,
    prelude: impl Fn() -> Result<()>,
    patience: Duration,
    rival: impl Fn() -> Result<()> + Sync,
) -> Verdict<bool> {
    let (sender, receiver) = mpsc::channel();
    let (mut early, mut has_run, has_started) = (None, false, Barrier::new(2));
    thread::scope(|scope| {
        file.with_lock(10..20, intent, &mut || {
            has_run = true;
            prelude()?;
            scope.spawn(|| {
                has_started.wait();
                sender.send(rival())
            });
            has_started.wait();
            early = receiver.recv_timeout(patience).ok();
            Ok(())
        })
    })?;
    expect(has_run, "the work under a lock was not run")?;
    let got_past = early.is_some();
    early.into_iter().chain(receiver.try_iter()).collect::<Result<()>>()?;
    Ok(got_past)
}

fn expect_exclusion(holder: &dyn Handle, rival: &dyn Handle) -> Verdict {
    [(Write, Write), (Write, Read), (Read, Write)].into_iter().try_for_each(|(held, wanted)| {
        let got_past = gets_past(holder, held, || Ok(()), INTRUDERS_CHANCE, || pass(rival, 19..30, wanted))?;
        expect(!got_past, format_args!("a {wanted:?} lock was granted over a {held:?} lock"))
    })
}

pub(super) fn locks_exclude_other_threads(fixture: &Fixture) -> Verdict {
    let file = lockable(fixture)?;
    expect_exclusion(&*file, &*file)
}

pub(super) fn locks_exclude_other_handles(fixture: &Fixture) -> Verdict {
    let file = lockable(fixture)?;
    expect_exclusion(&*file, &*fixture.open(Create::Never)?)
}

pub(super) fn readers_share_and_neighbours_pass(fixture: &Fixture) -> Verdict {
    let (file, other) = (lockable(fixture)?, fixture.open(Create::Never)?);
    for rival in [&*file, &*other] {
        gets_past(&*file, Read, || Ok(()), Duration::MAX, || pass(rival, 0..30, Read))?;
        gets_past(&*file, Write, || Ok(()), Duration::MAX, || pass(rival, 20..u64::MAX, Write))?;
    }
    Ok(())
}

pub(super) fn a_thread_may_lock_again(fixture: &Fixture) -> Verdict {
    let (file, other) = (lockable(fixture)?, fixture.open(Create::Never)?);
    let inner = || pass(&*file, 12..15, Write).and(pass(&*file, 0..30, Read)).and(file.write_at(10, b"own bytes"));
    let got_past = gets_past(&*file, Write, inner, INTRUDERS_CHANCE, || pass(&*other, 12..15, Read))?;
    expect(!got_past, "leaving an inner lock gave up the outer one")
}

pub(super) fn a_failure_under_a_lock_is_returned(fixture: &Fixture) -> Verdict {
    let file = lockable(fixture)?;
    let outcome = file.with_lock(0..10, Write, &mut || Err(Error::new(ErrorKind::Quota, "on purpose")));
    expect_error("work that failed under a lock", outcome, ErrorKind::Quota)?;
    Ok(pass(&*fixture.open(Create::Never)?, 0..10, Write)?)
}

pub(super) fn writes_wait_for_locks(fixture: &Fixture) -> Verdict {
    let (file, other) = (lockable(fixture)?, fixture.open(Create::Never)?);
    if !file.facts().writes_lock {
        return Err(Objection::Skipped("writes take no locks"));
    }
    expect(other.map(0..4096, Write).is_none(), "a mapping lets writes pass the locks by")?;
    let got_past = gets_past(&*file, Write, || Ok(()), INTRUDERS_CHANCE, || other.write_at(19, b"ab"))?;
    expect(!got_past, "a write went through a lock")
}
