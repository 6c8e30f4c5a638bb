//! Keeps what was decoded as an attribute of the datatype, so that it goes when the type does.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::{Arc, LazyLock, OnceLock};

use adio_core::Result;
use adio_core::layout::Shape;
use parking_lot::Mutex;

use super::handle::TypeHandle;
use super::predefined;
use super::signature::Signature;
use super::typemap::shape_in_memory;
use crate::ffi::{self, MPI_Datatype, check};

pub struct Decoded {
    pub shape: Shape,
    signature: OnceLock<Signature>,
}

/// The attribute's key. Each value is a counted reference to a `Decoded`, from `Arc::into_raw`.
static KEY: LazyLock<Result<c_int>> = LazyLock::new(|| {
    let mut key = ffi::KEYVAL_INVALID;
    // SAFETY: the key is first needed for a live handle, so MPI is running.
    let code = unsafe { ffi::PMPI_Type_create_keyval(Some(share), Some(release), &mut key, ptr::null_mut()) };
    check(code, "MPI_Type_create_keyval").map(|()| key)
});

/// Held to set the attribute, which is never replaced: that would free it under a reader.
static SETTING: Mutex<()> = Mutex::new(());

pub fn decoded(datatype: TypeHandle) -> Result<Arc<Decoded>> {
    let key = KEY.clone()?;
    if let Some(known) = attribute(datatype, key)? {
        return Ok(known);
    }
    let decoded = Arc::new(Decoded { shape: shape_in_memory(datatype)?, signature: OnceLock::new() });
    // To wait here could deadlock with the host's own lock. The next call will cache the type instead.
    if let Some(_setting) = SETTING.try_lock()
        && attribute(datatype, key)?.is_none()
    {
        let value = Arc::into_raw(decoded.clone()).cast_mut().cast();
        // SAFETY: the type is alive, and the value is as `KEY` says.
        check(unsafe { ffi::PMPI_Type_set_attr(datatype.raw(), key, value) }, "MPI_Type_set_attr")?;
    }
    Ok(decoded)
}

impl Signature {
    pub fn of(datatype: TypeHandle) -> Result<Self> {
        if let Some(known) = predefined::lookup(datatype) {
            return Self::of_predefined(known);
        }
        let decoded = decoded(datatype)?;
        if let Some(known) = decoded.signature.get() {
            return Ok(known.clone());
        }
        let signature = Self::decode(datatype)?;
        Ok(decoded.signature.get_or_init(|| signature).clone())
    }
}

fn attribute(datatype: TypeHandle, key: c_int) -> Result<Option<Arc<Decoded>>> {
    let (mut value, mut found) = (ptr::null::<Decoded>(), 0);
    // SAFETY: the type is alive, and holds a reference to the value while we take another.
    unsafe {
        check(ffi::PMPI_Type_get_attr(datatype.raw(), key, (&raw mut value).cast(), &mut found), "MPI_Type_get_attr")?;
        Ok((found != 0).then(|| {
            Arc::increment_strong_count(value);
            Arc::from_raw(value)
        }))
    }
}

unsafe extern "C" fn share(
    _: MPI_Datatype,
    _key: c_int,
    _state: *mut c_void,
    value: *mut c_void,
    copy: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: the value is as `KEY` says, and the host passes room for a pointer and a flag.
    unsafe {
        Arc::increment_strong_count(value.cast::<Decoded>());
        copy.cast::<*mut c_void>().write(value);
        is_copied.write(1);
    }
    ffi::MPI_SUCCESS as c_int
}

unsafe extern "C" fn release(_: MPI_Datatype, _key: c_int, value: *mut c_void, _state: *mut c_void) -> c_int {
    // SAFETY: the value is as `KEY` says, and the host is done with it.
    unsafe { Arc::decrement_strong_count(value.cast::<Decoded>()) };
    ffi::MPI_SUCCESS as c_int
}
