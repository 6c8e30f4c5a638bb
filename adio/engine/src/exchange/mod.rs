//! Carries out what the state machines of `adio_twophase` ask for, with the host MPI, the store and workers.

mod driver;
mod group;
mod job;
mod link;
mod transport;

pub use group::Group;
pub use job::{CachingClient, Job};

pub use crate::host::Comm;
