//! Flushed data that stays on the node for a later job's reads.
//!
//! A kept cache is sealed with the global file's stamp, and is served only while the file still has that stamp.

pub mod eviction;
pub mod kept_file;
pub mod sealing;
pub mod staging;
