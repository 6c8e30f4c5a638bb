//! What the drivers and the cache both ask of mounted file systems.

pub mod client;
mod fault_guard;
mod file_system;
mod mapping;
pub mod plugins;
pub mod prefix;
mod uninherited;

pub use file_system::{FileSystem, folder_of, follow_links};
pub use mapping::MappedWindow;
pub use uninherited::Uninherited;
