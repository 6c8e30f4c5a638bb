//! Drivers that are loaded at run time, through the C table of [`adio_plugin::abi`].

mod driver;
mod entries;
mod file;
mod search;

pub use driver::Plugin;
pub use search::{available, folders};
pub(crate) use search::{find, finish_all, is_driver_name};
