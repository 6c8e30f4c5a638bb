//! A write-back cache on the node's own storage, as a layer over any driver.
//!
//! A file has one cache on a node. Every open finds it in the node's `table` by the file's identity.
//!
//! - An open that writes with the cache on is a *member*. It appends data to a data file and a record to the
//!   `journal`, and lays the pending records over what it reads from the global file (`writing`).
//! - Any member copies records to the global file, in order and one batch at a time (`flushing`). No process is
//!   special, so any may end first. The last member to leave removes the cache or seals it (`closing`, `keeping`).
//! - A full cache moves short runs to a file of its own on the store, until the nodes flush together (`spilling`).
//! - Beneath all that lie copies of the global file: what was read ahead (`fetching`), or kept from an earlier job.
//! - Any other open *bypasses* the cache: each access first waits for what the members have written.
//! - While a cache has pending records, the global file bears a mark that says so (`marking`). After a close, the next
//!   node may hold a second copy of them (`partner`).
//!
//! After a crash, [`recovery`] replays the journal.

mod advice;
mod closing;
mod driver;
mod driver_mark;
mod exiting;
mod fetching;
mod flushing;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod journal;
mod keeping;
pub mod keyed;
mod locked;
mod marking;
mod member;
mod node;
mod partner;
pub mod recovery;
mod renaming;
mod root;
mod spilling;
mod storage;
mod table;
#[cfg(test)]
mod tests;
mod writing;

pub use advice::warn_uncached;
pub use driver::{Cached, finish};
pub use driver_mark::{DriverMark, Standing};
pub use exiting::flush_at_exit;
pub use journal::stamp::{boot, now};
pub use renaming::before_rename;
