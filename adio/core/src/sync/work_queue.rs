//! Worker threads. They start on demand, sleep while idle, and leave after a while.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TrySendError};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use parking_lot::Mutex;

use super::{Cores, Ticket};
use crate::{Result, catch_panic};

const IDLE_LIFETIME: Duration = Duration::from_secs(10);
/// Room for walking a layout of the greatest depth.
const STACK_BYTES: usize = 8 << 20;

type Task = Box<dyn FnOnce() + Send>;

/// Without capacity, a send succeeds only while a worker waits for it: no queue ever waits behind another.
static HANDOVER: LazyLock<(Sender<WorkQueue>, Receiver<WorkQueue>)> = LazyLock::new(|| crossbeam_channel::bounded(0));

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// A queue of jobs that start in order, on at most so many threads at a time. Queues never hold each other back.
#[derive(Clone)]
pub struct WorkQueue(Arc<Mutex<Backlog>>);

struct Backlog {
    jobs: VecDeque<Task>,
    vacancies: usize,
}

impl WorkQueue {
    /// A queue that runs up to `width` jobs at once.
    pub fn new(width: usize) -> Self {
        Self(Arc::new(Mutex::new(Backlog { jobs: VecDeque::new(), vacancies: width.max(1) })))
    }

    /// Queues `work`. Its result, or its panic, finishes the ticket, after all that it captured has been dropped.
    pub fn spawn(&self, work: impl FnOnce() -> Result<u64> + Send + 'static) -> Ticket {
        let (ticket, completer) = Ticket::new();
        let mut backlog = self.0.lock();
        backlog.jobs.push_back(Box::new(move || completer.complete(catch_panic(work))));
        if backlog.vacancies > 0 {
            backlog.vacancies -= 1;
            drop(backlog);
            self.find_worker();
        }
        ticket
    }

    /// False in a job that runs on the thread that queued it, because the system had no thread to give.
    pub fn is_worker() -> bool {
        IS_WORKER.get()
    }

    fn find_worker(&self) {
        if let Err(TrySendError::Full(queue) | TrySendError::Disconnected(queue)) = HANDOVER.0.try_send(self.clone())
            && start_worker(queue).is_err()
        {
            // Out of threads: better late than never.
            self.drain();
        }
    }

    fn drain(&self) {
        while let Some(job) = self.next_or_leave() {
            Self::is_worker().then(Cores::follow);
            job();
        }
    }

    fn next_or_leave(&self) -> Option<Task> {
        let mut backlog = self.0.lock();
        let job = backlog.jobs.pop_front();
        backlog.vacancies += usize::from(job.is_none());
        job
    }
}

fn start_worker(first: WorkQueue) -> std::io::Result<()> {
    let work = move || {
        IS_WORKER.set(true);
        never_preempt();
        std::iter::once(first)
            .chain(std::iter::from_fn(|| HANDOVER.1.recv_timeout(IDLE_LIFETIME).ok()))
            .for_each(|queue| queue.drain());
    };
    start_thread(|thread| thread.spawn(work)).map(drop)
}

/// Runs `work` for each of so many `lanes` at once, or in turn where threads run short. It may borrow, as no job can.
pub(crate) fn side_by_side(lanes: u64, work: impl Fn(u64) -> Result<u64> + Sync) -> Vec<Result<u64>> {
    let run = &|lane| catch_panic(|| work(lane));
    thread::scope(|scope| {
        let start = |lane| (lane, start_thread(|thread| thread.spawn_scoped(scope, move || run(lane))));
        let others: Vec<_> = (1..lanes).map(start).collect();
        let finish = |(lane, thread): (u64, std::io::Result<thread::ScopedJoinHandle<'_, _>>)| {
            thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| run(lane))
        };
        std::iter::once(run(0)).chain(others.into_iter().map(finish)).collect()
    })
}

/// Starts a thread that leaves the program's signals to the program's threads.
fn start_thread<T>(spawn: impl FnOnce(thread::Builder) -> std::io::Result<T>) -> std::io::Result<T> {
    let mut blocked = SigSet::all();
    [Signal::SIGBUS, Signal::SIGSEGV, Signal::SIGFPE, Signal::SIGILL].into_iter().for_each(|own| blocked.remove(own));
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = spawn(thread::Builder::new().name("adio-worker".into()).stack_size(STACK_BYTES));
    // Restoring a mask that was valid cannot fail.
    let _ = before.thread_set_mask();
    started
}

/// Keeps a worker that wakes from taking the core of the thread that woke it. It still gets its fair share.
fn never_preempt() {
    // SAFETY: an all-zero `sched_param` is valid, and is only read.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed()) };
}
