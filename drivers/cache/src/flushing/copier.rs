//! Copies cached bytes to the global file, for the flusher and for recovery.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::Handle;
use adio_core::sync::WorkQueue;
use adio_core::{Error, MIB, Result, catch_panic, log};
use memmap2::MmapMut;
use parking_lot::Mutex;

use crate::journal::index::{Fragment, Index, distinct_records};
use crate::storage::logs::Logs;

/// What all of a copier's buffers may take together, and what one may.
const MEMORY: u64 = 16 * MIB;
const LARGEST_WRITE: u64 = 4 * MIB;

/// The pauses before the further attempts at a call that failed with one of the passing errors.
const PAUSES: [Duration; 3] = [Duration::from_millis(2), Duration::from_millis(10), Duration::from_millis(50)];
const PASSING: [i32; 7] =
    [libc::EIO, libc::EAGAIN, libc::EINTR, libc::EBUSY, libc::ENOMEM, libc::ETIMEDOUT, libc::ESTALE];

/// Is told the length of each write to the global file, just before it.
pub type Observer = Box<dyn Fn(u64) + Send + Sync>;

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
    /// Page-aligned, which spares a network file system partial pages.
    buffers: Mutex<Vec<MmapMut>>,
}

/// Neighbouring fragments that fill one buffer.
struct FlushRun {
    range: Range<u64>,
    fragments: Vec<Fragment>,
}

impl Copier {
    pub fn new(logs: Arc<Logs>, global: Arc<dyn Handle>, threads: usize, observer: Observer) -> Self {
        let stripe = global.facts().stripes.map_or(u64::MAX, |stripes| stripes.size);
        let share = LARGEST_WRITE.min(MEMORY / threads.next_power_of_two() as u64);
        let buffer_len = if stripe < share { share - share % stripe } else { share };
        let route = CopyPath { logs, global, observer, stripe, buffer_len, buffers: Mutex::default() };
        Self { route: Arc::new(route), helpers: WorkQueue::new(threads - 1), threads }
    }

    /// Writes all of `index`, and nothing that fails its checksum. No write is under way when this returns.
    pub fn copy(&self, index: &Index) -> Result<()> {
        let runs = self.route.plan(index);
        check_parts(&self.route.logs, runs.iter().flat_map(|run| run.fragments.iter().cloned()))?;
        let helpers = self.threads.min(runs.len()).saturating_sub(1);
        let queue = Arc::new(Mutex::new(runs.into_iter()));
        let start_helper = |_| {
            let (route, queue) = (self.route.clone(), queue.clone());
            self.helpers.spawn(move || route.work(&queue).map(|()| 0))
        };
        let helpers: Vec<_> = (0..helpers).map(start_helper).collect();
        let mut outcome = catch_panic(|| self.route.work(&queue));
        for helper in helpers {
            outcome = outcome.and(helper.wait().map(drop));
        }
        outcome
    }

    /// Frees the buffers.
    pub fn rest(&self) {
        self.route.buffers.lock().clear();
    }
}

impl CopyPath {
    fn plan(&self, index: &Index) -> Vec<FlushRun> {
        let mut runs: Vec<FlushRun> = Vec::new();
        for Fragment { range, record } in index.all() {
            for range in cut(range, self.buffer_len) {
                let fragment = Fragment { range: range.clone(), record };
                match runs.last_mut() {
                    Some(run) if run.range.end == range.start && !range.start.is_multiple_of(self.buffer_len) => {
                        run.range.end = range.end;
                        run.fragments.push(fragment);
                    }
                    _ => runs.push(FlushRun { range, fragments: vec![fragment] }),
                }
            }
        }
        runs
    }

    fn work(&self, queue: &Mutex<std::vec::IntoIter<FlushRun>>) -> Result<()> {
        let spare = self.buffers.lock().pop();
        let mut buffer = spare
            .map_or_else(|| MmapMut::map_anon(self.buffer_len as usize), Ok)
            .map_err(|cause| Error::system("allocate a buffer", cause))?;
        let outcome = std::iter::from_fn(|| queue.lock().next()).try_for_each(|run| self.carry(&run, &mut buffer));
        // After a failure the other threads stop too.
        *queue.lock() = Default::default();
        self.buffers.lock().push(buffer);
        outcome
    }

    fn carry(&self, run: &FlushRun, buffer: &mut [u8]) -> Result<()> {
        let origin = run.range.start;
        for fragment in &run.fragments {
            read_fragment(&self.logs, fragment, fragment.within(buffer, origin))?;
        }
        cut(run.range.clone(), self.stripe).try_for_each(|part| {
            (self.observer)(part.end - part.start);
            let from = &buffer[(part.start - origin) as usize..(part.end - origin) as usize];
            persist(|| self.global.write_at(part.start, from)).map_err(briefly)
        })
    }
}

/// Checks the records that are copied in parts. Whole ones are checked on their way.
pub fn check_parts(logs: &Logs, fragments: impl Iterator<Item = Fragment>) -> Result<()> {
    let (parts, mut scratch) = (fragments.filter(|fragment| !fragment.is_whole_record()), Vec::new());
    distinct_records(parts).iter().try_for_each(|record| persist(|| logs.check(record, &mut scratch)))
}

pub fn read_fragment(logs: &Logs, fragment: &Fragment, into: &mut [u8]) -> Result<()> {
    persist(|| match fragment.is_whole_record() {
        true => logs.read_checked(&fragment.record, into),
        false => logs.read(&fragment.record, fragment.range.start, into),
    })
}

/// `range` in parts that cross no multiple of `unit`.
pub fn cut(mut range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = range.start;
        range.start = range.end.min((start - start % unit).saturating_add(unit));
        (start < range.end).then_some(start..range.start)
    })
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
