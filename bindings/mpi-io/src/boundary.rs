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

/// Exports MPI functions under their own names and their profiling names. A profiler behind this library gets each
/// call first.
macro_rules! export {
    ($($(#[$condition:meta])* fn $name:ident $signature:tt -> $result:ty $body:block)*) => {$(
        $(#[$condition])*
        $crate::boundary::export!(@named stringify!($name), $signature -> $result $body);
    )*};
    (@named $name:expr, ($($parameter:ident: $type:ty),* $(,)?) -> $result:ty $body:block) => {
        const _: () = {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            static PROFILER: $crate::host::Profiler = $crate::host::Profiler::new($name);

            unsafe extern "C-unwind" fn serve($($parameter: $type),*) -> $result $body

            #[inline]
            fn first(is_shifted: bool) -> Function {
                // SAFETY: a profiler's function has the type of the one that it is named after.
                let function = |entry| unsafe { std::mem::transmute::<*const (), Function>(entry) };
                PROFILER.entry(is_shifted, Some(serve as *const ())).map_or(serve, function)
            }

            $crate::boundary::export_as!([$name] ($($parameter: $type),*) -> $result {
                // SAFETY: these are the program's own arguments.
                unsafe { first(false)($($parameter),*) }
            });
            $crate::boundary::export_as!([concat!("P", $name)] ($($parameter: $type),*) -> $result {
                // SAFETY: as above.
                unsafe { first(true)($($parameter),*) }
            });
        };
    };
}

/// Returns what the host's function of this name does, if the `handle` is that of one of the host's own files.
macro_rules! leave_to_host {
    ($name:expr, $handle:expr, $($argument:expr),*) => {
        if $crate::files::is_the_hosts($handle) && $crate::host::Next::new(concat!("P", $name, "\0")).exists() {
            // SAFETY: these are the caller's own arguments.
            return unsafe { $crate::host::next!(concat!("P", $name), $($argument),*) };
        }
    };
}

/// Exports MPI functions whose first parameter is an open file, as in `fn MPI_File_sync(entry)`. A body gets the
/// file's [`FileEntry`], and returns a `Result<()>`.
macro_rules! export_on_file {
    ($($(#[$condition:meta])* fn $name:ident($entry:ident $(, $parameter:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        $(#[$condition])*
        $crate::boundary::export_on_file!(@named stringify!($name), ($entry $(, $parameter: $type)*) $body);
    )*};
    (@named $name:expr, ($entry:ident $(, $parameter:ident: $type:ty)*) $body:block) => {
        $crate::boundary::export!(@named $name,
            (handle: adio_engine::ffi::MPI_File $(, $parameter: $type)*) -> std::ffi::c_int {
                $crate::boundary::leave_to_host!($name, handle, handle $(, $parameter)*);
                $crate::boundary::on_file($name, handle, |$entry| $body)
            }
        );
    };
}

pub(crate) use {export, export_as, export_on_file, leave_to_host};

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
