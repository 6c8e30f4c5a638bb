//! The host MPI, as the dynamic loader shows it.

mod identity;
mod profiler;
mod successor;
mod symbols;

pub use adio_engine::runtime::{has_world, is_finalized};
pub use identity::verify;
pub use profiler::{Profiler, standard_profiler};
pub use successor::Next;
pub(crate) use successor::next;
pub use symbols::{find, is_private, name_of};
