//! The recovery of journals before version 3. They have no mark, so the file's times are all that their nodes share.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adio_core::{Error, Result, log};

use super::entry::{Entry, Status, Tally};
use super::orphan::Orphan;
use super::validity::Staleness;
use crate::journal::format::JournalState;
use crate::journal::lease::{self, FileChange};
use crate::journal::stamp::{self, Stamp};

/// Lets recoveries that were started together on several nodes all see the files before any writes to them.
const HEAD_START: Duration = Duration::from_secs(1);
/// Another node's recovery shows as a change until it puts the old time back. It is taken to be under way while
/// the file has moved within `STILLNESS`, for at most `PATIENCE`.
const STILLNESS: Duration = Duration::from_millis(2500);
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

/// Flushes `orphans`, and tells each one's fate in the entry with its number.
pub fn recover(orphans: Vec<(usize, Orphan)>, entries: &mut [Entry], force: bool, tally: &Arc<Tally>) {
    // Every orphan is judged before any is replayed: a replay changes the file for the others.
    let began = Instant::now();
    let mut admitted: Vec<(usize, Arc<Orphan>)> = Vec::new();
    let paths: Vec<_> = orphans.iter().map(|(_, orphan)| orphan.journal.header.path.clone()).collect();
    for (number, orphan) in orphans {
        let is_alone = paths.iter().filter(|&path| *path == orphan.journal.header.path).count() == 1;
        let staleness = if force { orphan.staleness() } else { lasting_staleness(&orphan, began) };
        match staleness.filter(|staleness| !(force && staleness.yields_to_force())) {
            Some(staleness) => entries[number].blame(Status::Stale, staleness),
            None => match accept(&orphan, force, is_alone) {
                Ok(()) => admitted.push((number, Arc::new(orphan))),
                Err(error) => entries[number].blame(Status::Failed, error),
            },
        }
    }
    if !force && admitted.iter().any(|(_, orphan)| has_peers(orphan)) {
        std::thread::sleep(HEAD_START);
    }
    for (turn, (number, orphan)) in admitted.iter().enumerate() {
        let entry = &mut entries[*number];
        // The orphans before this one may have taken a long time.
        if !force && is_overtaken(orphan) {
            entry.blame(Status::Stale, "the file was changed during this recovery; --force writes to it anyway");
            continue;
        }
        let waiting = admitted[turn..].iter().map(|(_, other)| other.clone());
        let concerned: Vec<_> =
            waiting.filter(|other| other.journal.header.path == orphan.journal.header.path).collect();
        let (tally, began) = (tally.clone(), Instant::now());
        let observer = move |bytes, _| {
            concerned.iter().for_each(|orphan| orphan.renew_lease(stamp::now(), began.elapsed()));
            tally.count(bytes);
            true
        };
        let replayed = orphan.replay(entry, Box::new(observer));
        restore_time(orphan);
        match replayed.and_then(|is_whole| is_whole.then(|| orphan.remove(|| Ok(()))).transpose()) {
            Ok(Some(())) => entry.status = Status::Flushed,
            Ok(None) => {}
            Err(error) => entry.blame(Status::Failed, error),
        }
    }
}

/// Whether other nodes may hold data of the same file.
fn has_peers(orphan: &Orphan) -> bool {
    orphan.journal.header.nodes > 1
}

/// The staleness that remains once the other nodes' recoveries have ended. `since` is when this one began.
fn lasting_staleness(orphan: &Orphan, since: Instant) -> Option<Staleness> {
    let stamp = || Stamp::at(&orphan.journal.header.path).ok();
    let (mut seen, mut moved) = (stamp(), Instant::now());
    loop {
        match orphan.staleness() {
            Some(Staleness::Changed)
                if has_peers(orphan) && moved.elapsed() < STILLNESS && since.elapsed() < PATIENCE => {}
            verdict => return verdict,
        }
        std::thread::sleep(POLL);
        if std::mem::replace(&mut seen, stamp()) != seen {
            moved = Instant::now();
        }
    }
}

/// Records that the global file may be written as it is now, so that a recovery that is killed can be repeated.
fn accept(orphan: &Orphan, is_forced: bool, is_alone: bool) -> Result<()> {
    let now = Stamp::at(&orphan.journal.header.path).map_err(|cause| Error::system("examine the file", cause))?;
    let before = orphan.state();
    let mut state = before.at_rest(now);
    if has_peers(orphan) {
        // Not before this job began: the orphans of earlier jobs must still see a change.
        let restore = now.modified.max(orphan.journal.header.created);
        let is_resumed = before.restore != 0 && !is_forced;
        state = if is_resumed { before } else { JournalState { restore, lease: before.lease, ..state } };
    }
    if has_peers(orphan) || !is_alone {
        state.frontier = JournalState::NO_FRONTIER;
    }
    orphan.set_state(state)
}

/// Whether somebody else has changed the file since [`accept`]. Other nodes' recoveries may.
fn is_overtaken(orphan: &Orphan) -> bool {
    match Stamp::at(&orphan.journal.header.path).map(|now| lease::judge(&orphan.state(), &now)) {
        Ok(FileChange::Untouched | FileChange::Leased) => false,
        Ok(FileChange::Changed) => !has_peers(orphan),
        Ok(FileChange::Replaced) | Err(_) => true,
    }
}

/// Puts back the time of modification that the other nodes expect to find.
fn restore_time(orphan: &Orphan) {
    let (time, path) = (orphan.state().restore, &orphan.journal.header.path);
    if time != 0
        && let Err(cause) =
            File::options().write(true).open(path).and_then(|file| file.set_modified(stamp::system_time(time)))
    {
        let path = path.display();
        log::warn(format_args!(
            "{path}: cannot restore the time of modification: {cause}; other nodes may need --force"
        ));
    }
}
