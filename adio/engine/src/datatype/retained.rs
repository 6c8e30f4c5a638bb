//! Keeping a datatype beyond the program's `MPI_Type_free`.

use adio_core::Result;

use super::handle::{Owned, TypeHandle};
use crate::ffi::MPI_Datatype;

/// Keeps a datatype alive. Dropping it calls MPI, so it must not end on a worker thread.
#[derive(Debug)]
pub struct Retained(Owned);

impl Retained {
    /// Takes a reference of our own to `datatype`.
    ///
    /// # Safety
    /// MPI is running, and `datatype` is null or a type that nobody frees during the call.
    pub unsafe fn new(datatype: MPI_Datatype) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { TypeHandle::new(datatype) }?.duplicate().map(Self)
    }

    /// A type equal to the original, valid as long as `self`.
    pub fn raw(&self) -> MPI_Datatype {
        self.0.handle().raw()
    }

    /// A predefined type itself, or a committed copy for the caller to free.
    pub fn duplicate(&self) -> Result<MPI_Datatype> {
        self.0.handle().duplicate().map(Owned::into_raw)
    }
}

/// The same for a type that is seldom needed again, and may be large: it is copied only then.
#[derive(Debug)]
pub struct Referenced(Owned);

impl Referenced {
    /// # Safety
    /// As for [`Retained::new`].
    pub unsafe fn new(datatype: MPI_Datatype) -> Result<Self> {
        // SAFETY: the caller's promise.
        let datatype = unsafe { TypeHandle::new(datatype) }?;
        if datatype.is_predefined()? { datatype.duplicate() } else { datatype.reference() }.map(Self)
    }

    /// The type as `MPI_File_get_view` returns it: a predefined type itself, or a committed copy for the caller to free.
    pub fn duplicate(&self) -> Result<MPI_Datatype> {
        let held = self.0.handle();
        let contents = if held.is_predefined()? { None } else { Some(held.contents()?) };
        contents.as_ref().map_or(held, |contents| contents.datatypes[0]).duplicate().map(Owned::into_raw)
    }
}
