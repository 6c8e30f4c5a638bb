//! A member's part in flushing its cache.
//!
//! In the background, the files of a process take turns on a few threads. A call that has to wait for a flush does
//! the work on its own thread whenever nobody else is at it, so it depends on no other file and on no other process.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use adio_core::driver::PendingWrites;
use adio_core::stats::Phase;
use adio_core::sync::{Completer, Ticket, WorkQueue};
use adio_core::{Error, ErrorKind, Result, catch_panic, log};
use parking_lot::{Mutex, RwLock};

use super::batch::BatchWriter;
use super::copier::CopyOptions;
use super::ripening;
use super::watched::WatchedFile;
use crate::journal::stamp;
use crate::marking::holding;
use crate::node::NodeCache;
use crate::table::cells::Counter;
use crate::table::slot::{FlushRequest, RECHECK};

/// How many files a process flushes at once in the background.
const FILES_AT_ONCE: usize = 8;
/// After so long, a file finishes its batch and queues again.
const TURN: Duration = Duration::from_millis(20);

static WORKERS: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(FILES_AT_ONCE));
/// Apart from the flushes, whose long writes would make a living holder look dead.
static RENEWERS: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(FILES_AT_ONCE + 1));

pub struct Flusher {
    pub node: Arc<NodeCache>,
    /// Nothing is to be flushed at the close, nor at the end of the process.
    pub is_manual: bool,
    /// `None` once the member is leaving: its slot may pass to another cache.
    writer: RwLock<Option<BatchWriter>>,
    is_scheduled: AtomicBool,
    /// A step is due even if no record is wanted.
    is_called: AtomicBool,
    is_renewing: AtomicBool,
    /// The records below wait for a flush that this member is about to ask for.
    held_back: AtomicU64,
    requests: Mutex<Vec<(FlushRequest, Completer)>>,
}

impl Flusher {
    pub fn new(node: Arc<NodeCache>, global: Arc<WatchedFile>, options: CopyOptions, is_manual: bool) -> Arc<Self> {
        let writer = RwLock::new(Some(BatchWriter::new(node.clone(), global, options)));
        let [is_scheduled, is_called, is_renewing] = <[AtomicBool; 3]>::default();
        let (held_back, requests) = Default::default();
        Arc::new(Self { node, is_manual, writer, is_scheduled, is_called, is_renewing, held_back, requests })
    }

    /// Has a background thread take a step, and go on while there is work.
    pub fn schedule(self: &Arc<Self>) {
        self.is_called.store(true, SeqCst);
        if !self.is_scheduled.swap(true, SeqCst) {
            let flusher = self.clone();
            WORKERS.spawn(move || {
                flusher.take_turn();
                Ok(0)
            });
        }
    }

    /// Starts to flush the records below `goal`.
    pub fn submit(self: &Arc<Self>, goal: u64) -> Ticket {
        if self.node.slot().tail.get() >= goal {
            return Ticket::finished(Ok(0));
        }
        let (ticket, completer) = Ticket::new();
        let request = self.node.slot().request(goal);
        self.requests.lock().push((request, completer));
        self.schedule();
        ticket
    }

    /// A ticket for the records below `goal` that outlasts failed flushes. It asks for none, unless [`hurried`](Self::hurry).
    pub fn watch(self: &Arc<Self>, goal: u64) -> Ticket {
        let (ticket, completer) = Ticket::new();
        if self.while_member(|| self.requests.lock().push((FlushRequest::patient(goal), completer))).is_none() {
            return Ticket::finished(Ok(0));
        }
        self.schedule();
        ticket
    }

    /// Asks now for the flush that a [`watch`](Self::watch) is for. If it `is_last_chance`, a failure ends the watch.
    pub fn hurry(self: &Arc<Self>, is_last_chance: bool) {
        // A member with a request has not left, so the slot is still its own.
        for (request, _) in self.requests.lock().iter_mut().filter(|(request, _)| request.is_patient()) {
            let urgent = self.node.slot().request(request.goal);
            *request = if is_last_chance { urgent } else { *request };
        }
        self.schedule();
    }

