//! Datatypes and representations, held against the host and the standard.

#![expect(clippy::undocumented_unsafe_blocks, reason = "every block is an MPI call on live types and local buffers")]

mod external32;
mod host;
mod limits;
mod random;
mod recipe;
mod registered;

use adio_tests::Job;
use mpi::Threading;

fn with_mpi(body: impl FnOnce()) {
    Job::new(1).without_preload().run_body(|| {
        let (_universe, threading) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
        assert_eq!(threading, Threading::Multiple);
        body();
    });
}
