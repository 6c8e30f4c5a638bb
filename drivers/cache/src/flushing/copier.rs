//! Copies cached bytes to the global file, for the flusher and for recovery.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use adio_core::driver::Handle;
use adio_core::sync::WorkQueue;
use adio_core::{Error, MIB, Result, catch_panic, independent, log};
use memmap2::MmapMut;
use parking_lot::Mutex;

use crate::journal::index::{Index, Window, within};
use crate::journal::pattern::cut;
use crate::spilling::file::Loaded;
use crate::storage::logs::{CheckedLogs, Logs, from_origin};

/// What all of a copier's buffers may take together, and what one may.
const MEMORY: u64 = 16 * MIB;
const LARGEST_WRITE: u64 = 4 * MIB;

/// The pauses before the further attempts at a call that failed with one of the passing errors.
const PAUSES: [Duration; 3] = [Duration::from_millis(2), Duration::from_millis(10), Duration::from_millis(50)];
const PASSING: [i32; 7] =
    [libc::EIO, libc::EAGAIN, libc::EINTR, libc::EBUSY, libc::ENOMEM, libc::ETIMEDOUT, libc::ESTALE];

/// A read-modify-write takes as long as about so many writes.
const FEWEST_REWRITTEN_RUNS: usize = 16;

/// Is told the bytes and the runs of each write to the global file, just before it, and says whether to go on.
pub type Observer = Box<dyn Fn(u64, usize) -> bool + Send + Sync>;

/// How a copier writes.
#[derive(Clone, Copy)]
pub struct CopyOptions {
    pub threads: usize,
    /// Whether it may read and rewrite the holes between close runs, where the store can keep other writers out.
    pub sieves: bool,
}

pub struct Copier {
    route: Arc<CopyPath>,
    helpers: WorkQueue,
    threads: usize,
}

struct CopyPath {
    logs: Arc<Logs>,
    global: Arc<dyn Handle>,
    observer: Observer,
    stripe: u64,
    buffer_len: u64,
    /// The hole that is worth a call, or 0 if none may be rewritten.
    largest_hole: u64,
    /// Page-aligned, which spares a network file system partial pages.
    buffers: Mutex<Vec<MmapMut>>,
}

/// One copy, which its threads take a window at a time.
struct CopyJob {
    index: Index,
    logs: CheckedLogs,
    /// No window crosses a multiple of this.
    unit: u64,
    /// Where the next window may start.
    next: Mutex<u64>,
    is_stopped: AtomicBool,
    bytes: AtomicU64,
}

impl Copier {
    pub fn new(logs: Arc<Logs>, global: Arc<dyn Handle>, options: CopyOptions, observer: Observer) -> Self {
        let (CopyOptions { threads, sieves }, store) = (options, global.capabilities());
        let stripe = global.facts().stripes.map_or(u64::MAX, |stripes| stripes.size);
        let share = LARGEST_WRITE.min(MEMORY / threads.next_power_of_two() as u64);
        let buffer_len = if stripe < share { share - share % stripe } else { share };
        let may_sieve = sieves && (global.facts().writes_lock || store.sees_all_writers());
        let largest_hole = if may_sieve { independent::call_cost(store) } else { 0 };
        let route = CopyPath { logs, global, observer, stripe, buffer_len, largest_hole, buffers: Mutex::default() };
        Self { route: Arc::new(route), helpers: WorkQueue::new(threads - 1), threads }
    }

    /// Writes all of `index`, and nothing that fails its checksum. Returns the number of bytes, or `None` if the
    /// observer has stopped it. No write is under way when this returns.
    pub fn copy(&self, index: Index) -> Result<Option<u64>> {
        self.copy_loaded(Loaded { index, data: Vec::new() })
    }

