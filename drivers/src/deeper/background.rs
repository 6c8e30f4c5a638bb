//! What goes on while the program computes: flushes, the renewal of marks, and closes that have returned already.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Result, log};
use parking_lot::Mutex;

use super::flusher::PROGRESS;
use super::member::Member;

const TICK: Duration = Duration::from_millis(100);
/// Each keeps its descriptors.
const MOST_DEFERRED: usize = 32;

static WRITERS: Mutex<Writers> = Mutex::new(Writers { members: Vec::new(), has_clock: false });
/// Oldest first, until somebody has been told their outcome.
static DEFERRED: Mutex<Vec<(PathBuf, Ticket)>> = Mutex::new(Vec::new());

struct Writers {
    members: Vec<Arc<Member>>,
    has_clock: bool,
}

/// Looks after `member` until it has left.
pub(super) fn attend(member: &Arc<Member>) {
    static CLOCK: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(1));
    adio_cache::flush_at_exit(flush_all);
    let mut writers = WRITERS.lock();
    writers.members.push(member.clone());
    if std::mem::replace(&mut writers.has_clock, true) {
        return;
    }
    drop(writers);
    let caller = thread::current().id();
    CLOCK.spawn(move || {
        // Where the system has no thread to give, this runs on the caller's.
        while let Some(members) = still_writing(thread::current().id() != caller) {
            members.into_iter().for_each(|member| member.tick());
            thread::sleep(TICK);
        }
        Ok(0)
    });
}

/// `None` stops the clock.
fn still_writing(may_go_on: bool) -> Option<Vec<Arc<Member>>> {
    let mut writers = WRITERS.lock();
    writers.has_clock = may_go_on && !writers.members.is_empty();
    writers.has_clock.then(|| writers.members.clone())
}

/// Starts the close of `member`, and lets go of it at the end.
pub(super) fn close(member: &Arc<Member>) -> Ticket {
    let closed = member.close();
    closed.on_finish(|_| WRITERS.lock().members.retain(|member| !member.has_left()));
    closed
}

/// The same for a close that returns at once. A failure comes back from the file's next open, or at the end.
pub(super) fn defer_close(member: &Arc<Member>) {
    let mut deferred = DEFERRED.lock();
    deferred.retain(|(_, closed)| !matches!(closed.outcome(), Some(Ok(_))));
    let mut going_on = deferred.iter().rev().map(|(_, closed)| closed).filter(|closed| !closed.is_finished());
    let in_the_way = going_on.nth(MOST_DEFERRED - 1).cloned();
    drop(deferred);
    in_the_way.iter().for_each(|closed| drop(closed.wait()));
    let closed = close(member);
    DEFERRED.lock().push((member.path().to_owned(), closed));
}

/// Waits for this process's deferred closes of the file at `path`, and fails if one did.
pub(super) fn await_close(path: &Path) -> Result<()> {
    await_deferred(|closed| closed == path)
}

pub(super) fn has_deferred_closes() -> bool {
    !DEFERRED.lock().is_empty()
}

pub(super) fn await_all_closes() -> Result<()> {
    await_deferred(|_| true)
}

/// Returns the first failure, and prints any others.
fn await_deferred(concerns: impl Fn(&Path) -> bool) -> Result<()> {
    let closes: Vec<_> = DEFERRED.lock().extract_if(.., |(path, _)| concerns(path)).collect();
    let mut failures = closes.into_iter().filter_map(|(path, closed)| {
        closed.wait().err().map(|error| error.reworded(format_args!("after close, {}", error.cause())).at(&path))
    });
    let first = failures.next();
    failures.for_each(log::warn);
    first.map_or(Ok(()), Err)
}

/// For a process that exits with files open. They stay usable, since the program's own exit handlers may come later.
fn flush_all(progress: &AtomicU64) -> bool {
    let mut members = WRITERS.lock().members.clone();
    let closes = DEFERRED.lock().clone();
    members.retain(|member| !member.is_closing());
    let flushes: Vec<_> = members.iter().map(|member| member.submit(0..u64::MAX)).collect();
    while !flushes.iter().chain(closes.iter().map(|(_, closed)| closed)).all(Ticket::is_finished) {
        progress.store(PROGRESS.load(SeqCst), SeqCst);
        thread::sleep(TICK / 10);
    }
    let outcomes = members.iter().zip(flushes).map(|(member, flushed)| {
        flushed.wait().and_then(|_| member.flusher.marker.clear()).map_err(|error| error.at(member.path()))
    });
    let failures = outcomes.chain([await_all_closes()]).filter_map(Result::err);
    failures.inspect(|error| log::print(format_args!("error: at exit, {error}"))).count() == 0
}
