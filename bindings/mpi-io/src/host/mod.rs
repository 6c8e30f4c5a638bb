//! The host MPI, as the dynamic loader shows it.

mod identity;
mod symbols;

use adio_engine::ffi;
pub use identity::verify;
#[cfg(mpich)]
pub use symbols::find;
pub(crate) use symbols::next;
pub use symbols::{Next, name_of};

/// Whether MPI may be called: after `MPI_Init`, and before `MPI_Finalize` has run the program's callbacks.
pub fn is_running() -> bool {
    let mut initialized = 0;
    // SAFETY: this may be called at any time.
    unsafe { ffi::PMPI_Initialized(&mut initialized) };
    initialized != 0 && !is_finalized()
}

/// Whether `MPI_Finalize` has run the program's callbacks.
pub fn is_finalized() -> bool {
    let mut finalized = 0;
    // SAFETY: this may be called at any time.
    unsafe { ffi::PMPI_Finalized(&mut finalized) };
    finalized != 0
}
