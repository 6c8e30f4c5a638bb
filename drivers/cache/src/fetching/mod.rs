//! Reading ahead: a copy on the node of parts of the global file, which all its opens there share.
//!
//! The copy lasts only while the file is open. It lies beneath the cached writes, so their flushes outdate it.

pub mod copy;
pub mod fetching_file;
mod pages;
mod read_buffer;
mod stream;
