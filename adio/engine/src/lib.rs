//! The MPI half of the ADIO layer.

pub mod datatype;
pub mod ffi;
pub mod representation;

pub use ffi::HOST;
