//! The wrapper that gives a class of errors on Open MPI the text of the last file call that failed with it.

use std::ffi::{CStr, c_char, c_int};

use adio_engine::ffi;

use crate::boundary::export_as;
use crate::host::next;
use crate::{SUCCESS, errors};

macro_rules! wrap {
    ($($name:literal)+) => {$(
        export_as!([$name] (code: c_int, text: *mut c_char, len: *mut c_int) -> c_int {
            // SAFETY: these are the program's own arguments, which the host has checked and filled if it succeeds.
            unsafe {
                let outcome = next!($name, code, text, len);
                if outcome == SUCCESS {
                    extend(code, text, &mut *len);
                }
                outcome
            }
        });
    )+};
}

wrap!("MPI_Error_string" "PMPI_Error_string");

/// The class may be that of a later error in a message, so the text says where it is from.
///
/// # Safety
/// `text` holds the host's string, and has room for `MPI_MAX_ERROR_STRING` bytes.
unsafe fn extend(class: c_int, text: *mut c_char, len: &mut c_int) {
    const INTRODUCTION: &str = ", last in a file call: ";
    let Some(ours) = errors::last_text_of(class) else { return };
    // SAFETY: by the caller's word.
    let theirs = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let name = theirs.split([':', ',']).next().unwrap_or_default();
    let mut whole = [name.as_bytes(), INTRODUCTION.as_bytes(), ours.to_bytes()].concat();
    whole.truncate(ffi::MPI_MAX_ERROR_STRING as usize - 1);
    *len = whole.len() as c_int;
    whole.push(0);
    // SAFETY: by the caller's word.
    unsafe { text.copy_from_nonoverlapping(whole.as_ptr().cast(), whole.len()) };
}
