//! The safe Rust API, as its users see it.

mod arrays;
mod lifetimes;
mod misuse;
mod positions;
mod scopes;
mod statistics;
mod transfers;

use std::path::PathBuf;

use adio::mpi::topology::SimpleCommunicator;
use adio::mpi::traits::Communicator;
use adio::{Error, ErrorKind};
use adio_tests::{Job, SlowFs};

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

/// Runs `body` in one rank, with the mount point and backing folder of a store whose every write takes 20 ms.
fn on_slow_store(body: impl FnOnce(PathBuf, PathBuf)) {
    let folder = |name| PathBuf::from(std::env::var_os(name).unwrap());
    // The rank starts the test again, and must not mount a store of its own.
    let store = std::env::var_os("STORE").is_none().then(|| SlowFs::mount(100, 20_000));
    let job = store.iter().fold(job(1), |job, store| job.env("STORE", store.path()).env("BACKING", store.backing()));
    job.run_body(|| body(folder("STORE"), folder("BACKING")));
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
