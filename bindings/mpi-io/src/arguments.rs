//! The pointers that programs pass.
//!
//! Only a call from C makes one of these, and the standard has that caller vouch for it, so their methods are safe.
//! Null is refused with an error.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use adio_core::{Error, ErrorKind, Result};
use adio_engine::ffi::{self, MPI_Count, MPI_Status};

/// The error for a null pointer where `what` belongs.
#[cold]
pub fn null_pointer(what: &str) -> Error {
    Error::new(ErrorKind::Argument, format_args!("the pointer to the {what} is null"))
}

/// Where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// An [`Out`] that is not null.
pub struct Filled<T>(NonNull<T>);

impl<T> Out<T> {
    pub fn check(self, what: &str) -> Result<Filled<T>> {
        NonNull::new(self.0).map(Filled).ok_or_else(|| null_pointer(what))
    }

    /// Stores what `compute` gives. It is not called if there is nowhere to store it.
    pub fn fill(self, what: &str, compute: impl FnOnce() -> Result<T>) -> Result<()> {
        self.check(what)?.set(compute()?);
        Ok(())
    }
}

impl<T> Filled<T> {
    pub fn set(&self, value: T) {
        // SAFETY: see the module's documentation.
        unsafe { self.0.write(value) }
    }
}

/// A handle that a call reads and then replaces.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct InOut<T>(*mut T);

impl<T: Copy> InOut<T> {
    pub fn get(self) -> Option<T> {
        // SAFETY: see the module's documentation.
        unsafe { self.0.as_ref().copied() }
    }

    pub fn set(self, value: T) {
        // SAFETY: see the module's documentation.
        if let Some(place) = unsafe { self.0.as_mut() } {
            *place = value;
        }
    }
}

/// A string that ends in a zero byte.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn bytes(&self, what: &str) -> Result<&[u8]> {
        if self.0.is_null() {
            return Err(null_pointer(what));
        }
        // SAFETY: see the module's documentation.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn path(&self) -> Result<&Path> {
        self.bytes("file name").map(|name| OsStr::from_bytes(name).as_ref())
    }

    pub fn representation(&self) -> Result<String> {
        self.bytes("name of the representation").map(|name| String::from_utf8_lossy(name).into_owned())
    }
}

/// Room for the name of a representation.
#[repr(transparent)]
pub struct NameOut(Out<u8>);

impl NameOut {
    /// The bytes that the standard has the program set aside.
    const ROOM: usize = ffi::MPI_MAX_DATAREP_STRING as usize;

    pub fn check(self) -> Result<impl FnOnce(&str)> {
        let Filled(start) = self.0.check("name of the representation")?;
        Ok(move |name: &str| {
            let len = name.len().min(Self::ROOM - 1);
            // SAFETY: the name and its zero fit the room.
            unsafe {
                start.as_ptr().copy_from(name.as_ptr(), len);
                start.add(len).write(0);
            }
        })
    }
}

/// A status to fill, or `MPI_STATUS_IGNORE`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct StatusOut(*mut MPI_Status);

impl StatusOut {
    fn wanted(self) -> Option<*mut MPI_Status> {
        (self.0 != ffi::STATUS_IGNORE && !self.0.is_null()).then_some(self.0)
    }

    /// Records how much an operation moved, nothing if it failed, and passes its error on.
    pub fn record(self, outcome: Result<u64>) -> Result<()> {
        if let Some(status) = self.wanted() {
            let bytes = *outcome.as_ref().unwrap_or(&0) as MPI_Count;
            // SAFETY: see the module's documentation. Both hosts count bytes, whatever type the program asks about.
            unsafe {
                ffi::PMPI_Status_set_elements_x(status, ffi::BYTE, bytes);
                ffi::PMPI_Status_set_cancelled(status, 0);
            }
        }
        outcome.map(drop)
    }

    /// Gives the fields that only messages have the values of an empty status.
    pub fn clear_envelope(self) {
        if let Some(status) = self.wanted() {
            // SAFETY: see the module's documentation.
            unsafe {
                (*status).MPI_SOURCE = ffi::ANY_SOURCE;
                (*status).MPI_TAG = ffi::ANY_TAG;
                (*status).MPI_ERROR = crate::SUCCESS;
            }
        }
    }
}
