//! Where a full cache puts short runs that only the other nodes' can make long.
//!
//! The nodes do not meet when a cache fills up, and alone it would take a call for each run. So it sorts its oldest
//! records, packs them into *extents*, and appends those to a file of its own on the store: the *spill*. They count as
//! pending still. Extents lie between the global file and the records: newer than the one, and older than the others.

pub mod extents;
pub mod file;
pub mod packing;
