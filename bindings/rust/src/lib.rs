//! Parallel file I/O for [rsmpi](mpi) programs: MPI-IO's views, collective calls and requests, with no `unsafe`.
//!
//! The ranks of a communicator open a [`File`] together. Each takes a [`View`] of it, which says what type the
//! elements have and which of them the rank sees, and reads and writes through that.
//!
//! ```
//! use adio::File;
//! use adio::mpi::traits::Communicator;
//!
//! let universe = adio::mpi::initialize().expect("MPI starts once");
//! let world = universe.world();
//! let (rank, ranks) = (world.rank() as usize, world.size() as usize);
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("matrix");
//!
//! // Each rank owns two columns of a matrix with four rows.
//! let columns = adio::subarray::<f64, 2>([4, 2 * ranks], [4, 2], [0, 2 * rank])?;
//! let mut file = File::create(&world, &path)?;
//! let mut view = file.view_through::<f64>(0, &columns)?;
//! view.write_all(0, &[0.5; 8])?;
//!
//! let mut back = [0.0; 8];
//! assert_eq!(view.read_all(0, &mut back)?, 8);
//! assert_eq!(back, [0.5; 8]);
//! file.close()?;
//! # Ok::<(), adio::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | give each rank its part of an array | [`subarray()`], [`subarray_in`] Fortran's [`Order`], [`BlockCyclic`] |
//! | put a header before the elements | [`File::write_at`], and a view that starts after it |
//! | add to a file | [`OpenOptions::append`] |
//! | compute during a transfer | a [`Request`], which owns its buffer or borrows it in a [`scope()`]; [`wait_any()`] |
//! | see where the time went | [`File::statistics`] |
//!
//! The repository's `examples/heat.rs` is a solver that checkpoints while it computes, and restarts after a kill.
//!
//! # Collective calls
//!
//! Every rank of the file's communicator makes a collective call, in the same order. These calls take `&mut self`,
//! so that threads cannot disturb the order.
//!
//! # Threads
//!
//! Under [`Threading::Multiple`](mpi::Threading) any thread may make a call, and threads may share a [`View`]. At the
//! lower levels only the thread that initialised MPI may; any other gets an error. So does a call after MPI has been
//! finalised. As everywhere in MPI, all threads finish their calls before the `Universe` is dropped.

mod block_cyclic;
mod buffer;
mod file;
mod options;
mod request;
mod scope;
mod subarray;
mod thread_level;
mod view;
mod wait_any;

pub use adio_core::stats::{Statistics, Transfers};
pub use adio_core::{Error, ErrorKind, Result};
pub use block_cyclic::BlockCyclic;
pub use buffer::{Destination, Part, Source};
pub use file::File;
pub use options::OpenOptions;
pub use request::{Flush, Prefetch, Request};
pub use scope::{Scope, scope};
pub use subarray::{Order, subarray, subarray_in};
pub use view::{Position, View};
pub use wait_any::{Pending, wait_any};
pub use {bytemuck, mpi};

/// An offset as MPI's signed type. No file reaches either value, so the engine refuses a clamped one too.
fn signed(offset: u64) -> i64 {
    offset.try_into().unwrap_or(i64::MAX)
}
