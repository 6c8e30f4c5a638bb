//! Keeps plain writes and read-modify-writes apart, in any process on any node, without a lock for every write.
//!
//! A writer holds a lock on a byte far past any data for as long as it keeps writing: its lease. A read-modify-write
//! holds one on another such byte. Each takes its own lock and then tests for the other kind, so one always sees the
//! other. A writer waits; a read-modify-write steps back. Both publish before they let go.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, LazyLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use adio_core::sync::WorkQueue;
use adio_core::{Direction, Error, Result, catch_panic};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::writeback::Writeback;
use crate::range_lock::{Arbiter, first_conflict, is_contested, try_lock};

/// No other lock may reach the bytes from here to 2^62.
pub(crate) const FIRST_LEASE_BYTE: u64 = (1 << 62) - (1 << 40);
const REWRITING: Range<u64> = FIRST_LEASE_BYTE..FIRST_LEASE_BYTE + 1;
/// Writers share the first of these. One that may not read cannot share a lock, and picks a byte of its own.
const WRITING: Range<u64> = FIRST_LEASE_BYTE + 2..1 << 62;

/// A lease ends when its holder has not written for this long.
const IDLE: Duration = Duration::from_millis(50);
const SHORTEST_NAP: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(20);

static EXPIRIES: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(1));

pub(super) struct WriteLease {
    writeback: Writeback,
    /// The client has nothing to publish.
    is_coherent: bool,
    byte: Range<u64>,
    intent: Direction,
    state: Mutex<LeaseState>,
    rewrites_ended: Condvar,
    /// The client reports an error once. Whoever has got it notes it before the next may ask.
    publishing: Mutex<()>,
}

struct LeaseState {
    is_held: bool,
    /// Under way in this process.
    writes: usize,
    rewrites: usize,
    /// How many writes have ended, and how many of them are known to have reached the server.
    written: u64,
    published: u64,
    last_write: Instant,
    /// Of a publish that nobody waited for.
    late_error: Option<Error>,
}

impl WriteLease {
    pub(super) fn new(writeback: Writeback, is_coherent: bool, is_readable: bool) -> Arc<Self> {
        let own_byte = || WRITING.start + 1 + RandomState::new().hash_one(()) % (WRITING.end - WRITING.start - 1);
        let (byte, intent) =
            if is_readable { (WRITING.start, Direction::Read) } else { (own_byte(), Direction::Write) };
        let (last_write, late_error) = (Instant::now(), None);
        let state =
            LeaseState { is_held: false, writes: 0, rewrites: 0, written: 0, published: 0, last_write, late_error };
        let (state, rewrites_ended) = (Mutex::new(state), Condvar::new());
        Arc::new(Self {
            writeback,
            is_coherent,
            byte: byte..byte + 1,
            intent,
            state,
            rewrites_ended,
            publishing: Mutex::default(),
        })
    }

    /// Runs a plain `write` under the lease.
    pub(super) fn cover(self: &Arc<Self>, write: impl FnOnce() -> Result<()>) -> Result<()> {
        let is_new = self.begin_write();
        let is_held = self.state.lock().is_held;
        let mut outcome = catch_panic(write);
        if !is_held && !self.is_coherent {
            outcome = outcome.and_then(|()| self.publish_for_all());
        }
        let mut state = self.state.lock();
        (state.writes, state.written, state.last_write) =
            (state.writes.saturating_sub(1), state.written + 1, Instant::now());
        drop(state);
        if is_new {
            expire_later(Arc::downgrade(self));
        }
        outcome
    }

    /// Returns whether the lease is new. It lasts until [`cover`](Self::cover) ends the write, or the file is closed.
    pub(super) fn begin_write(&self) -> bool {
        let mut state = self.state.lock();
        self.rewrites_ended.wait_while(&mut state, |state| state.rewrites > 0);
        state.writes += 1;
        // Where this lock cannot be had, neither can that of a read-modify-write.
        let file = &self.writeback.file;
        let is_new = !state.is_held && try_lock(file, self.byte.clone(), self.intent);
        if is_new {
            state.is_held = true;
            retry(None, || !self.sees_a_rewrite());
        }
        is_new
    }

