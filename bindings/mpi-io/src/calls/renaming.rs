//! Wrappers of the C library's calls that give a file another name. They wait for a flush that has outlived its close.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use adio_core::{catch_panic, log};
use adio_drivers::cache::before_rename;
use libc::AT_FDCWD;

use crate::boundary::export_as;

/// Any process may have this library preloaded, so these ask nothing of MPI.
macro_rules! wrap {
    ($($name:literal ($($parameter:ident: $type:ty),*) of $folder:expr, $source:ident;)*) => {$(
        export_as!([$name] ($($parameter: $type),*) -> c_int {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: the name is the program's own argument.
            let errno = unsafe { refusal($folder, $source) };
            match (errno, next(&NEXT, concat!($name, "\0"))) {
                (Some(errno), _) => fail(errno),
                (None, None) => fail(libc::ENOSYS),
                // SAFETY: that is the C library's function of this name, and these are the program's own arguments.
                (None, Some(address)) => unsafe {
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> c_int>(address)($($parameter),*)
                },
            }
        });
    )*};
}

wrap! {
    "rename" (old: *const c_char, new: *const c_char) of AT_FDCWD, old;
    "renameat" (from: c_int, old: *const c_char, to: c_int, new: *const c_char) of from, old;
    "renameat2" (from: c_int, old: *const c_char, to: c_int, new: *const c_char, flags: c_uint) of from, old;
    "link" (old: *const c_char, new: *const c_char) of AT_FDCWD, old;
    "linkat" (from: c_int, old: *const c_char, to: c_int, new: *const c_char, flags: c_int) of from, old;
}

/// Waits for the file `name` in `folder`, and returns an error number if it will not become whole.
///
/// # Safety
/// `name` is null or a C string.
#[inline]
unsafe fn refusal(folder: c_int, name: *const c_char) -> Option<c_int> {
    let source = || {
        // SAFETY: by the caller's word.
        let name = if name.is_null() { c"" } else { unsafe { CStr::from_ptr(name) } };
        let name = Path::new(OsStr::from_bytes(name.to_bytes()));
        if folder == AT_FDCWD { name.to_owned() } else { PathBuf::from(format!("/proc/self/fd/{folder}")).join(name) }
    };
    let error = catch_panic(|| before_rename(source)).err()?;
    log::print(format_args!("error: not renaming {error}"));
    Some(error.errno().unwrap_or(libc::EIO))
}

/// The definition of `name`, which ends in a zero, that follows this library's.
fn next(known: &AtomicPtr<c_void>, name: &str) -> Option<*mut c_void> {
    if known.load(Relaxed).is_null() {
        // SAFETY: the name is a C string.
        known.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }, Relaxed);
    }
    Some(known.load(Relaxed)).filter(|address| !address.is_null())
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: the address is that of this thread's `errno`.
    unsafe { *libc::__errno_location() = errno };
    -1
}
