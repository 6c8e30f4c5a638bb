//! The worker of the node's first rank that carries records to the global file, oldest first.
//!
//! One batch is under way at a time, so one flush at a time covers a byte; a byte that is rewritten meanwhile
//! belongs to a later record and stays dirty.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use adio_core::driver::Handle;
use adio_core::stats::{Event, Phase};
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Error, ErrorKind, MIB, Result, catch_panic};
use parking_lot::Mutex;

use super::copier::{Copier, briefly};
use super::index::Index;
use super::journal::{JournalState, MAX_CAPACITY, MAX_LOGS, Record};
use super::lease;
use super::node::NodeCache;
use super::stamp::Stamp;

const LARGEST_BATCH: u64 = 32 * MIB;
/// File systems free whole blocks only.
const BLOCK: u64 = 4096;

/// The running worker.
pub struct Flusher {
    node: Arc<NodeCache>,
    watch: Arc<File>,
    must_stop: Arc<AtomicBool>,
    stopped: Ticket,
    kept: Arc<Mutex<Index>>,
}

impl Flusher {
    /// `watch` takes the stamps of `global`. With `keeps`, flushed data stays until its space is needed.
    pub fn start(
        node: Arc<NodeCache>,
        global: Arc<dyn Handle>,
        watch: File,
        threads: usize,
        keeps: bool,
    ) -> Result<Self> {
        let (watch, must_stop, kept) = (Arc::new(watch), Arc::<AtomicBool>::default(), Arc::<Mutex<Index>>::default());
        let leaseholder = node.clone();
        let mut worker = Worker {
            copier: Copier::new(
                node.logs.clone(),
                global.clone(),
                threads,
                Box::new(move |_| leaseholder.renew_lease()),
            ),
            global,
            pressure: node.slot().pressure(),
            node: node.clone(),
            watch: watch.clone(),
            kept: keeps.then(|| kept.clone()),
            squeezed: 0,
            spent: Default::default(),
        };
        let (stop, opener) = (must_stop.clone(), thread::current().id());
        let stopped = WorkQueue::new(1).spawn(move || {
            // A work queue that cannot start a thread runs its job on the spot, and this one would never return.
            if thread::current().id() == opener {
                return Err(Error::new(ErrorKind::NoMemory, "cannot start a thread"));
            }
            worker.run(&stop);
            Ok(0)
        });
        stopped.outcome().cloned().transpose()?;
        Ok(Self { node, watch, must_stop, stopped, kept })
    }

    /// Ends the worker after its batch, and returns the flushed data that is still in the cache.
    pub fn stop(&self) -> Index {
        self.must_stop.store(true, SeqCst);
        self.node.wake_flusher();
        // The worker has put its failures in the shared state.
        let _ = self.stopped.wait();
        std::mem::take(&mut self.kept.lock())
    }

    /// Whether the global file, once at `path`, has been deleted.
    pub fn has_lost_file(&self, path: &Path) -> bool {
        match self.watch.metadata() {
            Ok(metadata) => metadata.nlink() == 0,
            // Deleted on another node. A server in trouble would not show the folder either.
            Err(cause) => {
                matches!(cause.raw_os_error(), Some(libc::ESTALE | libc::ENOENT))
                    && path.try_exists().is_ok_and(|exists| !exists)
                    && path.parent().is_some_and(Path::is_dir)
            }
        }
    }

    /// Leaves the journal ready for recovery, once the job has made its last change to the global file.
    pub fn abandon(&self) {
        self.node.renew_lease();
        settle(&self.node, &self.watch);
    }
}

struct Worker {
    node: Arc<NodeCache>,
    copier: Copier,
    global: Arc<dyn Handle>,
    watch: Arc<File>,
    kept: Option<Arc<Mutex<Index>>>,
    /// The pressure that has been answered.
    pressure: u64,
    /// The records below must give their space back.
    squeezed: u64,
    /// In each data file, the bytes that are flushed but still take space.
    spent: [Range<u64>; MAX_LOGS],
}

impl Worker {
    fn run(&mut self, must_stop: &AtomicBool) {
        let node = self.node.clone();
        let events = &node.slot().events;
        loop {
            let seen = events.listen();
            if must_stop.load(SeqCst) {
                return;
            }
            let has_worked = catch_panic(|| self.step()).inspect_err(|error| node.fail(error));
            if !has_worked.unwrap_or(false) {
                self.copier.rest();
                events.wait(seen, (node.nodes > 1 && node.shared.is_dirty()).then_some(lease::RENEWAL));
            }
        }
    }

