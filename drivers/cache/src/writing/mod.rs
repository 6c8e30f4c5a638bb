//! The handles that the layers above read and write through.

pub mod bypass;
pub mod cached_file;
mod cutting;
mod growing;
pub mod intake;
mod replica;
mod streak;
mod underlay;