    /// Ends a watch whose flush nobody has asked for, with a failure, after a call of `forewarn`.
    pub fn abandon(&self, forewarn: impl Fn()) {
        let is_unasked = |request: &FlushRequest| request.is_patient() && self.node.slot().needed.get() < request.goal;
        let ended: Vec<_> = self.requests.lock().extract_if(.., |(request, _)| is_unasked(request)).collect();
        for (_, completer) in ended {
            forewarn();
            completer.complete(Err(Error::new(ErrorKind::Io, "nobody has asked for the flush")));
        }
    }

    /// Whether another process has decided a request of this one.
    pub fn has_answers(&self) -> bool {
        let slot = self.node.slot();
        self.requests.lock().iter().any(|(request, _)| slot.verdict(*request, &slot.tail).is_some())
    }

    /// Does `work` on the slot, unless the member has begun to leave.
    pub fn while_member<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        // It does not queue behind a leaver, who may be waiting for a long batch.
        self.writer.read_recursive().as_ref().map(|_| work())
    }

    /// Has a background thread renew the mark, if that is due.
    pub fn renew_mark(self: &Arc<Self>) {
        if !self.is_renewing.load(SeqCst) && holding::claims_renewal(&self.node) {
            self.is_renewing.store(true, SeqCst);
            let flusher = self.clone();
            RENEWERS.spawn(move || {
                let renew = || catch_panic(|| Ok(holding::renew(&flusher.node)));
                if let Some(Ok(Err(cause))) = flusher.while_member(renew) {
                    log::note(format_args!("{}: cannot renew the mark: {cause}", flusher.node.file_name()));
                }
                flusher.is_renewing.store(false, SeqCst);
                Ok(0)
            });
        }
    }

    /// Waits until the records below `goal` are in the global file.
    pub fn drain_to(self: &Arc<Self>, goal: u64) -> Result<()> {
        let slot = self.node.slot();
        if slot.tail.get() >= goal { Ok(()) } else { self.wait(slot.request(goal), &slot.tail) }
    }

    /// Waits until every write that has returned is in the global file.
    pub fn drain(self: &Arc<Self>) -> Result<()> {
        self.drain_to(self.node.slot().head.get())
    }

    /// The outcome of a drain, or else any earlier failure that no program has heard of.
    pub fn report(&self, drained: Result<()>) -> Result<()> {
        let is_news = self.node.slot().mark_reported();
        drained?;
        if is_news {
            let failure = self.node.slot().last_failure();
            return Err(failure.reworded(format_args!("{}; a later attempt stored the data", failure.cause())));
        }
        Ok(())
    }

    /// Flushes for `request`, until `counter` has reached its goal or a flush has failed.
    pub fn wait(self: &Arc<Self>, request: FlushRequest, counter: &Counter) -> Result<()> {
        let (slot, _waiting) = (self.node.slot(), self.node.stats.span(Phase::FlushWait));
        let is_met = loop {
            let seen = slot.progress.listen();
            match slot.verdict(request, counter) {
                Some(is_met) => break is_met,
                None if self.try_step(false) => {}
                None => slot.progress.wait(seen, Some(RECHECK)),
            }
        };
        if slot.has_work() || slot.is_dirty() {
            self.schedule()
        } else {
            self.rest()
        }
        if is_met { Ok(()) } else { Err(self.node.stranded()) }
    }

    /// Ends this member's flushing after its batch. The caller must drain first, which decides every request but a watch.
    pub fn stop(&self) -> Option<BatchWriter> {
        let writer = self.writer.write().take();
        self.answer_requests();
        let watches = std::mem::take(&mut *self.requests.lock());
        watches.into_iter().for_each(|(_, completer)| completer.complete(Err(self.node.stranded())));
        writer
    }

    /// As [`Cache::hold_back`](adio_core::driver::Cache::hold_back).
    pub fn hold_back(&self) {
        self.held_back.store(self.node.slot().offered.get(), SeqCst);
        if self.postpone().is_some() {
            self.node.table.events().notify();
        }
    }

    /// Keeps holding back, if that is still needed, and returns when the monitor is to do so again.
    pub fn postpone(&self) -> Option<Duration> {
        ripening::postpone(self.node.slot(), self.held_back.load(SeqCst))
    }

    /// As [`Cache::release_held_back`](adio_core::driver::Cache::release_held_back).
    pub fn release_held_back(self: &Arc<Self>) {
        ripening::ripen_now(self.node.slot());
        if self.node.slot().has_work() {
            self.schedule();
        }
    }

    /// As [`Cache::is_scattered`](adio_core::driver::Cache::is_scattered).
    pub fn is_scattered(&self, short_run: u64) -> bool {
        self.writer.read().as_ref().is_some_and(|writer| writer.is_scattered(short_run))
    }

    /// As [`Cache::flush_through`](adio_core::driver::Cache::flush_through).
    pub fn flush_through(self: &Arc<Self>, flush: &mut dyn FnMut(Arc<dyn PendingWrites>) -> bool) -> Result<()> {
        let slot = self.node.slot();
        let turn = loop {
            match slot.joint_lock.try_hold() {
                Some(turn) => break turn,
                // Its other nodes may be waiting for this open's.
                None if slot.is_flushing_together.get() => return Ok(()),
                None => std::thread::yield_now(),
            }
        };
        slot.is_flushing_together.set(true);
        let waiting = self.node.stats.span(Phase::FlushWait);
        let held = slot.flush_lock.hold();
        drop(waiting);
        let outcome = self.writer.read().as_ref().map_or(Ok(()), |writer| catch_panic(|| writer.flush_through(flush)));
        slot.is_flushing_together.set(false);
        drop((held, turn));
        slot.progress.notify();
        self.schedule();
        outcome
    }

    /// Undoes [`stop`](Self::stop).
    pub fn resume(&self, writer: Option<BatchWriter>) {
        *self.writer.write() = writer;
    }

    fn take_turn(self: &Arc<Self>) {
        let (slot, began) = (self.node.slot(), Instant::now());
        let mut is_due = true;
        while is_due && began.elapsed() < TURN {
            self.is_called.store(false, SeqCst);
            let seen = slot.progress.listen();
            let has_stepped = self.try_step(true);
            let is_awaited = self.answer_requests();
            if is_awaited && !has_stepped {
                slot.progress.wait(seen, Some(TURN));
            }
            // Whoever has the flush lock instead looks for more work afterwards.
            is_due = is_awaited || (has_stepped && slot.has_work());
        }
        if !is_due {
            self.rest();
        }
        self.is_scheduled.store(false, SeqCst);
        if is_due || self.is_called.load(SeqCst) {
            self.schedule();
        }
    }

    /// False if somebody else is flushing. In the background, nobody may hear of a failure for a long time.
    fn try_step(&self, is_in_background: bool) -> bool {
        let writer = self.writer.read();
        let Some(writer) = &*writer else { return false };
        let slot = self.node.slot();
        let Some(held) = (!slot.awaits_joint_flush()).then(|| slot.flush_lock.try_hold()).flatten() else {
            return false;
        };
        slot.flush_began.set(stamp::now());
        slot.is_flushing.set(true);
        if let Err(error) = catch_panic(|| writer.step()) {
            if is_in_background && slot.failing.get() == 0 && !self.node.watch.is_deleted() {
                let (path, cause) = (self.node.file_name(), error.cause());
                log::warn(format_args!("{path}: {cause}; the data stays cached, and is tried again"));
            }
            slot.fail(&error);
        }
        slot.is_flushing.set(false);
        drop(held);
        slot.progress.notify();
        true
    }

    /// Finishes the tickets that are decided, and returns whether any that are left may be soon.
    fn answer_requests(&self) -> bool {
        let slot = self.node.slot();
        let has_work = slot.has_work();
        let mut requests = self.requests.lock();
        let decided = requests.extract_if(.., |(request, _)| slot.verdict(*request, &slot.tail).is_some());
        let outcome = |request: FlushRequest| match slot.tail.get() >= request.goal {
            true => Ok(0),
            false => {
                slot.mark_reported();
                Err(self.node.stranded())
            }
        };
        let answers: Vec<_> = decided.map(|(request, completer)| (completer, outcome(request))).collect();
        let any_left = requests.iter().any(|(request, _)| has_work || !request.is_patient());
        drop(requests);
        answers.into_iter().for_each(|(completer, outcome)| completer.complete(outcome));
        any_left
    }

    fn rest(&self) {
        self.writer.read().iter().for_each(|writer| writer.copier.rest());
    }
}
