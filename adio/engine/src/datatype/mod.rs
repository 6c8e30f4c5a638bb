//! Decodes the host's datatypes into compact layouts, once for each type.
//!
//! `walk` visits a type's constructors from the leaves up. `typemap` works out from each where the data lies, and
//! `signature` what the data is.

mod cache;
mod constructor;
mod handle;
mod predefined;
mod retained;
mod signature;
mod typemap;
mod walk;

use adio_core::Result;
use adio_core::layout::Shape;
pub(crate) use handle::TypeHandle;
pub(crate) use predefined::{Basic, Encoding, External};
pub use retained::{Referenced, Retained};
pub(crate) use signature::Signature;
pub(crate) use typemap::shape_in_file;
pub use walk::MAX_NESTING;

use crate::ffi::MPI_Datatype;

/// Where the data of `datatype` lies in memory.
///
/// # Safety
/// MPI is running, and `datatype` is null or a type that nobody frees during the call.
pub unsafe fn shape_of(datatype: MPI_Datatype) -> Result<Shape> {
    // SAFETY: the caller's promise.
    let datatype = unsafe { TypeHandle::new(datatype) }?;
    match predefined::lookup(datatype) {
        Some(known) => Ok(known.shape.clone()),
        None => Ok(cache::decoded(datatype)?.shape.clone()),
    }
}
