//! Wrappers of the calls with which MPI starts and ends. Only at the start is a process known to use MPI.

use std::ffi::{c_char, c_int};

use adio_core::{catch_panic, log};
use adio_engine::ffi::THREAD_MULTIPLE;
use adio_engine::progress::{allow_async_hook, is_thread_asked_for};

use crate::SUCCESS;
use crate::boundary::export_as;
use crate::host::next;

/// Each name leads to the next of the same name, so a profiler behind this library still sees the call. Looking that
/// up is what stops a program with the wrong MPI.
macro_rules! wrap {
    ($($init:literal $init_thread:literal $finalize:literal),+) => {$(
        export_as!([$init] (count: *mut c_int, words: *mut *mut *mut c_char) -> c_int {
            // SAFETY: these are the program's own arguments, and a level that outlives the call.
            attach(unsafe {
                if is_thread_asked_for() {
                    let (required, provided): (_, *mut c_int) = (THREAD_MULTIPLE, &mut 0);
                    next!($init_thread, count, words, required, provided)
                } else {
                    next!($init, count, words)
                }
            })
        });
        export_as!([$init_thread] (count: *mut c_int, words: *mut *mut *mut c_char, required: c_int, provided: *mut c_int) -> c_int {
            let required = if is_thread_asked_for() { THREAD_MULTIPLE } else { required };
            // SAFETY: these are the program's own arguments, or a higher level.
            attach(unsafe { next!($init_thread, count, words, required, provided) })
        });
        export_as!([$finalize] () -> c_int {
            catch_panic(|| Ok(adio_engine::prepare_finalize())).unwrap_or_else(log::warn);
            // SAFETY: the call has no arguments.
            unsafe { next!($finalize,) }
        });
    )+};
}

wrap!("MPI_Init" "MPI_Init_thread" "MPI_Finalize", "PMPI_Init" "PMPI_Init_thread" "PMPI_Finalize");

/// `MPI_Finalize` runs its callbacks last to first. Libraries such as HDF5 close their files in one, so the engine's,
/// which closes what is left, has to be set before theirs.
fn attach(code: c_int) -> c_int {
    if code == SUCCESS {
        allow_async_hook();
        catch_panic(adio_engine::attach).unwrap_or_else(log::warn);
    }
    code
}
