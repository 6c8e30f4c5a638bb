//! Carries out what the state machines of `adio_twophase` ask for, with the host MPI, the store and workers.

mod driver;
mod group;
mod transport;

pub use driver::{ExchangeDriver, Job, StoreIo};
pub use group::Group;

pub use crate::host::Comm;
