//! The safe Rust API, as its users see it.

mod lifetimes;
mod misuse;
mod transfers;

use adio::mpi::topology::SimpleCommunicator;
use adio::mpi::traits::Communicator;
use adio::{Error, ErrorKind};
use adio_tests::Job;

/// A job whose ranks bring adio themselves.
fn job(ranks: usize) -> Job {
    Job::new(ranks).without_preload()
}

/// Runs `body` with the world and the rank, while MPI runs.
fn with_world(body: impl FnOnce(&SimpleCommunicator, usize)) -> impl FnOnce() {
    || {
        let universe = adio::mpi::initialize().unwrap();
        body(&universe.world(), universe.world().rank() as usize);
    }
}

/// The integers that POSIX finds in a file.
fn stored(path: impl AsRef<std::path::Path>) -> Vec<i32> {
    std::fs::read(path).unwrap().chunks(4).map(|bytes| i32::from_ne_bytes(bytes.try_into().unwrap())).collect()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let Err(error) = outcome else { panic!("the call succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}
