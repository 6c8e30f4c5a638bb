//! The MPI-free half of the ADIO layer: what a driver is, which bytes an access touches, and who moves them.

pub mod access;
pub mod driver;
mod error;
mod forward;
pub mod hints;
pub mod independent;
pub mod layout;
pub mod log;
pub mod memory;
#[doc(hidden)]
pub mod posix;
pub mod queue;
pub mod route;
pub mod stats;
mod switch;
pub mod sync;
pub mod view;
pub mod wire;

pub use error::{Error, ErrorKind, Result, catch_panic};

/// One mebibyte.
pub const MIB: u64 = 1 << 20;

/// Which way bytes move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the file to memory.
    Read,
    /// From memory to the file.
    Write,
}
