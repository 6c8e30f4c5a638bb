//! What happens before the host waits for requests or frees one. The host would spin, and take a core from the workers.

use std::sync::Arc;

use adio_engine::ffi::{self, MPI_Request};
use adio_engine::progress;

use super::generalized::Work;
use super::operation::{ALIVE, FileRequest};

/// Sleeps until every file request among `handles` is complete.
pub fn sleep_until_all(handles: &[MPI_Request]) {
    let operations: Vec<_> = ALIVE.with(|find| handles.iter().filter_map(|&handle| find(handle)).collect());
    operations.iter().for_each(|operation| operation.wait());
}

/// Sleeps until one of `handles` is complete, if all are file requests. Only the host can watch the other kinds.
pub fn sleep_until_any(handles: &[MPI_Request]) {
    let active = handles.iter().filter(|&&handle| handle != ffi::REQUEST_NULL);
    let running: Option<Vec<Arc<FileRequest>>> =
        ALIVE.with(|find| active.map(|&handle| find(handle).filter(|operation| !operation.has_ended())).collect());
    if let Some(running) = running.filter(|running| !running.is_empty()) {
        let _blocked = running[0].request.time_blocked();
        progress::wait_for(|| running.iter().find(|operation| operation.has_ended())).complete();
    }
}

/// Lets the host free `handle` at once. The engine carries the operation on, and sync or close will report its error.
pub fn release(handle: MPI_Request) {
    if let Some(operation) = ALIVE.with(|find| find(handle)) {
        operation.complete();
    }
}
