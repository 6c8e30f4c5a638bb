//! Ends a check that hangs. Its ranks are then in the kernel or wait for each other, so none can go on.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use adio_core::log;

/// The first exit ends the job, so the other ranks leave rank 0 time to speak.
const GRACE: Duration = Duration::from_secs(10);

pub struct TimeLimit {
    limit: Duration,
    grace: Duration,
}

impl TimeLimit {
    pub fn new(limit: Duration, is_first: bool) -> Self {
        Self { limit, grace: if is_first { Duration::ZERO } else { GRACE } }
    }

    pub fn guard<T>(&self, name: &str, work: impl FnOnce() -> T) -> T {
        let (working, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if ended.recv_timeout(self.limit.saturating_add(self.grace)) == Err(RecvTimeoutError::Timeout) {
                    log::print(format_args!(
                        "{name}: no answer within {:?}; files adio-check-* may be left",
                        self.limit
                    ));
                    // SAFETY: this always may be called. Exit handlers might wait for the mount.
                    unsafe { libc::_exit(1) }
                }
            });
            let _working = working;
            work()
        })
    }
}