    /// The same for extents of the spill.
    pub fn copy_loaded(&self, Loaded { index, data }: Loaded) -> Result<Option<u64>> {
        let route = &self.route;
        let first_windows = |unit| {
            let further = |window: &Window| index.window(window.range.end, unit, route.largest_hole);
            std::iter::successors(index.window(0, unit, route.largest_hole), further).take(self.threads).collect()
        };
        let (mut unit, mut windows): (_, Vec<_>) = (route.buffer_len, first_windows(route.buffer_len));
        // Runs that take a call each are shared out, even if they would fit one thread's buffer.
        if (windows.len() < self.threads && route.largest_hole == 0)
            && windows.iter().any(|window| window.runs().len() > 1)
        {
            let spans = windows.iter().map(|window| window.range.end - window.range.start);
            unit = spans.sum::<u64>().div_ceil(self.threads as u64);
            windows = first_windows(unit);
        }
        let helpers = windows.len().saturating_sub(1);
        let mut logs = CheckedLogs::new(route.logs.clone());
        logs.spilled = data;
        let job = Arc::new(CopyJob { index, logs, unit, next: 0.into(), is_stopped: false.into(), bytes: 0.into() });
        let start_helper = |_| {
            let (route, job) = (route.clone(), job.clone());
            self.helpers.spawn(move || route.work(&job).map(|()| 0))
        };
        let helpers: Vec<_> = (0..helpers).map(start_helper).collect();
        let mut outcome = catch_panic(|| route.work(&job));
        for helper in helpers {
            outcome = outcome.and(helper.wait().map(drop));
        }
        outcome.map(|()| (!job.is_stopped.load(SeqCst)).then(|| job.bytes.load(SeqCst)))
    }

    /// Frees the buffers.
    pub fn rest(&self) {
        self.route.buffers.lock().clear();
    }
}

impl CopyPath {
    fn work(&self, job: &CopyJob) -> Result<()> {
        let spare = self.buffers.lock().pop();
        let mut buffer = spare
            .map_or_else(|| MmapMut::map_anon(self.buffer_len as usize), Ok)
            .map_err(|cause| Error::system("allocate a buffer", cause))?;
        let next_window = || {
            let mut next = Some(job.next.lock()).filter(|_| !job.is_stopped.load(SeqCst))?;
            job.index.window(*next, job.unit, self.largest_hole).inspect(|window| *next = window.range.end)
        };
        let mut scratch = Vec::new();
        let outcome =
            std::iter::from_fn(next_window).try_for_each(|it| self.carry(job, &it, &mut buffer, &mut scratch));
        // After a failure the other threads stop too.
        job.is_stopped.fetch_or(outcome.is_err(), SeqCst);
        self.buffers.lock().push(buffer);
        outcome
    }

    fn carry(&self, job: &CopyJob, window: &Window, buffer: &mut [u8], scratch: &mut Vec<u8>) -> Result<()> {
        let origin = window.range.start;
        assemble(&job.logs, window, buffer, scratch)?;
        let may_write = |bytes: u64, runs: usize| {
            job.is_stopped.fetch_or(!(self.observer)(bytes, runs), SeqCst);
            !job.is_stopped.load(SeqCst)
        };
        for stripe in cut(window.range.clone(), self.stripe) {
            let runs = window.runs_in(stripe.clone());
            let bytes = runs.iter().map(|run| run.end - run.start).sum();
            job.bytes.fetch_add(bytes, SeqCst);
            let pays = stripe.end - stripe.start - bytes <= runs.len() as u64 * self.largest_hole;
            if pays && runs.len() >= FEWEST_REWRITTEN_RUNS && may_write(bytes, runs.len()) {
                let rewrite = || independent::rewrite(&*self.global, &runs, buffer, origin, scratch);
                if persist(rewrite).map_err(briefly)? {
                    continue;
                }
            }
            for run in runs.iter().take_while(|run| may_write(run.end - run.start, 1)) {
                persist(|| self.global.write_at(run.start, within(buffer, origin, run))).map_err(briefly)?;
            }
        }
        Ok(())
    }
}

/// Puts the newest version of each of `window`'s bytes in its place in `buffer`.
pub fn assemble(logs: &CheckedLogs, window: &Window, buffer: &mut [u8], scratch: &mut Vec<u8>) -> Result<()> {
    window
        .fragments
        .iter()
        .try_for_each(|fragment| persist(|| logs.overlay(fragment, buffer, from_origin(window.range.start), scratch)))
}

/// MPICH shows 239 characters of a message, which must also hold the file's name and the way to recover.
pub fn briefly(error: Error) -> Error {
    log::note(&error);
    let reason =
        error.errno().map_or_else(|| error.cause().to_owned(), |errno| io::Error::from_raw_os_error(errno).to_string());
    error.reworded(format_args!("cannot flush: {reason}"))
}

/// Repeats a `call` that fails in passing.
pub fn persist<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    for pause in PAUSES {
        match call() {
            Err(error) if error.errno().is_some_and(|errno| PASSING.contains(&errno)) => {
                log::note(format_args!("{error}; trying again"));
                std::thread::sleep(pause);
            }
            outcome => return outcome,
        }
    }
    call()
}
