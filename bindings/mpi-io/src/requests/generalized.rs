//! The host's generalized requests, and the way each host polls them.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use adio_core::{Result, catch_panic};
use adio_engine::ffi::{self, MPI_Request, MPI_Status, check};

use crate::SUCCESS;
use crate::arguments::StatusOut;

/// What the host asks of the work behind a request.
pub trait Work: Send + Sync {
    /// Completes the requests of all work that has ended. Never blocks.
    fn poll();
    /// Returns when this work has ended and its request is complete.
    fn wait(&self);
    /// Fills the status of ended work. May be called many times.
    fn query(self: &Arc<Self>, status: StatusOut);
    /// The request's handle is about to become invalid.
    fn retire(&self);
}

/// Starts a request, which holds `work` until it is freed.
pub fn start<W: Work>(work: Arc<W>) -> Result<MPI_Request> {
    let state = Arc::into_raw(work).cast_mut().cast();
    let mut request = ffi::REQUEST_NULL;
    // SAFETY: the callbacks take `state` for what it is.
    let code = unsafe { start_polled::<W>(state, &mut request) };
    check(code, "MPI_Grequest_start").map(|()| request).inspect_err(|_| {
        // SAFETY: the host has not taken the reference.
        drop(unsafe { Arc::from_raw(state.cast::<W>()) });
    })
}

#[cfg(mpich)]
unsafe fn start_polled<W: Work>(state: *mut c_void, request: &mut MPI_Request) -> c_int {
    extern "C" fn poll<W: Work>(_state: *mut c_void, _status: *mut MPI_Status) -> c_int {
        callback(W::poll)
    }

    unsafe extern "C" fn wait<W: Work>(count: c_int, states: *mut *mut c_void, _: f64, _: *mut MPI_Status) -> c_int {
        // SAFETY: the host passes the states of `count` live requests.
        callback(|| (0..count as usize).for_each(|index| unsafe { &*states.add(index).read().cast::<W>() }.wait()))
    }

    // SAFETY: the caller vouches for `state`.
    unsafe {
        let (poll, wait) = (Some(poll::<W> as _), Some(wait::<W> as _));
        ffi::PMPIX_Grequest_start(Some(query::<W>), Some(free::<W>), Some(cancel), poll, wait, state, request)
    }
}

#[cfg(openmpi)]
unsafe fn start_polled<W: Work>(state: *mut c_void, request: &mut MPI_Request) -> c_int {
    extern "C" fn poll<W: Work>() -> c_int {
        const EVENTS: c_int = 0;
        callback(W::poll);
        EVENTS
    }

    // One hook serves all requests, as there is one kind of work.
    static HOOKED: std::sync::Once = std::sync::Once::new();
    HOOKED.call_once(|| _ = adio_engine::runtime::add_progress_hook(poll::<W>));
    // SAFETY: the caller vouches for `state`.
    unsafe { ffi::PMPI_Grequest_start(Some(query::<W>), Some(free::<W>), Some(cancel), state, request) }
}

unsafe extern "C" fn query<W: Work>(state: *mut c_void, status: *mut MPI_Status) -> c_int {
    // SAFETY: the request holds a reference, which this only borrows. `StatusOut` is a transparent pointer.
    let (work, status) = unsafe {
        let work = std::mem::ManuallyDrop::new(Arc::from_raw(state.cast::<W>()));
        (work, std::mem::transmute::<*mut MPI_Status, StatusOut>(status))
    };
    callback(|| work.query(status))
}

unsafe extern "C" fn free<W: Work>(state: *mut c_void) -> c_int {
    // SAFETY: the host calls this once, and last, so it may take the request's reference.
    callback(|| unsafe { Arc::from_raw(state.cast::<W>()) }.retire())
}

/// I/O that has begun runs to its end, and its status says that it was not cancelled.
extern "C" fn cancel(_state: *mut c_void, _complete: c_int) -> c_int {
    SUCCESS
}

/// No panic unwinds into the host.
#[inline]
fn callback(body: impl FnOnce()) -> c_int {
    let outcome = catch_panic(|| {
        body();
        Ok(())
    });
    outcome.map_or(ffi::MPI_ERR_INTERN as c_int, |()| SUCCESS)
}