    /// Whether another process is at one. A lock that starts earlier is some program's, on the whole file.
    fn sees_a_rewrite(&self) -> bool {
        first_conflict(&self.writeback.file, REWRITING, Direction::Write) == Ok(Some(REWRITING.start))
    }

    /// Locks a window. It waits out any number of read-modify-writes, but any other lock only for so much `patience`:
    /// that may be the very program's that writes.
    pub(super) fn lock_window(&self, window: Range<u64>, patience: Duration) -> bool {
        let mut deadline = Instant::now() + patience;
        let mut is_locked = false;
        retry(None, || {
            is_locked = try_lock(&self.writeback.file, window.clone(), Direction::Write);
            if !is_locked && self.sees_a_rewrite() {
                deadline = Instant::now() + patience;
            }
            is_locked || Instant::now() > deadline
        });
        is_locked
    }

    /// Runs `rewrite` while no process has a lease. False if one still has at the `deadline`.
    pub(super) fn exclude(&self, deadline: Instant, rewrite: impl FnOnce() -> Result<bool>) -> Result<bool> {
        if !retry(Some(deadline), || self.begin_rewrite()) {
            return Ok(false);
        }
        let outcome = catch_panic(rewrite);
        let published = if self.is_coherent { Ok(()) } else { self.publish_for_all() };
        self.end_rewrite(&mut self.state.lock());
        published.and(outcome)
    }

    fn begin_rewrite(&self) -> bool {
        self.end();
        let (file, mut state) = (&self.writeback.file, self.state.lock());
        if state.is_held || state.writes > 0 {
            return false;
        }
        state.rewrites += 1;
        let is_alone = (state.rewrites > 1 || try_lock(file, REWRITING, Direction::Read))
            && is_contested(file, WRITING, Direction::Write) == Ok(false);
        if !is_alone {
            self.end_rewrite(&mut state);
        }
        is_alone
    }

    fn end_rewrite(&self, state: &mut LeaseState) {
        state.rewrites -= 1;
        if state.rewrites == 0 {
            state.late_error = state.late_error.take().or(self.writeback.file.set_lock(REWRITING, None).err());
            self.rewrites_ended.notify_all();
        }
    }

    /// Runs the caller's own `publish`, which spares the lease one. Reports the failure of an earlier one too.
    pub(super) fn note_publish(&self, publish: impl FnOnce() -> Result<()>) -> Result<()> {
        let _publishing = self.publishing.lock();
        let written = self.state.lock().written;
        let outcome = publish();
        let mut state = self.state.lock();
        if outcome.is_ok() {
            state.published = state.published.max(written);
        }
        state.late_error.take().map_or(outcome, Err)
    }

    /// Its failure may be that of any earlier write, so the next sync reports it too.
    fn publish_for_all(&self) -> Result<()> {
        let _publishing = self.publishing.lock();
        self.writeback.publish().inspect_err(|error| _ = self.state.lock().late_error.get_or_insert(error.clone()))
    }

    /// Gives the lease up, unless a write comes between.
    fn end(&self) {
        let mut state = self.state.lock();
        let written = state.written;
        if !state.is_held || state.writes > 0 {
            return;
        }
        if !self.is_coherent && state.published < written {
            drop(MutexGuard::unlocked(&mut state, || self.publish_for_all()));
        }
        if state.is_held && state.writes == 0 && state.written == written {
            state.is_held = false;
            // A lock that stays only sends others the slow way.
            drop(self.writeback.file.set_lock(self.byte.clone(), None));
        }
    }

