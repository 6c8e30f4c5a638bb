//! An open file. Each submodule holds one group of its calls.

mod atomic;
mod call;
mod close;
mod collective;
mod deferred;
mod info;
mod nonblocking;
mod open;
mod pieces;
mod pointers;
mod registry;
mod size;
mod state;
mod statistics;
mod transfer;
mod view;

pub use call::Call;
pub(crate) use close::{await_all_transfers, close_forgotten};
pub use pointers::{Position, Whence};
pub use state::File;
pub use view::Displacement;
