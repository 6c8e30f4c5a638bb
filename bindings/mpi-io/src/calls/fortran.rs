//! The two Fortran routines that take callbacks. The host's own bindings serve for all others, which call the C
//! functions; for these they either bypass C or pass it a Fortran routine as if it were a C function.
//!
//! The three bindings agree at this level: an `mpi_f08` handle is a type around one integer, and an absent `ierror`
//! is null.

use std::ffi::{c_int, c_void};
use std::slice;

use adio_engine::ffi::{self, MPI_Aint, MPI_Datatype, MPI_Errhandler, MPI_Offset, RSMPI_Fint as MPI_Fint};
use adio_engine::representation::{Conversion, Conversions, Representation};

use super::handlers;
use crate::arguments::Out;
use crate::boundary::{export_as, without_file};
use crate::errors::HandlerFunction;
use crate::{SUCCESS, host};

/// Exports a routine and its profiling twin under the names that compilers give them, for `mpif.h` and `use mpi` if
/// there is an upper-case name, and for `use mpi_f08`.
macro_rules! export_fortran {
    ($lower:literal $upper:literal $signature:tt $body:block) => {
        export_as!([
            concat!("mpi_", $lower), concat!("mpi_", $lower, "_"), concat!("mpi_", $lower, "__"),
            concat!("pmpi_", $lower), concat!("pmpi_", $lower, "_"), concat!("pmpi_", $lower, "__"),
            concat!("MPI_", $upper), concat!("PMPI_", $upper),
        ] $signature -> () $body);
        export_fortran!($lower $signature $body);
    };
    ($lower:literal $signature:tt $body:block) => {
        export_as!([concat!("mpi_", $lower, "_f08_")] $signature -> () $body);
        #[cfg(mpich)]
        export_as!([concat!("pmpir_", $lower, "_f08_")] $signature -> () $body);
        #[cfg(openmpi)]
        export_as!([concat!("pmpi_", $lower, "_f08_")] $signature -> () $body);
    };
}

type HandlerRoutine = unsafe extern "C" fn(*mut MPI_Fint, *mut MPI_Fint);
type ConversionRoutine<Count> = unsafe extern "C" fn(
    *mut c_void,
    &mut MPI_Fint,
    &mut Count,
    *mut c_void,
    &mut MPI_Offset,
    *mut MPI_Aint,
    &mut MPI_Fint,
);
type ExtentRoutine = unsafe extern "C" fn(&mut MPI_Fint, *mut MPI_Aint, *mut MPI_Aint, &mut MPI_Fint);

export_fortran!("file_create_errhandler" "FILE_CREATE_ERRHANDLER"
    (routine: Option<HandlerRoutine>, handle: Out<MPI_Fint>, error: Out<MPI_Fint>) {
        let create = || handlers::create(routine.map(HandlerFunction::Fortran)).map(handler_to_fortran);
        answer(error, without_file(handlers::CREATE, || handle.fill("error handler", create)));
    }
);

macro_rules! export_register {
    ($($names:literal)+, $count:ty, $variant:ident) => {
        // The last parameter is the hidden length of the first. Some compilers pass it as an `int`.
        export_fortran!($($names)+ (
            name: *const u8,
            read: ConversionRoutine<$count>,
            write: ConversionRoutine<$count>,
            extent: ExtentRoutine,
            state: &MPI_Aint,
            error: Out<MPI_Fint>,
            name_len: u32,
        ) {
            let routines = Routines { read, write, extent, state: *state };
            // SAFETY: the program vouches for its string and its routines.
            let code = unsafe { register(slice::from_raw_parts(name, name_len as _), routines, Conversion::$variant) };
            answer(error, code);
        });
    };
}

export_register!("register_datarep" "REGISTER_DATAREP", c_int, Int);
#[cfg(large_count)]
export_register!("register_datarep_c", ffi::MPI_Count, Count);

fn answer(error: Out<MPI_Fint>, code: c_int) {
    _ = error.fill("error code", || Ok(code));
}

/// A representation in Fortran. It is the state of the C functions below, which call its routines.
struct Routines<Count> {
    read: ConversionRoutine<Count>,
    write: ConversionRoutine<Count>,
    extent: ExtentRoutine,
    state: MPI_Aint,
}

type ConversionFunction<Count> =
    unsafe extern "C" fn(*mut c_void, MPI_Datatype, Count, *mut c_void, MPI_Offset, *mut c_void) -> c_int;

/// # Safety
/// The routines are the program's, with the interfaces that the standard gives them.
unsafe fn register<Count>(
    name: &[u8],
    routines: Routines<Count>,
    variant: fn(ConversionFunction<Count>) -> Conversion,
) -> c_int {
    without_file("MPI_Register_datarep", || {
        let read = (!is_null_routine(routines.read)).then(|| variant(convert::<Count, true>));
        let write = (!is_null_routine(routines.write)).then(|| variant(convert::<Count, false>));
        // A representation is never removed, so neither is its state.
        let state = Box::into_raw(Box::new(routines));
        let conversions = Conversions { read, write, extent: Some(extent::<Count>), state: state.cast() };
        // SAFETY: the caller vouches for the routines. A refused representation keeps nothing.
        unsafe {
            let registered = Representation::register(&String::from_utf8_lossy(name.trim_ascii()), conversions);
            registered.inspect_err(|_| drop(Box::from_raw(state)))
        }
    })
}

/// In Fortran, `MPI_CONVERSION_FN_NULL` is a real routine of the host, with several names.
fn is_null_routine<Count>(routine: ConversionRoutine<Count>) -> bool {
    host::name_of(routine as *const c_void).is_some_and(|name| name.to_lowercase().contains("mpi_conversion_fn_null"))
}

unsafe extern "C" fn convert<Count, const READ: bool>(
    memory: *mut c_void,
    datatype: MPI_Datatype,
    mut count: Count,
    file: *mut c_void,
    mut position: MPI_Offset,
    state: *mut c_void,
) -> c_int {
    let (routines, mut datatype, mut error) = (state.cast::<Routines<Count>>(), datatype_to_fortran(datatype), SUCCESS);
    // SAFETY: `register` made the state, and its caller vouched for the routine.
    unsafe {
        let routine = if READ { (*routines).read } else { (*routines).write };
        routine(memory, &mut datatype, &mut count, file, &mut position, &raw mut (*routines).state, &mut error);
    }
    error
}

unsafe extern "C" fn extent<Count>(datatype: MPI_Datatype, extent: *mut MPI_Aint, state: *mut c_void) -> c_int {
    let (routines, mut datatype, mut error) = (state.cast::<Routines<Count>>(), datatype_to_fortran(datatype), SUCCESS);
    // SAFETY: `register` made the state, and its caller vouched for the routine.
    unsafe { ((*routines).extent)(&mut datatype, extent, &raw mut (*routines).state, &mut error) };
    error
}

#[cfg(mpich)]
fn datatype_to_fortran(datatype: MPI_Datatype) -> MPI_Fint {
    datatype.0
}

#[cfg(mpich)]
fn handler_to_fortran(handler: MPI_Errhandler) -> MPI_Fint {
    handler.0
}

#[cfg(openmpi)]
fn datatype_to_fortran(datatype: MPI_Datatype) -> MPI_Fint {
    // SAFETY: the engine passes live datatypes.
    unsafe { ffi::PMPI_Type_c2f(datatype) }
}

#[cfg(openmpi)]
fn handler_to_fortran(handler: MPI_Errhandler) -> MPI_Fint {
    // SAFETY: the handler has just been made.
    unsafe { ffi::PMPI_Errhandler_c2f(handler) }
}
