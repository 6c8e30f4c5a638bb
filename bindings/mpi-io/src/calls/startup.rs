//! Wrappers of `MPI_Init` and `MPI_Init_thread`: the first moment at which a process is known to use MPI.

use std::ffi::{c_char, c_int};

use adio_core::{catch_panic, log};

use crate::SUCCESS;
use crate::boundary::export_as;
use crate::host::next;

/// Each name leads to the next of the same name, so a profiler behind this library still sees the call. Looking that
/// up is what stops a program with the wrong MPI.
macro_rules! wrap {
    ($($name:literal)+, $signature:tt) => { $(wrap!(@one $name, $signature);)+ };
    (@one $name:literal, ($($parameter:ident: $type:ty),+)) => {
        export_as!([$name] ($($parameter: $type),+) -> c_int {
            // SAFETY: these are the program's own arguments.
            attach(unsafe { next!($name, $($parameter),+) })
        });
    };
}

wrap!("MPI_Init" "PMPI_Init", (count: *mut c_int, words: *mut *mut *mut c_char));
wrap!(
    "MPI_Init_thread" "PMPI_Init_thread",
    (count: *mut c_int, words: *mut *mut *mut c_char, required: c_int, provided: *mut c_int)
);

/// `MPI_Finalize` runs its callbacks last to first. Libraries such as HDF5 close their files in one, so the engine's,
/// which closes what is left, has to be set before theirs.
fn attach(code: c_int) -> c_int {
    if code == SUCCESS
        && let Err(error) = catch_panic(adio_engine::attach)
    {
        log::warn(error);
    }
    code
}
