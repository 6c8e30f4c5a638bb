//! What the drivers and the cache both ask of mounted file systems.

pub mod client;
mod descriptor;
mod fault_guard;
mod file_system;
mod mapping;
pub mod mounts;
pub mod plugins;
pub mod prefix;
mod uninherited;

pub use descriptor::link_to;
pub use file_system::{FileSystem, folder_of, follow_links};
pub use mapping::MappedWindow;
pub use uninherited::Uninherited;
