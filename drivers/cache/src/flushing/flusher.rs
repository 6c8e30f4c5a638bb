//! A member's part in flushing its cache.
//!
//! In the background, the files of a process take turns on a few threads. A call that has to wait for a flush does
//! the work on its own thread whenever nobody else is at it, so it depends on no other file and on no other process.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use adio_core::driver::PendingWrites;
use adio_core::stats::Phase;
use adio_core::sync::{Completer, Ticket, WorkQueue};
use adio_core::{Result, catch_panic};
use parking_lot::{Mutex, RwLock};

use super::batch::BatchWriter;
use super::copier::CopyOptions;
use super::watched::WatchedFile;
use crate::node::NodeCache;
use crate::table::cells::Counter;
use crate::table::slot::{FlushRequest, RECHECK};

/// How many files a process flushes at once in the background.
const FILES_AT_ONCE: usize = 8;
/// After so long, a file finishes its batch and queues again.
const TURN: Duration = Duration::from_millis(20);

static WORKERS: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(FILES_AT_ONCE));

pub struct Flusher {
    pub node: Arc<NodeCache>,
    /// `None` once the member is leaving: its slot may pass to another cache.
    writer: RwLock<Option<BatchWriter>>,
    is_scheduled: AtomicBool,
    /// A step is due even if no record is wanted.
    is_called: AtomicBool,
    requests: Mutex<Vec<(FlushRequest, Completer)>>,
}

impl Flusher {
    pub fn new(node: Arc<NodeCache>, global: Arc<WatchedFile>, options: CopyOptions) -> Arc<Self> {
        let writer = RwLock::new(Some(BatchWriter::new(node.clone(), global, options)));
        let [is_scheduled, is_called] = <[AtomicBool; 2]>::default();
        Arc::new(Self { node, writer, is_scheduled, is_called, requests: Mutex::default() })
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

    /// Waits until the records below `goal` are in the global file.
    pub fn drain_to(self: &Arc<Self>, goal: u64) -> Result<()> {
        if self.node.slot().tail.get() >= goal { Ok(()) } else { self.wait(goal, &self.node.slot().tail) }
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

    /// Flushes the records below `goal`, until `counter` has reached it or a flush has failed.
    pub fn wait(self: &Arc<Self>, goal: u64, counter: &Counter) -> Result<()> {
        let (slot, _waiting) = (self.node.slot(), self.node.stats.span(Phase::FlushWait));
        let request = slot.request(goal);
        let is_met = loop {
            let seen = slot.progress.listen();
            match slot.verdict(request, counter) {
                Some(is_met) => break is_met,
                None if self.try_step() => {}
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

    /// Ends this member's flushing after its batch. The caller must drain first, which decides every request.
    pub fn stop(&self) -> Option<BatchWriter> {
        let writer = self.writer.write().take();
        self.answer_requests();
        writer
    }

    /// As [`Cache::flush_through`](adio_core::driver::Cache::flush_through).
    pub fn flush_through(self: &Arc<Self>, flush: &mut dyn FnMut(&mut dyn PendingWrites) -> bool) -> Result<()> {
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
            let has_stepped = self.try_step();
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

    /// False if somebody else is flushing.
    fn try_step(&self) -> bool {
        let writer = self.writer.read();
        let Some(writer) = &*writer else { return false };
        let slot = self.node.slot();
        let Some(held) = (!slot.awaits_joint_flush()).then(|| slot.flush_lock.try_hold()).flatten() else {
            return false;
        };
        slot.is_flushing.set(true);
        if let Err(error) = catch_panic(|| writer.step()) {
            slot.fail(&error);
        }
        slot.is_flushing.set(false);
        drop(held);
        slot.progress.notify();
        true
    }

    /// Finishes the tickets that are decided, and returns whether any are left.
    fn answer_requests(&self) -> bool {
        let slot = self.node.slot();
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
        let any_left = !requests.is_empty();
        drop(requests);
        answers.into_iter().for_each(|(completer, outcome)| completer.complete(outcome));
        any_left
    }

    fn rest(&self) {
        self.writer.read().iter().for_each(|writer| writer.copier.rest());
    }
}
