//! Drivers with one flaw each, which the suite must find.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use adio_core::driver::{Driver, Facts, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::queue::{Operation, Queue, Token};
use adio_core::{Direction, Result};
use adio_drivers::posix::Ufs;
use adio_drivers::suite::{CHECKS, Objection, Verdict};
use adio_drivers::testing::{Call, Gate, Intercepted};

use crate::TIME_LIMIT;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ShortWriteTakenAsWhole,
    ShortRead,
    LostError,
    LostErrorInQueue,
    PollSleeps,
    PollDoesTheWork,
    NarrowOffsets,
    LocksOnlyInName,
    Panic,
}

impl Driver for Flaw {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        Ok(Arc::new(Flawed { inner: Ufs.open(path, options)?, flaw: *self, submitted: Mutex::default() }))
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}

struct Flawed {
    inner: Arc<dyn Handle>,
    flaw: Flaw,
    submitted: Mutex<Option<Operation>>,
}

impl Handle for Flawed {
    fn facts(&self) -> &Facts {
        self.inner.facts()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let len = if self.flaw == Flaw::ShortRead { into.len().min(4 << 20) } else { into.len() };
        self.inner.read_at(offset, &mut into[..len])
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        match self.flaw {
            Flaw::ShortWriteTakenAsWhole => self.inner.write_at(offset, &from[..from.len().min(16 << 20)]),
            Flaw::LostError => self.inner.write_at(offset, from).or(Ok(())),
            Flaw::NarrowOffsets => self.inner.write_at(u64::from(offset as u32), from),
            Flaw::Panic => panic!("on purpose"),
            _ => self.inner.write_at(offset, from),
        }
    }

    fn sync(&self) -> Result<()> {
        self.inner.sync()
    }

    fn size(&self) -> Result<u64> {
        self.inner.size()
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.inner.resize(size)
    }

    fn with_lock(&self, _: Range<u64>, _: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        guarded()
    }

    fn queue(&self) -> Option<Arc<dyn Queue>> {
        Some(Arc::new(Self { inner: self.inner.clone(), flaw: self.flaw, submitted: Mutex::default() }))
    }
}

impl Queue for Flawed {
    fn depth(&self) -> usize {
        1
    }

    unsafe fn submit(&self, operation: Operation) -> Result<Option<Token>> {
        *self.submitted.lock().unwrap() = Some(operation);
        Ok(Some(0))
    }

    fn poll(&self, _: Token) -> Option<Result<usize>> {
        let Operation { offset, memory, .. } = self.submitted.lock().unwrap().take()?;
        // SAFETY: the memory is lent until this answer.
        let write = || self.inner.write_at(offset, unsafe { memory.as_slice() });
        Some(
            match self.flaw {
                Flaw::PollSleeps => std::thread::scope(|scope| scope.spawn(write).join().unwrap()),
                Flaw::LostErrorInQueue => write().or(Ok(())),
                _ => write(),
            }
            .map(|()| memory.len()),
        )
    }
}

fn run(driver: Arc<dyn Driver>, check: &str, limit: Duration) -> Verdict {
    let (check, folder) = (CHECKS.iter().find(|known| known.name == check).unwrap(), tempfile::tempdir().unwrap());
    check.run(driver, folder.path(), &Hints::default(), limit)
}

#[test]
fn each_flaw_fails_its_check() {
    for (flaw, check, complaint) in [
        (Flaw::ShortWriteTakenAsWhole, "a_long_transfer_is_whole", "the size is"),
        (Flaw::ShortRead, "a_long_transfer_is_whole", "the count read"),
        (Flaw::LostError, "a_refused_write_is_reported", "all succeeded"),
        (Flaw::LostError, "a_write_out_of_reach_is_reported", "cannot be read back"),
        (Flaw::LostErrorInQueue, "the_queue_reports_a_refused_write", "succeeded"),
        (Flaw::PollSleeps, "a_poll_never_blocks", "polls slept"),
        (Flaw::PollDoesTheWork, "a_poll_never_blocks", "polls slept"),
        (Flaw::NarrowOffsets, "offsets_have_64_bits", "the size is 4"),
        (Flaw::LocksOnlyInName, "locks_exclude_other_threads", "was granted"),
        (Flaw::LocksOnlyInName, "locks_exclude_other_handles", "was granted"),
        (Flaw::LocksOnlyInName, "a_thread_may_lock_again", "gave up"),
        (Flaw::Panic, "data_outlives_the_handle", "on purpose"),
    ] {
        // On a crowded machine an intruder may miss its chance at a lock, which hides that flaw for one run.
        let runs = if flaw == Flaw::LocksOnlyInName { 100 } else { 1 };
        let verdict = (0..runs).try_for_each(|_| run(Arc::new(flaw), check, TIME_LIMIT));
        assert!(matches!(&verdict, Err(Objection::Failed(why)) if why.contains(complaint)), "{flaw:?}: {verdict:?}");
    }
}

#[test]
fn a_driver_that_hangs_does_not_hang_the_suite() {
    let (gate, limit) = (Gate::holding(&[Call::Open]), Duration::from_millis(10));
    let driver = Arc::new(Intercepted::new(Arc::new(Ufs), gate.clone()));
    assert_eq!(run(driver, "holes_read_as_zeros", limit), Err(Objection::Hung(limit)));
    gate.open();
}
