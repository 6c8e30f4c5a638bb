//! The MPI half of the ADIO layer: open files, datatypes, agreement between ranks, requests and progress.
//! It knows no concrete driver.

mod comm;
pub mod datatype;
#[doc(hidden)]
pub mod exchange;
pub mod ffi;
mod file;
mod finalize;
mod gpu;
mod host;
#[doc(hidden)]
pub mod loader;
mod mode;
mod payload;
pub mod progress;
pub mod representation;
mod request;
pub mod runtime;
mod settings;
mod storage;
mod survey;

pub use ffi::HOST;
pub use file::{Call, Displacement, File, Position, Whence};
pub use finalize::{attach, prepare_finalize};
pub use mode::Mode;
pub use request::Request;
