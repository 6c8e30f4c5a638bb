//! Finds, flushes and discards the caches that jobs have left on this node: the work of `adio cache`, and of an open.

mod driver_name;
mod entry;
mod evidence;
mod found;
pub(crate) mod incomplete;
pub(crate) mod leftovers;
mod marked;
mod orphan;
mod relocation;
mod survey;
mod unmarked;
mod validity;

pub use entry::{Entry, Progress, Status};
pub use incomplete::{Incomplete, is_marked};
pub use orphan::DriverAccess;
pub use survey::{Recovery, Request, root};

pub use crate::advice::host;
