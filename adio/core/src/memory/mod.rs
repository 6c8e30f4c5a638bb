//! Memory that Rust does not own: the program's buffers, shared segments and mapped files.

mod region;

pub use region::Region;
