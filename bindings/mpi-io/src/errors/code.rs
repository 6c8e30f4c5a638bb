//! Error codes that have the standard's class and adio's text.

use std::ffi::{CString, c_int};

use adio_core::{Error, ErrorKind, catch_panic, log};
use adio_engine::ffi::*;

use crate::host;

/// A code for an `error` of `call`. It is the bare class where the host cannot keep a text;
/// without `MPI_Init`, the text is printed instead.
pub fn code_of(call: &str, error: &Error) -> c_int {
    let class = class_of(error.kind()) as c_int;
    if !host::has_world() {
        log::print(format_args!("error in {call}: {error}"));
        return class;
    }
    let terminated = |text: &str| CString::new(text.replace('\0', " ")).unwrap_or_default();
    let code = catch_panic(|| Ok(with_text(class, &terminated(call), terminated(&error.abridged(LONGEST_TEXT)))));
    code.ok().flatten().unwrap_or(class)
}

fn class_of(kind: ErrorKind) -> u32 {
    match kind {
        ErrorKind::Access => MPI_ERR_ACCESS,
        ErrorKind::Argument => MPI_ERR_ARG,
        ErrorKind::BadFile => MPI_ERR_BAD_FILE,
        ErrorKind::Buffer => MPI_ERR_BUFFER,
        ErrorKind::Communicator => MPI_ERR_COMM,
        ErrorKind::Conversion => MPI_ERR_CONVERSION,
        ErrorKind::Count => MPI_ERR_COUNT,
        ErrorKind::Datatype => MPI_ERR_TYPE,
        ErrorKind::DuplicateRepresentation => MPI_ERR_DUP_DATAREP,
        ErrorKind::FileExists => MPI_ERR_FILE_EXISTS,
        ErrorKind::FileInUse => MPI_ERR_FILE_IN_USE,
        ErrorKind::Handle => MPI_ERR_FILE,
        ErrorKind::Internal => MPI_ERR_INTERN,
        ErrorKind::Mode => MPI_ERR_AMODE,
        ErrorKind::NoMemory => MPI_ERR_NO_MEM,
        ErrorKind::NoSpace => MPI_ERR_NO_SPACE,
        ErrorKind::NoSuchFile => MPI_ERR_NO_SUCH_FILE,
        ErrorKind::NotSame => MPI_ERR_NOT_SAME,
        ErrorKind::Quota => MPI_ERR_QUOTA,
        ErrorKind::ReadOnly => MPI_ERR_READ_ONLY,
        ErrorKind::Unsupported => MPI_ERR_UNSUPPORTED_OPERATION,
        ErrorKind::UnsupportedRepresentation => MPI_ERR_UNSUPPORTED_DATAREP,
        _ => MPI_ERR_IO,
    }
}

/// What MPICH keeps of a text. On Open MPI it may have to follow the host's own.
const LONGEST_TEXT: usize = if cfg!(mpich) { 239 } else { 200 };

/// `MPI_Add_error_code` garbles texts on MPICH, and fails after some 2,000 codes. Its own ring of messages does not.
#[cfg(mpich)]
fn with_text(class: c_int, call: &CString, text: CString) -> Option<c_int> {
    use std::ffi::c_char;
    type CText = *const c_char;
    type CreateCode = unsafe extern "C" fn(c_int, c_int, CText, c_int, c_int, CText, CText, ...) -> c_int;

    let create = host::find(c"MPIR_Err_create_code")?;
    let (earlier_code, fatal, line) = (crate::SUCCESS, 0, 0);
    // SAFETY: that is the function's type, and the format takes one string. It copies the strings.
    Some(unsafe {
        let create: CreateCode = std::mem::transmute(create);
        create(earlier_code, fatal, call.as_ptr(), line, class, c"**io".as_ptr(), c"**io %s".as_ptr(), text.as_ptr())
    })
}

#[cfg(openmpi)]
fn with_text(class: c_int, _call: &CString, text: CString) -> Option<c_int> {
    super::texts::keep(class, text);
    Some(class)
}
