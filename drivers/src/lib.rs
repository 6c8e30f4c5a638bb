//! adio's file-system drivers and the layers that wrap them. Nothing here links MPI.

mod agreed;
mod aio;
pub mod cache;
mod choice;
mod deeper;
mod driver_cache;
mod locking;
mod nfs;
pub mod plugin;
pub mod posix;
mod range_lock;
mod stack;
pub mod stats;
mod striped;
pub mod suite;
#[cfg(feature = "testing")]
pub mod testing;

pub use aio::Aio;
pub use choice::{BUILT_IN, Choice, Reason};
pub use nfs::Nfs;
pub use stack::Stack;
pub use striped::{BeeGfs, Lustre};
