//! Drivers that are loaded at run time, through the C table of [`adio_plugin::abi`].

mod driver;
mod entries;
mod file;
mod search;

pub use driver::Plugin;
pub use search::{available, find, folders};
pub(crate) use search::{finish_all, is_driver_name};
