//! The host's C interface: rsmpi's bindings, and the constants that they lack or that differ in form between hosts.

mod constants;
mod staleness;

use std::ffi::{CStr, c_int};

use adio_core::{Error, ErrorKind, Result};
pub use constants::*;
pub use mpi::ffi::*;

/// The MPI of this build, as in "MPICH 4.0.2".
pub const HOST: &str = env!("ADIO_HOST");

/// Turns the `code` that the host returned from `call` into a result.
#[inline]
pub fn check(code: c_int, call: &str) -> Result<()> {
    if code == MPI_SUCCESS as c_int { Ok(()) } else { Err(host_error(code, call)) }
}

#[cold]
fn host_error(code: c_int, call: &str) -> Error {
    let mut class = 0;
    // SAFETY: the pointer is to a local.
    unsafe { PMPI_Error_class(code, &mut class) };
    let kind = match class as u32 {
        MPI_ERR_ARG => ErrorKind::Argument,
        MPI_ERR_BUFFER => ErrorKind::Buffer,
        MPI_ERR_COMM => ErrorKind::Communicator,
        MPI_ERR_COUNT => ErrorKind::Count,
        MPI_ERR_NO_MEM => ErrorKind::NoMemory,
        MPI_ERR_TYPE => ErrorKind::Datatype,
        _ => ErrorKind::Internal,
    };
    Error::new(kind, format_args!("{call} failed: {}", error_text(code)))
}

/// What the host says of an error `code`.
pub fn error_text(code: c_int) -> String {
    let (mut text, mut len) = ([0_u8; MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: `text` has the room that the standard asks for.
    unsafe { PMPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}
