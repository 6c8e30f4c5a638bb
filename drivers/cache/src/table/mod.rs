//! The table of a user's caches under one root, which all processes of the node share.
//!
//! Each cache has a slot. A *live* one is found by its file's identity, and is *pinned* by its members with a lock
//! that the kernel drops when they die. Orphaned and kept caches are listed too, so that no open reads the folder.

pub mod cells;
mod key;
mod lookup;
mod memory;
pub mod mutex;
mod registry;
pub mod slot;
mod space;

pub use key::FileKey;
pub use lookup::Lookup;
pub use memory::TableMemory;
pub use registry::{CacheTable, Departure, Fate};
pub use space::SWEEP_INTERVAL;
