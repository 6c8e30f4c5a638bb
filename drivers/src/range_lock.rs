//! Byte-range locks that exclude both other processes and this process's other threads.
//!
//! The kernel keeps one merged set of locks for an open file description, whichever thread took them. So the
//! threads first take turns here, and each gives back only the bytes that no other holder still needs.

use std::fs::File;
use std::ops::Range;
use std::thread::{self, ThreadId};
use std::time::Duration;

use adio_core::{Direction, Error, Result};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use parking_lot::{Condvar, Mutex};

/// The kernel's offsets are signed.
pub(crate) const LAST_BYTE: u64 = i64::MAX as u64;

#[derive(Clone, PartialEq)]
struct Claim {
    range: Range<u64>,
    intent: Direction,
    thread: ThreadId,
    /// Its bytes are being given back to the kernel.
    is_leaving: bool,
}

impl Claim {
    fn overlaps(&self, other: &Self) -> bool {
        self.thread != other.thread && self.range.start < other.range.end && other.range.start < self.range.end
    }

    /// Even a reader must wait for one that is leaving, whose unlock would take the newcomer's lock along.
    fn excludes(&self, other: &Self) -> bool {
        self.overlaps(other) && (self.is_leaving || self.intent == Direction::Write || other.intent == Direction::Write)
    }
}

/// The claims of this process's threads on one open file description.
#[derive(Default)]
pub(crate) struct RangeLocks {
    claims: Mutex<Vec<Claim>>,
    released: Condvar,
}

/// Who keeps other processes out.
pub(crate) trait Arbiter {
    /// Waits until `range` is locked for `intent`, replacing what this handle held there. `None` unlocks.
    fn set_lock(&self, range: Range<u64>, intent: Option<Direction>) -> Result<()>;
}

impl RangeLocks {
    /// As [`Handle::with_lock`](adio_core::driver::Handle::with_lock).
    pub(crate) fn with_lock(
        &self,
        arbiter: &dyn Arbiter,
        range: Range<u64>,
        intent: Direction,
        guarded: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let range = range.start..range.end.min(LAST_BYTE);
        if range.is_empty() {
            return guarded();
        }
        let claim = Claim { range, intent, thread: thread::current().id(), is_leaving: false };
        let missing = self.enter(&claim);
        let locked = missing.into_iter().try_for_each(|piece| arbiter.set_lock(piece, Some(intent)));
        let outcome = locked.and_then(|()| adio_core::catch_panic(guarded));
        // NFS writes back when it unlocks, so a failure to unlock may mean lost data.
        outcome.and(self.leave(arbiter, &claim))
    }

    /// Waits for the other threads, and returns the pieces that this thread does not hold well enough yet.
    fn enter(&self, claim: &Claim) -> Vec<Range<u64>> {
        let mut claims = self.claims.lock();
        self.released.wait_while(&mut claims, |claims| claims.iter().any(|other| other.excludes(claim)));
        let own = claims.iter().filter(|other| other.thread == claim.thread);
        let missing = weaker_pieces(claim, own).into_iter().map(|(piece, _)| piece).collect();
        claims.push(claim.clone());
        missing
    }

    /// An unlock on NFS waits for the file's I/O in flight, so other threads must be able to go on meanwhile.
    fn leave(&self, arbiter: &dyn Arbiter, claim: &Claim) -> Result<()> {
        let mut claims = self.claims.lock();
        // One that is leaving may yet lock these bytes for reading, on this claim's behalf.
        let is_in_flux = |other: &Claim| other.is_leaving && other.overlaps(claim);
        self.released.wait_while(&mut claims, |claims| claims.iter().any(is_in_flux));
        if let Some(position) = claims.iter().position(|other| other == claim) {
            claims.swap_remove(position);
        }
        let pieces = weaker_pieces(claim, claims.iter());
        let leaving = Claim { is_leaving: true, ..claim.clone() };
        claims.push(leaving.clone());
        drop(claims);

        let outcomes: Vec<_> = pieces.into_iter().map(|(piece, rest)| arbiter.set_lock(piece, rest)).collect();
        self.claims.lock().retain(|other| *other != leaving);
        self.released.notify_all();
        outcomes.into_iter().collect()
    }
}

/// The pieces of `claim` where `others` ask for less than it does, with what they ask for.
fn weaker_pieces<'a>(
    claim: &Claim,
    others: impl Iterator<Item = &'a Claim> + Clone,
) -> Vec<(Range<u64>, Option<Direction>)> {
    let inner_edges = others.clone().flat_map(|other| [other.range.start, other.range.end]);
    let mut edges: Vec<_> = inner_edges.filter(|edge| claim.range.contains(edge)).collect();
    edges.extend([claim.range.start, claim.range.end]);
    edges.sort_unstable();
    edges.dedup();
    let strongest = |byte: u64| {
        let intents = others.clone().filter(|other| other.range.contains(&byte)).map(|other| other.intent);
        intents.max_by_key(|&intent| intent == Direction::Write)
    };
    let pieces = edges.windows(2).map(|pair| (pair[0]..pair[1], strongest(pair[0])));
    pieces.filter(|&(_, held)| held != Some(Direction::Write) && held != Some(claim.intent)).collect()
}

impl Arbiter for File {
    fn set_lock(&self, range: Range<u64>, intent: Option<Direction>) -> Result<()> {
        let request = describe(&range, intent);
        despite_deadlocks(|| fcntl(self, FcntlArg::F_OFD_SETLKW(&request))).map(drop).map_err(|cause| {
            let verb = if intent.is_some() { "lock" } else { "unlock" };
            Error::system(format_args!("{verb} bytes {} to {}", range.start, range.end), cause)
        })
    }
}

