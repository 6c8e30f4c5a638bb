//! Drivers that are loaded at run time, through the C table of [`adio_plugin::abi`].

mod driver;
mod entries;
mod file;
mod handle;
mod loaded;
mod own_cache;
mod queue;

pub use adio_core::posix::plugins::{available, folders};
pub use driver::Plugin;
pub use loaded::find;
pub(crate) use loaded::finish_all;
