//! Work that needs MPI, for whichever thread may call it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::Result;
use adio_core::sync::{EventCount, Step, Ticket, WorkQueue};
use parking_lot::Mutex;

type Task = Box<dyn FnMut() -> Step<()> + Send>;

static TASKS: Mutex<Vec<Task>> = Mutex::new(Vec::new());
static HAS_TASKS: AtomicBool = AtomicBool::new(false);
pub(super) static NEW_TASKS: EventCount = EventCount::new();
pub(super) static WORKERS_MAY_CALL_MPI: AtomicBool = AtomicBool::new(false);

/// A ticket that finishes once `step`, which never blocks, has answered in a [`poll`].
pub(crate) fn polled(mut step: impl FnMut() -> Option<Result<u64>> + Send + 'static) -> Ticket {
    let (ticket, completer) = Ticket::new();
    let mut completer = Some(completer);
    repeat(move || step().and_then(|outcome| completer.take().map(|completer| completer.complete(outcome))).into());
    poll();
    ticket
}

/// Has every [`poll`] call `step`, which never blocks, until it is done.
pub(crate) fn repeat(step: impl FnMut() -> Step<()> + Send + 'static) {
    let mut tasks = TASKS.lock();
    tasks.push(Box::new(step));
    HAS_TASKS.store(true, SeqCst);
    drop(tasks);
    NEW_TASKS.notify();
}

/// Advances what waits for other nodes, and answers them. Never blocks, and is one atomic load while there are none.
#[inline]
pub fn poll() {
    run();
}

/// Gives each task a turn, and returns whether any has moved.
#[inline]
pub(super) fn run() -> bool {
    let mut has_moved = false;
    // The lock also keeps out a poll from within a task's own MPI calls.
    if any()
        && may_call_mpi()
        && let Some(mut tasks) = TASKS.try_lock()
    {
        tasks.retain_mut(|task| {
            let step = task();
            has_moved |= !matches!(step, Step::Stalled);
            !matches!(step, Step::Done(()))
        });
        HAS_TASKS.store(!tasks.is_empty(), SeqCst);
    }
    has_moved
}

#[inline]
pub(super) fn any() -> bool {
    HAS_TASKS.load(SeqCst)
}

/// True on the program's threads and, beside a progress thread, on workers.
pub(crate) fn may_call_mpi() -> bool {
    !WorkQueue::is_worker() || WORKERS_MAY_CALL_MPI.load(SeqCst)
}
