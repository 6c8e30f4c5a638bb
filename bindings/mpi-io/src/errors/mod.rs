//! Error codes and error handlers.

mod code;
mod handler;

pub use code::code_of;
pub use handler::{CFunction, Function, Handler};
