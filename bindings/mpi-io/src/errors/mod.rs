//! Error codes and error handlers.

mod code;
pub mod cxx;
mod fatal;
mod handler;
#[cfg(openmpi)]
mod texts;

pub use code::code_of;
pub use handler::{CFunction, Handler, HandlerFunction};
#[cfg(openmpi)]
pub use texts::last_text_of;
