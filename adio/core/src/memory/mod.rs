//! Memory that Rust does not own: the program's buffers, shared segments and mapped files.

mod buffer;
mod copy;
mod kernels;
mod region;

pub use buffer::Buffer;
pub use region::Region;
