//! The engine's requests as the host's generalized requests.
//!
//! A worker that finishes an operation may not call MPI, so it only posts it to an inbox. A [`poll`] on one of the
//! program's threads then tells the host. The host never sees a failure, because it would raise that on a communicator:
//! the wrappers of `MPI_Wait` and its kin collect failures with [`observe`] and raise them on the file.

mod alive;
mod atomic;
mod generalized;
mod inbox;
#[cfg(test)]
mod inbox_tests;
mod operation;
mod waiting;

pub use operation::{Failure, are_alive, check_room, may_be_among, observe, poll, start};
pub use waiting::{release, sleep_until_all, sleep_until_any};
