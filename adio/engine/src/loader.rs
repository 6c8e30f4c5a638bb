//! What the dynamic loader has loaded.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

/// The paths of the shared objects.
pub fn loaded_objects() -> Vec<CString> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _size: usize, names: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and `names` is the vector below.
        unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).to_owned()) };
        0
    }
    let mut names = Vec::<CString>::new();
    // SAFETY: `note` expects this vector.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut names).cast()) };
    // The program itself has no name, and a search from it would cover every object.
    names.retain(|name| !name.is_empty());
    names
}

/// Rises whenever an object is loaded.
pub(crate) fn loads() -> u64 {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _size: usize, loads: *mut c_void) -> c_int {
        const STOP: c_int = 1;
        // SAFETY: the loader describes an object, and `loads` is the number below.
        unsafe { *loads.cast() = (*object).dlpi_adds };
        STOP
    }
    let mut loads = 0_u64;
    // SAFETY: `note` expects this number.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut loads).cast()) };
    loads
}

/// A shared object that stays loaded for good.
pub(crate) struct Library(NonNull<c_void>);

impl Library {
    /// The object at `path`, if it is loaded already.
    pub(crate) fn keep(path: &CStr) -> Option<Self> {
        // SAFETY: this loads nothing, so it runs nothing.
        NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }).map(Self)
    }

    /// # Safety
    /// `F` is the type of a pointer to the function of that `name`.
    pub(crate) unsafe fn function<F>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is never closed, and the caller answers for the type.
        unsafe { NonNull::new(libc::dlsym(self.0.as_ptr(), name.as_ptr())).map(|at| std::mem::transmute_copy(&at)) }
    }
}