    /// Ends the lease, whatever still holds it, and reports the failure of a publish that nobody waited for.
    pub(super) fn close(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.written += std::mem::take(&mut state.writes) as u64;
        drop(state);
        self.end();
        let _publishing = self.publishing.lock();
        self.state.lock().late_error.take().map_or(Ok(()), Err)
    }
}

fn expire_later(lease: Weak<WriteLease>) {
    let caller = thread::current().id();
    drop(EXPIRIES.spawn(move || {
        // Out of threads, the lease lasts until the close.
        if thread::current().id() != caller {
            expire(lease);
        }
        Ok(0)
    }));
}

/// Ends the lease once it is idle, or else goes to the back of the queue.
fn expire(lease: Weak<WriteLease>) {
    let rest = |lease: &WriteLease| {
        let state = lease.state.lock();
        state.is_held.then(|| if state.writes > 0 { IDLE } else { IDLE.saturating_sub(state.last_write.elapsed()) })
    };
    let Some(nap) = lease.upgrade().and_then(|lease| rest(&lease)) else { return };
    thread::sleep(nap);
    let Some(held) = lease.upgrade() else { return };
    if rest(&held) == Some(Duration::ZERO) {
        held.end();
    }
    drop(EXPIRIES.spawn(move || {
        expire(lease);
        Ok(0)
    }));
}

/// Whether `attempt` has succeeded by the `deadline`. It is made at least once.
fn retry(deadline: Option<Instant>, mut attempt: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !attempt() {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return false;
        }
        thread::sleep((start.elapsed() / 8).clamp(SHORTEST_NAP, LONGEST_NAP));
    }
    true
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::super::writeback::Publication;
    use super::*;

    fn leases<const N: usize>(is_readable: [bool; N]) -> [Arc<WriteLease>; N] {
        let named = tempfile::NamedTempFile::new().unwrap();
        is_readable.map(|is_readable| {
            let file = Arc::new(std::fs::File::options().read(is_readable).write(true).open(named.path()).unwrap());
            WriteLease::new(Writeback { file, is_regular: true, publication: Publication::Flush }, false, is_readable)
        })
    }

    fn may_rewrite(lease: &WriteLease, patience: Duration) -> bool {
        lease.exclude(Instant::now() + patience, || Ok(true)).unwrap()
    }

    #[test]
    fn a_rewrite_steps_back_from_any_writer_and_comes_once_that_is_idle() {
        let [rewriter, writer, blind_writer] = leases([true, true, false]);
        for writer in [&rewriter, &writer, &blind_writer] {
            let mut came_between = true;
            let write = || {
                came_between = may_rewrite(&rewriter, 3 * IDLE);
                Ok(())
            };
            writer.cover(write).unwrap();
            assert!(!came_between && may_rewrite(&rewriter, Duration::from_secs(60)));
        }
    }

    #[test]
    fn a_lock_on_the_whole_file_stops_rewrites_and_no_write() {
        let [lease, foreign] = leases([true; 2]);
        for intent in [Direction::Write, Direction::Read] {
            assert!(try_lock(&foreign.writeback.file, 0..i64::MAX as u64, intent));
            lease.cover(|| Ok(())).unwrap();
            assert!(!lease.lock_window(0..9, IDLE) && !may_rewrite(&lease, Duration::ZERO));
        }
    }

    #[test]
    fn a_write_waits_for_every_rewrite() {
        let [first, second, other] = leases([true; 3]);
        for writer in [&first, &other] {
            let has_written = AtomicBool::new(false);
            thread::scope(|scope| {
                let rewrite = || {
                    assert!(may_rewrite(&first, Duration::ZERO) && may_rewrite(&second, Duration::ZERO));
                    scope.spawn(|| writer.cover(|| Ok(_ = has_written.swap(true, SeqCst))));
                    thread::sleep(IDLE);
                    Ok(!has_written.load(SeqCst))
                };
                assert!(first.exclude(Instant::now() + Duration::from_secs(60), rewrite).unwrap());
            });
            assert!(has_written.into_inner());
        }
    }
}
