//! How the program's threads wait inside adio: never without letting the host MPI make progress, since the rank
//! that is waited for may itself be waiting for a message from this one.

use std::time::Duration;

use adio_core::sync::{COMPLETIONS, Waiter};

use crate::host;

/// For work of this process or its node, whose end rings a bell: the workers need the core more than this thread.
pub(crate) const FOR_NEIGHBOURS: Waiter = Waiter { awake: Duration::from_micros(200), drive: Some(host::drive) };

/// For messages, which ring no bell.
pub(crate) const FOR_MESSAGES: Waiter = Waiter { awake: Duration::from_millis(2), drive: Some(host::drive) };

/// Sleeps until `check` answers, looking again whenever a ticket of this process finishes.
pub fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    Waiter { awake: Duration::from_micros(20), ..FOR_NEIGHBOURS }.until(&COMPLETIONS, || check().into())
}

/// Polls `check`, whose answer depends on another process.
pub(crate) fn poll_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    FOR_MESSAGES.until(&COMPLETIONS, || check().into())
}
