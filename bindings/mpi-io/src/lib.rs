//! `libadio_mpi.so`: the I/O chapter of MPI for C and Fortran programs, preloaded or linked before the host MPI.
//!
//! `calls` holds the exported functions. They turn C arguments into calls of the engine, which checks them, and send
//! what fails through `boundary` to an error handler. Loading the library runs nothing.
//!
//! `check` is the part of the `adio` command that needs MPI.

mod arguments;
mod boundary;
mod calls;
mod check;
mod errors;
mod files;
mod host;
mod info;
mod requests;

use std::ffi::c_int;

const SUCCESS: c_int = adio_engine::ffi::MPI_SUCCESS as c_int;
