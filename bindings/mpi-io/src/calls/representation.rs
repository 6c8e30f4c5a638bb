//! Representations that the program defines in C.

use std::ffi::{c_int, c_void};

use adio_engine::ffi::{self, MPI_Datarep_extent_function};
use adio_engine::representation::{Conversion, Conversions, Representation};

use crate::arguments::Text;
use crate::boundary::{export, without_file};

macro_rules! registrations {
    ($($(#[$condition:meta])* $name:ident($function:ty) as $variant:ident;)+) => {
        export! {$(
            $(#[$condition])*
            fn $name(
                name: Text,
                read: $function,
                write: $function,
                extent: MPI_Datarep_extent_function,
                state: *mut c_void,
            ) -> c_int {
                let (read, write) = (read.map(Conversion::$variant), write.map(Conversion::$variant));
                let conversions = Conversions { read, write, extent, state };
                without_file(stringify!($name), || {
                    // SAFETY: the program vouches for its functions.
                    unsafe { Representation::register(&name.representation()?, conversions) }
                })
            }
        )+}
    };
}

registrations! {
    MPI_Register_datarep(ffi::MPI_Datarep_conversion_function) as Int;
    #[cfg(large_count)]
    MPI_Register_datarep_c(ffi::MPI_Datarep_conversion_function_c) as Count;
}
