//! Rust values that live on a communicator, and are dropped with it.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use adio_core::{Result, catch_panic};

use super::NO_STATE;
use crate::ffi::{self, MPI_Comm};

/// A key for a `T`. A duplicate of a communicator does not inherit the value.
pub(crate) struct Attribute<T> {
    key: OnceLock<c_int>,
    value: PhantomData<T>,
}

impl<T: Default + Send + Sync> Attribute<T> {
    pub(crate) const fn new() -> Self {
        Self { key: OnceLock::new(), value: PhantomData }
    }

    /// The value on `comm`, which is set on first use.
    ///
    /// # Safety
    /// `comm` is a valid communicator, and no other thread makes this call on it meanwhile.
    pub(crate) unsafe fn on(&self, comm: MPI_Comm) -> Result<Arc<T>> {
        let key = *self.key.get_or_init(|| {
            let mut key = ffi::KEYVAL_INVALID;
            // SAFETY: the callbacks have the signatures that MPI expects.
            unsafe { ffi::PMPI_Comm_create_keyval(Some(leave_behind), Some(drop_value::<T>), &mut key, NO_STATE) };
            key
        });
        let (mut stored, mut found) = (std::ptr::null::<Arc<T>>(), 0);
        // SAFETY: the key is ours, so what is found is the box that is stored below.
        unsafe {
            ffi::check(ffi::PMPI_Comm_get_attr(comm, key, (&raw mut stored).cast(), &mut found), "MPI_Comm_get_attr")?;
            if found == 0 {
                stored = Box::into_raw(Box::default());
                ffi::check(ffi::PMPI_Comm_set_attr(comm, key, stored.cast_mut().cast()), "MPI_Comm_set_attr")?;
            }
            Ok((*stored).clone())
        }
    }
}

unsafe extern "C" fn leave_behind(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a valid flag.
    unsafe { *copied = 0 };
    ffi::MPI_SUCCESS as c_int
}

unsafe extern "C" fn drop_value<T>(_: MPI_Comm, _: c_int, stored: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: MPI hands back, once, the box that `on` stored.
    let value = unsafe { Box::from_raw(stored.cast::<Arc<T>>()) };
    let dropped = catch_panic(|| {
        drop(value);
        Ok(())
    });
    (if dropped.is_ok() { ffi::MPI_SUCCESS } else { ffi::MPI_ERR_INTERN }) as c_int
}