    /// Does what is due, and returns whether that included a batch.
    fn step(&mut self) -> Result<bool> {
        let node = self.node.clone();
        let shared = &node.shared;
        let pressure = node.slot().pressure();
        if std::mem::replace(&mut self.pressure, pressure) != pressure {
            self.squeezed = shared.head.get();
        }
        self.free_space();
        if shared.is_dirty() {
            if node.nodes > 1 { node.renew_lease() } else { settle(&node, &self.watch) }
        }
        let goal = if shared.is_eager.get() { shared.head.get() } else { shared.wanted.get().max(self.squeezed) };
        let tail = shared.tail.get();
        if tail >= goal || shared.stalled.get() {
            return Ok(false);
        }
        let mut flushed = self.flush(tail..goal)?;
        if let Err(cause) = self.retire(tail + flushed.len() as u64) {
            // The journal would replay these records over whatever is written once they are acknowledged. It has
            // to go first, and so everything in it has to be flushed first.
            node.give_up(&cause);
            while tail + (flushed.len() as u64) < shared.head.get() {
                flushed.extend(self.flush(tail + flushed.len() as u64..shared.head.get())?);
            }
            if node.dir.remove(Some(&node.journal)).is_err() {
                // Recovery will refuse the journal if the file changes after its lease.
                let state = node.state(&shared.lock.hold());
                thread::sleep(lease::remainder(&state));
            }
        }
        self.acknowledge(&flushed);
        Ok(true)
    }

    /// Copies a batch from the start of `sequences`, and returns its records.
    fn flush(&self, sequences: Range<u64>) -> Result<Vec<Record>> {
        let shared = &self.node.shared;
        // Space comes back a batch at a time, and a writer may be waiting for it.
        let mut room = (shared.limit.get() / 4).clamp(1, LARGEST_BATCH);
        let fits = |record: &Record| {
            let had_room = room > 0;
            room = room.saturating_sub(record.len);
            had_room
        };
        let batch: Vec<_> = sequences.map(|sequence| shared.record(sequence)).take_while(fits).collect();
        let (index, stats) = (batch.iter().copied().collect(), &self.node.stats);
        let _flushing = stats.span(Phase::Flush);
        self.copier.copy(&index)?;
        // A network file system may find itself full only now, and drop what it had accepted.
        let store = self.global.capabilities();
        if store.late_errors || !store.coherent {
            self.global.sync().map_err(briefly)?;
        }
        stats.count(Event::FlushedByte, index.bytes());
        Ok(batch)
    }

    fn retire(&self, tail: u64) -> io::Result<()> {
        let held = self.node.shared.lock.hold();
        let leased = |state| lease::renewed(state, self.node.nodes).unwrap_or(state);
        self.node
            .update(&held, |state| Some(JournalState { tail, frontier: JournalState::NO_FRONTIER, ..leased(state) }))
    }

    fn acknowledge(&mut self, flushed: &[Record]) {
        let shared = &self.node.shared;
        flushed.iter().for_each(|record| self.spent[record.log].end = record.place + record.len);
        if let Some(kept) = &self.kept {
            kept.lock().extend(flushed.iter().copied());
        }
        shared.tail.set(shared.tail.get() + flushed.len() as u64);
        shared.progress.notify();
    }

    /// Gives back the space of acknowledged records. A reader that was using it finds `tail` moved, and reads again.
    fn free_space(&mut self) {
        let NodeCache { shared, logs, .. } = &*self.node;
        let (freed, tail) = (shared.freed.get(), shared.tail.get());
        if freed == tail {
            return;
        }
        if let Some(mut kept) = self.kept.as_ref().map(|kept| kept.lock()) {
            if freed >= self.squeezed && kept.len() as u64 <= MAX_CAPACITY {
                return;
            }
            *kept = Index::default();
        }
        for ((log, end), spent) in logs.0.iter().zip(&shared.logs).zip(&mut self.spent) {
            let whole_blocks = spent.start..spent.end - spent.end % BLOCK;
            // A data file with nothing pending starts afresh. That also serves file systems that punch no holes.
            let idle = end.lock.try_hold().filter(|_| spent.end > 0 && end.place.get() == spent.end);
            if idle.is_some() && log.resize(0).is_ok() {
                end.place.set(0);
                self.node.slot().give_back(spent.end - spent.start);
                *spent = 0..0;
            } else if !whole_blocks.is_empty() && log.punch(whole_blocks.clone()).is_ok() {
                self.node.slot().give_back(whole_blocks.end - whole_blocks.start);
                spent.start = whole_blocks.end;
            }
        }
        shared.freed.set(tail);
        shared.progress.notify();
    }
}

/// Trades the lease for an exact stamp, if nothing else can be changing the global file.
fn settle(node: &NodeCache, watch: &File) {
    let shared = &node.shared;
    let passes = shared.passes.get();
    if node.nodes > 1 || shared.passing.get() > 0 || node.state(&shared.lock.hold()).lease == 0 {
        return;
    }
    if let Ok(seen) = Stamp::of_file(watch) {
        let held = shared.lock.hold();
        // If this fails, the lease stands.
        let _ = node
            .update(&held, |state| (shared.passes.get() == passes).then(|| JournalState::at_rest(state.tail, seen)));
    }
}
