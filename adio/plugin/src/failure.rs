//! Errors and panics on their way out of a Rust plugin.

use std::cell::RefCell;
use std::ffi::{CString, c_char};

use adio_core::{Error, ErrorKind, Result, catch_panic};

thread_local! {
    static LAST_WORDS: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of an entry, and returns its answer or a negated `errno`.
pub(crate) fn answer<T: From<i32>>(body: impl FnOnce() -> Result<T>) -> T {
    catch_panic(body).unwrap_or_else(|error| {
        // A thread that is ending may have lost its storage already; the number still gets through.
        let _ = LAST_WORDS.try_with(|words| words.replace(CString::new(error.cause().replace('\0', " ")).ok()));
        T::from(-errno_of(&error))
    })
}

pub(crate) extern "C" fn explain() -> *const c_char {
    LAST_WORDS.try_with(|words| words.borrow().as_ref().map(|words| words.as_ptr())).ok().flatten().unwrap_or_default()
}

fn errno_of(error: &Error) -> i32 {
    // These three mean "not yet" to adio, and a driver's error is final.
    let errno = error.errno().filter(|errno| ![libc::EINTR, libc::EAGAIN, libc::EINPROGRESS].contains(errno));
    errno.unwrap_or(match error.kind() {
        ErrorKind::Access => libc::EACCES,
        ErrorKind::BadFile => libc::ENOTDIR,
        ErrorKind::FileExists => libc::EEXIST,
        ErrorKind::FileInUse => libc::EBUSY,
        ErrorKind::NoMemory => libc::ENOMEM,
        ErrorKind::NoSpace => libc::ENOSPC,
        ErrorKind::NoSuchFile => libc::ENOENT,
        ErrorKind::Quota => libc::EDQUOT,
        ErrorKind::ReadOnly => libc::EROFS,
        ErrorKind::Unsupported => libc::EOPNOTSUPP,
        _ => libc::EIO,
    })
}
