//! Closes, and the bounded set of them that are still going on in the background.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Instant;

use adio_core::stats::{FlushEnd, Phase, Recorder};
use adio_core::sync::{EventCount, Ticket, WorkQueue};
use adio_core::{Result, log};
use parking_lot::Mutex;

use crate::advice;
use crate::flushing::flusher::Flusher;
use crate::member::Member;
use crate::node::NodeCache;
use crate::root::Root;
use crate::storage::limits::{self, GRACE};
use crate::storage::watch::device_and_inode;

/// How many caches are sealed at once.
const SEALERS: usize = 4;

/// Oldest first.
static DEFERRED: Mutex<Vec<Arc<DeferredClose>>> = Mutex::new(Vec::new());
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
    let is_low = || BACKLOG.load(SeqCst) <= count;
    while !is_low() {
        let seen = BACKLOG_FELL.listen();
        let mut going_on = deferred(|close| !close.ended.is_finished());
        going_on.truncate(going_on.len().saturating_sub(count));
        if going_on.is_empty() && !is_low() {
            BACKLOG_FELL.wait(seen, Some(GRACE));
        }
        hurry(&going_on, is_low);
    }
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
    let flusher = member.flusher.clone();
    let (node, slot) = (&flusher.node, flusher.node.slot());
    let goal = slot.head.get();
    // A failure that is known already belongs to this call, unless another rank's part of the call came before it.
    let has_failed = slot.stalled.get() || slot.failures.get() > slot.reported.get();
    let known = if has_failed && !(is_shared && slot.deferred.get() >= goal) { flusher.drain() } else { Ok(()) };
    if !slot.is_dirty() || (known.is_err() && node.watch.is_deleted()) {
        return close(member);
    }
    slot.deferred.raise_to(goal);
    let (stats, cached_bytes) =
        (node.stats.clone(), (node_rank == 0 && node.stats.is_on()).then(|| pending_bytes(node)));
    if known.is_err() {
        slot.mark_reported();
    }
    let ((ended, completer), pending) = (Ticket::new(), Pending::new());
    let close = Arc::new(DeferredClose {
        file: node.watch.device_and_inode(),
        path: path.to_owned(),
        flusher: Arc::downgrade(&flusher),
        ended,
        is_told: known.is_err().into(),
        shared_failure: Mutex::default(),
    });
    let (flushed, own, name, index) = (flusher.watch(goal), close.clone(), slot.name(), node.index);
    if !flusher.is_manual {
        flusher.hurry(false);
    }
    let mut deferred = DEFERRED.lock();
    deferred.retain(|close| !matches!(close.ended.outcome(), Some(Ok(_))));
    deferred.push(close);
    drop((deferred, flusher));
    flushed.on_finish(move |flushed| {
        if flushed.is_err() && is_shared {
            let (root, is_first_rank) = (member.root.clone(), node_rank == 0);
            *own.shared_failure.lock() = Some(SharedFailure { root, index, name, goal, is_first_rank });
        }
        // Failures on the way have had their warning.
        member.flusher.node.slot().mark_reported();
        let left = leave(member, flushed.clone().map(drop));
        let failure = || left.as_ref().err().map(|error| error.cause().into());
        stats.flush_ended(|| FlushEnd { node: advice::host(), cached_bytes, failure: failure() });
        let is_told = flushed.is_err() && own.is_told.load(SeqCst);
        drop(own);
        completer.complete(if is_told { Ok(0) } else { left.map(|()| 0) });
        drop(pending);
    });
    known
}

fn pending_bytes(node: &NodeCache) -> u64 {
    let records = node.read_ring(node.slot().retired.get()..node.slot().head.get()).unwrap_or_default();
    let extents = node.spill.list(node.slot().spilled()).unwrap_or_default();
    let spilled = extents.iter().flatten().map(|extent| u64::from(extent.bytes));
    records.iter().flatten().map(|record| record.pattern.len()).chain(spilled).sum()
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
struct DeferredClose {
    file: (u64, u64),
    path: PathBuf,
    flusher: Weak<Flusher>,
    ended: Ticket,
    /// The program knows that the data may stay cached: the close has failed, or a hint asks for that.
    is_told: AtomicBool,
    shared_failure: Mutex<Option<SharedFailure>>,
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
    fn outcome(self: &Arc<Self>) -> Result<()> {
        let outcome = self.ended.wait();
        let is_unclaimed = DEFERRED.lock().extract_if(.., |close| Arc::ptr_eq(close, self)).count() > 0;
        match outcome {
            Err(error) if is_unclaimed && self.shared_failure.lock().take().is_none_or(|shared| shared.is_news()) => {
                Err(error.reworded(format_args!("after close, {}", error.cause())).at(&self.path))
            }
            _ => Ok(()),
        }
    }
}

fn deferred(concerns: impl Fn(&DeferredClose) -> bool) -> Vec<Arc<DeferredClose>> {
    DEFERRED.lock().iter().filter(|close| concerns(close)).cloned().collect()
}

/// Has `closes` flushed, until all have ended or that `is_enough`. After the grace, a failure ends one.
fn hurry(closes: &[Arc<DeferredClose>], is_enough: impl Fn() -> bool) {
    let flushers = || closes.iter().filter_map(|close| close.flusher.upgrade());
    flushers().for_each(|flusher| flusher.hurry(false));
    let mut deadline = Some(Instant::now() + GRACE);
    loop {
        let seen = BACKLOG_FELL.listen();
        if is_enough() || closes.iter().all(|close| close.ended.is_finished()) {
            return;
        }
        if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
            flushers().for_each(|flusher| flusher.hurry(true));
        }
        BACKLOG_FELL.wait(seen, deadline.map(|deadline| deadline.saturating_duration_since(Instant::now())));
    }
}

/// Waits for this process's deferred closes of the file at `path`, and fails if one did.
pub fn await_close(path: &Path, stats: &Recorder) -> Result<()> {
    if DEFERRED.lock().is_empty() {
        return Ok(());
    }
    let file = device_and_inode(path);
    let _waiting = stats.span(Phase::FlushWait);
    await_deferred(|close| Some(close.file) == file)
}

/// Leaves what is to be flushed by hand, and waits for all other background work. Returns the first failure that
/// nobody has heard of, and prints any others.
pub fn await_all() -> Result<()> {
    let mut waits = Vec::new();
    for close in deferred(|_| true) {
        let Some(flusher) = close.flusher.upgrade() else { continue };
        flusher.abandon(|| close.is_told.store(true, SeqCst));
        waits.extend([flusher.node.stats.routine("MPI_Finalize"), flusher.node.stats.span(Phase::FlushWait)]);
    }
    await_backlog(0);
    // The timeline's slices must nest.
    waits.into_iter().rev().for_each(drop);
    await_deferred(|_| true)
}

fn await_deferred(concerns: impl Fn(&DeferredClose) -> bool) -> Result<()> {
    let closes = deferred(concerns);
    hurry(&closes, || false);
    let mut failures = closes.iter().filter_map(|close| close.outcome().err());
    let first = failures.next();
    failures.for_each(log::warn);
    first.map_or(Ok(()), Err)
}
