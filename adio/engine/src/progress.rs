//! How the program's threads wait inside adio: never without letting the host MPI make progress, since the rank
//! that is waited for may itself be waiting for a message from this one.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use adio_core::sync::{COMPLETIONS, Ticket, Waiter};
use adio_core::{Result, catch_panic, log};
use parking_lot::Mutex;

use crate::runtime;

/// For work of this process or its node, whose end wakes it: the workers need the core more than this thread.
pub(crate) const FOR_NODE: Waiter = Waiter { awake: Duration::from_micros(200), drive: Some(drive) };

/// For messages, which wake nobody.
pub(crate) const FOR_MESSAGES: Waiter = Waiter { awake: Duration::from_millis(2), drive: Some(drive) };

type PolledTask = Box<dyn FnMut() -> bool + Send>;

/// The work that needs MPI, which no worker may call. Each says whether it has ended.
static TASKS: Mutex<Vec<PolledTask>> = Mutex::new(Vec::new());
static HAS_TASKS: AtomicBool = AtomicBool::new(false);

/// A ticket that finishes once `step`, which never blocks, has answered in a [`poll`].
pub(crate) fn polled(mut step: impl FnMut() -> Option<Result<u64>> + Send + 'static) -> Ticket {
    let (ticket, completer) = Ticket::new();
    let mut completer = Some(completer);
    repeat(move || {
        if let Some(outcome) = step()
            && let Some(completer) = completer.take()
        {
            completer.complete(outcome);
        }
        completer.is_none()
    });
    poll();
    ticket
}

/// Has every [`poll`] call `step`, which never blocks, until it says that it has ended.
#[doc(hidden)]
pub fn repeat(step: impl FnMut() -> bool + Send + 'static) {
    let mut tasks = TASKS.lock();
    tasks.push(Box::new(step));
    HAS_TASKS.store(true, SeqCst);
}

/// Whether the host calls [`poll`] whenever it makes progress. The first call arranges for that.
pub(crate) fn runs_in_host() -> bool {
    extern "C" fn hook() -> c_int {
        const EVENTS: c_int = 0;
        catch_panic(|| {
            poll();
            Ok(())
        })
        .unwrap_or_else(log::warn);
        EVENTS
    }
    static IS_HOOKED: LazyLock<bool> = LazyLock::new(|| runtime::add_progress_hook(hook));
    *IS_HOOKED
}

/// Advances what waits for other nodes, and answers them. Never blocks, and is one atomic load while there are none.
#[inline]
pub fn poll() {
    // The lock also keeps out a poll from within a task's own MPI calls.
    if HAS_TASKS.load(SeqCst)
        && let Some(mut tasks) = TASKS.try_lock()
    {
        tasks.retain_mut(|task| !task());
        HAS_TASKS.store(!tasks.is_empty(), SeqCst);
    }
}

fn drive() {
    poll();
    runtime::drive();
}

/// Sleeps until `check` answers, looking again whenever a ticket of this process finishes.
pub fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    Waiter { awake: Duration::from_micros(20), ..FOR_NODE }.until(&COMPLETIONS, || check().into())
}

/// Polls `check`, whose answer depends on another process.
pub(crate) fn poll_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    FOR_MESSAGES.until(&COMPLETIONS, || check().into())
}
