//! What the drivers and the cache both ask of mounted file systems.

pub mod client;
mod file_system;
pub mod plugins;
pub mod prefix;
mod uninherited;

pub use file_system::{FileSystem, folder_of, follow_links};
pub use uninherited::Uninherited;
