//! adio's file-system drivers and the layers that wrap them. Nothing here links MPI.

pub mod posix;
mod stack;
pub mod stats;

pub use stack::Stack;
