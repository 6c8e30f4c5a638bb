//! The border with C: how a function is exported, and how its errors and panics become error codes.
//!
//! An error handler in C++ may throw. So the exports may unwind, and handlers run outside [`catch_panic`].

use std::ffi::c_int;
use std::sync::Arc;

use adio_core::{Result, catch_panic};
use adio_engine::ffi::MPI_File;

use crate::files::{self, FileEntry};
use crate::{SUCCESS, host};

/// Exports a C function under each of several names. A body that is written once runs under all of them, so that no
/// name calls another, which a profiler could have replaced.
macro_rules! export_as {
    ([$($symbol:expr),+ $(,)?] $signature:tt -> $result:ty $body:block) => {
        $($crate::boundary::export_as!(@one $symbol, $signature -> $result $body);)+
    };
    (@one $symbol:expr, ($($parameters:tt)*) -> $result:ty $body:block) => {
        const _: () = {
            #[unsafe(export_name = $symbol)]
            unsafe extern "C-unwind" fn exported($($parameters)*) -> $result $body
        };
    };
}

/// Exports MPI functions under their own names and their profiling names.
macro_rules! export {
    ($($(#[$condition:meta])* fn $name:ident $signature:tt -> $result:ty $body:block)*) => {$(
        $(#[$condition])*
        $crate::boundary::export_as!([stringify!($name), concat!("P", stringify!($name))] $signature -> $result $body);
    )*};
}

/// Exports MPI functions whose first parameter is an open file, as in `fn MPI_File_sync(entry)`. A body gets the
/// file's [`FileEntry`], and returns a `Result<()>`.
macro_rules! export_on_file {
    ($($(#[$condition:meta])* fn $name:ident($entry:ident $(, $parameter:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        $(#[$condition])*
        $crate::boundary::export_on_file!(@named stringify!($name), ($entry $(, $parameter: $type)*) $body);
    )*};
    (@named $name:expr, ($entry:ident $(, $parameter:ident: $type:ty)*) $body:block) => {
        $crate::boundary::export_as!(
            [$name, concat!("P", $name)]
            (handle: adio_engine::ffi::MPI_File $(, $parameter: $type)*) -> std::ffi::c_int {
                $crate::boundary::on_file($name, handle, |$entry| $body)
            }
        );
    };
}

pub(crate) use {export, export_as, export_on_file};

/// Runs the body of a `call` on a file. Its error goes to that file's handler.
pub fn on_file(call: &'static str, handle: MPI_File, body: impl FnOnce(&Arc<FileEntry>) -> Result<()>) -> c_int {
    match files::find(handle) {
        Ok(entry) => catch_panic(|| body(&entry)).map_or_else(|error| entry.raise(call, error), |()| SUCCESS),
        Err(error) => without_file(call, || Err(error)),
    }
}

/// Runs the body of a `call` that has no open file. Its error goes to the handler of `MPI_FILE_NULL`.
pub fn without_file(call: &'static str, body: impl FnOnce() -> Result<()>) -> c_int {
    host::verify();
    catch_panic(body).map_or_else(|error| files::raise_without_file(call, &error), |()| SUCCESS)
}
