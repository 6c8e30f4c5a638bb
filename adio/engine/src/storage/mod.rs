//! The seam between an open file and all that may hold its bytes back: the node's cache, the other nodes' caches, and
//! the store's own clients. Nothing else in the engine asks whether a file is cached.
//!
//! A file tells its [`Storage`] of each moment at which MPI promises something, and is handed the store to use. A
//! collective method comes after the file's nonblocking collectives have ended.

mod client;
mod collective_flush;
mod flush;
mod joint_reading;
mod missing;
mod open;
mod other_opens;
mod owners;
mod partner;
mod reading_ahead;
mod state;
mod syncing_in_turns;
mod transfers;
mod visibility;

pub(crate) use open::{Unlayered, end_at_close, settle_hints};
pub(crate) use state::Storage;
pub(crate) use visibility::ANYWHERE;
