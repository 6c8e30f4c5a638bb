//! How the program's threads wait inside adio: never without letting the host MPI make progress, since the rank
//! that is waited for may itself be waiting for a message from this one.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use adio_core::Result;
use adio_core::sync::{COMPLETIONS, Ticket, Waiter};
use parking_lot::Mutex;

use crate::runtime;

/// For work of this process or its node, whose end rings a bell: the workers need the core more than this thread.
pub(crate) const FOR_NEIGHBOURS: Waiter = Waiter { awake: Duration::from_micros(200), drive: Some(drive) };

/// For messages, which ring no bell.
pub(crate) const FOR_MESSAGES: Waiter = Waiter { awake: Duration::from_millis(2), drive: Some(drive) };

type Errand = Box<dyn FnMut() -> bool + Send>;

/// The work that needs MPI, which no worker may call. Each says whether it has ended.
static ERRANDS: Mutex<Vec<Errand>> = Mutex::new(Vec::new());
static HAS_ERRANDS: AtomicBool = AtomicBool::new(false);

/// A ticket that finishes once `step`, which never blocks, has answered in a [`poll`].
pub(crate) fn polled(mut step: impl FnMut() -> Option<Result<u64>> + Send + 'static) -> Ticket {
    let (ticket, completer) = Ticket::new();
    let mut completer = Some(completer);
    let mut errands = ERRANDS.lock();
    errands.push(Box::new(move || {
        if let Some(outcome) = step()
            && let Some(completer) = completer.take()
        {
            completer.complete(outcome);
        }
        completer.is_none()
    }));
    HAS_ERRANDS.store(true, SeqCst);
    drop(errands);
    poll();
    ticket
}

/// Advances the requests that wait for other nodes. Never blocks, and is one atomic load while there are none.
#[inline]
pub fn poll() {
    // The lock also keeps out a poll from within an errand's own MPI calls.
    if HAS_ERRANDS.load(SeqCst)
        && let Some(mut errands) = ERRANDS.try_lock()
    {
        errands.retain_mut(|errand| !errand());
        HAS_ERRANDS.store(!errands.is_empty(), SeqCst);
    }
}

fn drive() {
    poll();
    runtime::drive();
}

/// Sleeps until `check` answers, looking again whenever a ticket of this process finishes.
pub fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    Waiter { awake: Duration::from_micros(20), ..FOR_NEIGHBOURS }.until(&COMPLETIONS, || check().into())
}

/// Polls `check`, whose answer depends on another process.
pub(crate) fn poll_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    FOR_MESSAGES.until(&COMPLETIONS, || check().into())
}