/// Whether a lock of another description stands in the way of locking `range`.
pub(crate) fn is_contested(file: &File, range: Range<u64>, intent: Direction) -> nix::Result<bool> {
    first_conflict(file, range, intent).map(|conflict| conflict.is_some())
}

/// Where one such lock starts.
pub(crate) fn first_conflict(file: &File, range: Range<u64>, intent: Direction) -> nix::Result<Option<u64>> {
    let mut question = describe(&range, Some(intent));
    uninterrupted(|| fcntl(file, FcntlArg::F_OFD_GETLK(&mut question)))?;
    Ok((i32::from(question.l_type) != libc::F_UNLCK).then_some(question.l_start as u64))
}

/// Locks `range` if that takes no wait.
pub(crate) fn try_lock(file: &File, range: Range<u64>, intent: Direction) -> bool {
    uninterrupted(|| fcntl(file, FcntlArg::F_OFD_SETLK(&describe(&range, Some(intent))))).is_ok()
}

/// The lock servers of NFS and Lustre can see a deadlock where there is none. One that lasts a minute is believed.
fn despite_deadlocks(mut call: impl FnMut() -> nix::Result<i32>) -> nix::Result<i32> {
    let pauses = (0..7).map(|doublings| 1 << doublings).chain([100; 600]);
    for pause in pauses.map(Duration::from_millis) {
        match uninterrupted(&mut call) {
            Err(Errno::EDEADLK) => thread::sleep(pause),
            outcome => return outcome,
        }
    }
    Err(Errno::EDEADLK)
}

fn uninterrupted(mut call: impl FnMut() -> nix::Result<i32>) -> nix::Result<i32> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            outcome => return outcome,
        }
    }
}

fn describe(range: &Range<u64>, intent: Option<Direction>) -> libc::flock {
    let kind = match intent {
        Some(Direction::Read) => libc::F_RDLCK,
        Some(Direction::Write) => libc::F_WRLCK,
        None => libc::F_UNLCK,
    };
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: range.start as i64,
        l_len: (range.end - range.start) as i64,
        l_pid: 0,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;
    use Direction::{Read, Write};

    struct Scene {
        file: tempfile::NamedTempFile,
        locks: RangeLocks,
    }

    impl Scene {
        fn new() -> Self {
            Self { file: tempfile::NamedTempFile::new().unwrap(), locks: RangeLocks::default() }
        }

        fn holding(&self, range: Range<u64>, intent: Direction, body: impl Fn()) {
            let mut guarded = || {
                body();
                Ok(())
            };
            self.locks.with_lock(self.file.as_file(), range, intent, &mut guarded).unwrap();
        }

        /// The first eight bytes' locks, as another process sees them.
        fn picture(&self) -> String {
            let other = self.file.reopen().unwrap();
            let stops = |byte, intent| is_contested(&other, byte..byte + 1, intent).unwrap();
            let letter = |byte| [(Read, 'w'), (Write, 'r')].into_iter().find(|&(intent, _)| stops(byte, intent));
            (0..8).map(|byte| letter(byte).map_or('.', |(_, letter)| letter)).collect()
        }
    }

    #[test]
    fn an_inner_lock_leaves_the_outer_one_as_it_was() {
        let scene = Scene::new();
        scene.holding(1..5, Write, || {
            scene.holding(3..7, Read, || assert_eq!(scene.picture(), ".wwwwrr."));
            assert_eq!(scene.picture(), ".wwww...");
        });
        scene.holding(1..5, Read, || {
            scene.holding(3..u64::MAX, Write, || assert_eq!(scene.picture(), ".rrwwwww"));
            assert_eq!(scene.picture(), ".rrrr...");
        });
        scene.holding(2..2, Write, || assert_eq!(scene.picture(), "........"));
    }

    #[test]
    fn a_reader_that_leaves_keeps_another_threads_bytes_locked() {
        let (scene, turn) = (Scene::new(), Barrier::new(2));
        let seen = thread::scope(|scope| {
            scope.spawn(|| scene.holding(3..7, Read, || [(); 2].iter().for_each(|()| _ = turn.wait())));
            turn.wait();
            scene.holding(0..5, Read, || ());
            let seen = scene.picture();
            turn.wait();
            seen
        });
        assert_eq!([seen, scene.picture()], ["...rrrr.", "........"]);
    }

    #[test]
    fn a_slow_unlock_holds_up_no_other_bytes() {
        struct SlowToUnlock(Barrier);
        impl Arbiter for SlowToUnlock {
            fn set_lock(&self, range: Range<u64>, intent: Option<Direction>) -> Result<()> {
                if intent.is_none() && range.start == 0 {
                    [(); 2].iter().for_each(|()| _ = self.0.wait());
                }
                Ok(())
            }
        }
        let (locks, arbiter) = (RangeLocks::default(), SlowToUnlock(Barrier::new(2)));
        let (done, is_done) = std::sync::mpsc::channel();
        let got_through = thread::scope(|scope| {
            scope.spawn(|| locks.with_lock(&arbiter, 0..4, Write, &mut || Ok(())));
            arbiter.0.wait();
            scope.spawn(|| done.send(locks.with_lock(&arbiter, 4..8, Write, &mut || Ok(()))));
            let got_through = is_done.recv_timeout(std::time::Duration::from_secs(60));
            arbiter.0.wait();
            got_through
        });
        assert!(matches!(got_through, Ok(Ok(()))));
    }

    #[test]
    fn a_panic_gives_the_lock_back() {
        let scene = Scene::new();
        scene.locks.with_lock(scene.file.as_file(), 0..8, Write, &mut || panic!("on purpose")).unwrap_err();
        assert_eq!(scene.picture(), "........");
    }
}
