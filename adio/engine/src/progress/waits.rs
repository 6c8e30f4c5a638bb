//! How the program's threads wait inside adio: never without letting the host MPI make progress, since the rank
//! that is waited for may itself be waiting for a message from this one.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use adio_core::sync::{COMPLETIONS, Step, Waiter};

use super::{tasks, watchdog};
use crate::runtime;

/// For work of this process or its node, whose end wakes it: the workers need the core more than this thread.
pub(crate) const FOR_NODE: Waiter = Waiter { awake: Duration::from_micros(200), drive: Some(drive) };

/// For messages, which wake nobody.
pub(crate) const FOR_MESSAGES: Waiter = Waiter { awake: Duration::from_millis(2), drive: Some(drive) };

static MESSAGES_DUE: AtomicUsize = AtomicUsize::new(0);

/// While one exists, a worker's messages move only as fast as the program's waits poll.
pub(crate) struct MessagesDue(());

impl MessagesDue {
    pub(crate) fn new() -> Self {
        MESSAGES_DUE.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for MessagesDue {
    fn drop(&mut self) {
        MESSAGES_DUE.fetch_sub(1, SeqCst);
    }
}

fn drive() {
    watchdog::look();
    if tasks::may_call_mpi() {
        tasks::poll();
        runtime::drive();
    }
}

/// Sleeps until `check` answers, looking again whenever a ticket of this process finishes.
pub fn wait_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    if MESSAGES_DUE.load(SeqCst) == 0 {
        return Waiter { awake: Duration::from_micros(20), ..FOR_NODE }.until(&COMPLETIONS, || check().into());
    }
    FOR_MESSAGES.until(&COMPLETIONS, || match tasks::run() {
        true => check().map_or(Step::Advanced, Step::Done),
        false => check().into(),
    })
}

/// Polls `check`, whose answer depends on another process.
pub(crate) fn poll_for<T>(mut check: impl FnMut() -> Option<T>) -> T {
    FOR_MESSAGES.until(&COMPLETIONS, || check().into())
}
