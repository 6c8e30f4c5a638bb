//! Whether the calling thread may enter MPI now.

use adio_core::{Error, ErrorKind, Result};
use mpi::Threading;

/// Fails unless MPI is running and its thread level admits this thread.
///
/// `Serialized` counts as `Funneled`: nothing tells whether the program has another thread inside MPI.
pub fn check() -> Result<()> {
    let obstacle = if !mpi::is_initialized() {
        "MPI has not been initialised"
    } else if mpi::is_finalized() {
        "MPI has been finalised"
    } else if !is_main_thread() && mpi::environment::threading_support() != Threading::Multiple {
        "without Threading::Multiple, only the thread that initialised MPI may make this call"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Unsupported, obstacle))
}

fn is_main_thread() -> bool {
    let mut is_main = 0;
    // SAFETY: MPI is running, and allows this call on any thread at any level.
    unsafe { mpi::ffi::PMPI_Is_thread_main(&mut is_main) };
    is_main != 0
}
