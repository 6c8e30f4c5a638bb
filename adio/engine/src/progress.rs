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
pub(crate) fn repeat(step: impl FnMut() -> bool + Send + 'static) {
    let mut errands = ERRANDS.lock();
    errands.push(Box::new(step));
    HAS_ERRANDS.store(true, SeqCst);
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
