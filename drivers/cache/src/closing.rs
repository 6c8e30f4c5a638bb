//! Closes, and the bounded set of them that are still going on in the background.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use adio_core::stats::{Phase, Recorder};
use adio_core::sync::{EventCount, Ticket, WorkQueue};
use adio_core::{Result, log};
use parking_lot::Mutex;

use crate::member::Member;
use crate::root::Root;
use crate::storage::limits;
use crate::storage::watch::device_and_inode;

/// How many caches are sealed at once.
const SEALERS: usize = 4;

static DEFERRED: Mutex<Vec<DeferredClose>> = Mutex::new(Vec::new());
static SEALING: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(SEALERS));
/// Deferred closes and sealings that have not ended, and the event of such an end.
static BACKLOG: AtomicUsize = AtomicUsize::new(0);
static BACKLOG_FELL: EventCount = EventCount::new();

/// A place in the backlog.
struct Pending;

impl Pending {
    fn new() -> Self {
        BACKLOG.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        BACKLOG.fetch_sub(1, SeqCst);
        BACKLOG_FELL.notify();
    }
}

/// Waits until at most `count` closes are going on in the background.
pub fn await_backlog(count: usize) {
    BACKLOG_FELL.wait_for(|| (BACKLOG.load(SeqCst) <= count).then_some(()));
}

/// Flushes what has been written so far, and leaves the cache.
pub fn close(member: Member) -> Result<()> {
    if member.flusher.node.slot().keeps.get() {
        await_room(&member);
    }
    let drained = member.flusher.drain();
    leave(member, drained)
}

/// Closes in the background, unless that would gain nothing. All the `node_ranks` of the open close too.
pub fn defer(member: Member, path: &Path, node_rank: usize, node_ranks: usize) -> Result<()> {
    let is_shared = node_ranks > 1;
    await_room(&member);
    let node = member.flusher.node.clone();
    let (slot, goal) = (node.slot(), node.slot().head.get());
    // A failure that is known already belongs to this call, unless another rank's part of the call came before it.
    let has_failed = slot.stalled.get() || slot.failures.get() > slot.reported.get();
    if !slot.is_dirty() || (has_failed && !(is_shared && slot.deferred.get() >= goal)) {
        return close(member);
    }
    slot.deferred.raise_to(goal);
    let ((ended, completer), pending) = (Ticket::new(), Pending::new());
    let shared_failure = Arc::<Mutex<Option<SharedFailure>>>::default();
    let (file, name) = (device_and_inode(&node.watch.found), slot.name());
    let mut deferred = DEFERRED.lock();
    deferred.retain(|close| !matches!(close.ended.outcome(), Some(Ok(_))));
    deferred.push(DeferredClose { file, path: path.to_owned(), ended, shared_failure: shared_failure.clone() });
    drop(deferred);
    member.flusher.submit(goal).on_finish(move |flushed| {
        if flushed.is_err() && is_shared {
            let (root, is_first_rank) = (member.root.clone(), node_rank == 0);
            *shared_failure.lock() = Some(SharedFailure { root, index: node.index, name, goal, is_first_rank });
        }
        drop((node, shared_failure));
        completer.complete(leave(member, flushed.clone().map(drop)).map(|()| 0));
        drop(pending);
    });
    Ok(())
}

fn await_room(member: &Member) {
    let _waiting = member.flusher.node.stats.span(Phase::FlushWait);
    await_backlog(limits::background_closes() - 1);
}

fn leave(member: Member, drained: Result<()>) -> Result<()> {
    let (outcome, unsealed) = member.leave(drained);
    if let Some(unsealed) = unsealed {
        let pending = Pending::new();
        SEALING.spawn(move || {
            unsealed.seal();
            drop(pending);
            Ok(0)
        });
    }
    outcome
}

/// A close that returned before its flush had ended.
#[derive(Clone)]
struct DeferredClose {
    file: (u64, u64),
    path: PathBuf,
    ended: Ticket,
    shared_failure: Arc<Mutex<Option<SharedFailure>>>,
}

/// A failed flush that all of a node's ranks were waiting for. The first to ask gets the error.
struct SharedFailure {
    root: Arc<Root>,
    index: usize,
    name: String,
    goal: u64,
    /// It always gets the error, since whoever asked first may have been of another job.
    is_first_rank: bool,
}

impl SharedFailure {
    fn is_news(&self) -> bool {
        let slot = self.root.table.slot(self.index);
        slot.name() != self.name || slot.reported_after_close.raise_to(self.goal) < self.goal || self.is_first_rank
    }
}

impl DeferredClose {
    fn wait(&self) -> Result<()> {
        let outcome = self.ended.wait();
        let is_this = |close: &mut Self| Arc::ptr_eq(&close.shared_failure, &self.shared_failure);
        let is_unclaimed = DEFERRED.lock().extract_if(.., is_this).count() > 0;
        match outcome {
            Err(error) if is_unclaimed && self.shared_failure.lock().take().is_none_or(|shared| shared.is_news()) => {
                Err(error.reworded(format_args!("after close, {}", error.cause())).at(&self.path))
            }
            _ => Ok(()),
        }
    }
}

/// Waits for this process's deferred closes of the file at `path`, and fails if one did.
pub fn await_close(path: &Path, stats: &Recorder) -> Result<()> {
    if DEFERRED.lock().is_empty() {
        return Ok(());
    }
    let file = path.metadata().ok().as_ref().map(device_and_inode);
    let _waiting = stats.span(Phase::FlushWait);
    await_deferred(|close| Some(close.file) == file)
}

/// Waits for all background work. Returns the first failure that nobody has heard of, and prints any others.
pub fn await_all() -> Result<()> {
    await_backlog(0);
    await_deferred(|_| true)
}

fn await_deferred(concerns: impl Fn(&DeferredClose) -> bool) -> Result<()> {
    let closes: Vec<_> = DEFERRED.lock().iter().filter(|close| concerns(close)).cloned().collect();
    let mut failures = closes.iter().filter_map(|close| close.wait().err());
    let first = failures.next();
    failures.for_each(log::warn);
    first.map_or(Ok(()), Err)
}
