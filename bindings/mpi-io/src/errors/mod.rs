//! Error codes and error handlers.

mod code;
mod fatal;
mod handler;

pub use code::code_of;
pub use handler::{CFunction, Handler, HandlerFunction};
