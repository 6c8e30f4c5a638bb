//! The host MPI, as the dynamic loader shows it.

mod identity;
mod successor;
mod symbols;

pub use adio_engine::runtime::{has_world, is_finalized};
pub use identity::verify;
pub use successor::Next;
pub(crate) use successor::next;
#[cfg(mpich)]
pub use symbols::find;
pub use symbols::name_of;
