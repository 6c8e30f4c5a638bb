//! The MPI half of the ADIO layer.

pub mod ffi;

pub use ffi::HOST;
