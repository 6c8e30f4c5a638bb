//! Asks the dynamic loader about symbols.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

/// The first definition of `name`.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: that is a special handle.
    unsafe { lookup(libc::RTLD_DEFAULT, name) }
}

/// The definition of `name` that follows this library's.
pub(super) fn find_next(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: that is a special handle.
    unsafe { lookup(libc::RTLD_NEXT, name) }
}

/// The name of the exported symbol at `address`.
pub fn name_of(address: *const c_void) -> Option<String> {
    let place = describe(address).filter(|place| ptr::eq(place.dli_saddr, address) && !place.dli_sname.is_null())?;
    // SAFETY: the name lies in the string table of a loaded object.
    Some(unsafe { CStr::from_ptr(place.dli_sname) }.to_string_lossy().into_owned())
}

/// # Safety
/// `scope` is a live handle from `dlopen`, or one of the loader's special handles.
pub(super) unsafe fn lookup(scope: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the caller vouches for the scope, and the name ends in a zero.
    NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) })
}

pub(super) fn is_ours(address: *const c_void) -> bool {
    share_an_object(address, is_ours as *const c_void)
}

pub(super) fn share_an_object(one: *const c_void, other: *const c_void) -> bool {
    let object = |address| describe(address).map(|place| place.dli_fbase);
    object(one) == object(other)
}

/// The path of the object that holds `address`.
pub(super) fn path_of(address: *const c_void) -> Option<String> {
    let place = describe(address).filter(|place| !place.dli_fname.is_null())?;
    // SAFETY: the loader keeps the name as long as the object.
    Some(unsafe { CStr::from_ptr(place.dli_fname) }.to_string_lossy().into_owned())
}

/// Whether only a module has loaded this library, with `RTLD_LOCAL`, so that the rest of the program does not see it.
pub fn is_private() -> bool {
    // SAFETY: without a name, this opens the scope that all objects share, which is never unloaded.
    unsafe { lookup(libc::dlopen(ptr::null(), libc::RTLD_LAZY), c"adio_host_mpi") }.is_none()
}

fn describe(address: *const c_void) -> Option<libc::Dl_info> {
    let mut place = MaybeUninit::uninit();
    // SAFETY: dladdr takes any address, and has filled `place` when it succeeds.
    unsafe { (libc::dladdr(address, place.as_mut_ptr()) != 0).then(|| place.assume_init()) }
}
