//! The constants of `constants.c`: each is the host's `MPI_` constant of that name.

use std::ffi::{c_int, c_void};

use mpi::ffi::*;

macro_rules! constants {
    ($($type:ty: $($name:ident)+;)*) => {
        // SAFETY: constants.c defines each as a constant of this type.
        unsafe extern "C" {
            $($(
                #[doc = concat!("`MPI_", stringify!($name), "`")]
                #[link_name = concat!("ADIO_", stringify!($name))]
                pub safe static $name: $type;
            )+)*
        }
    };
}

constants! {
    MPI_Datatype: DATATYPE_NULL BYTE WCHAR SHORT INT LONG UNSIGNED_LONG DOUBLE INT32_T INT64_T UINT64_T COUNT;
    MPI_Comm: COMM_NULL COMM_SELF COMM_WORLD;
    MPI_Errhandler: ERRHANDLER_NULL ERRORS_ARE_FATAL ERRORS_RETURN;
    MPI_Op: MAX MIN SUM BAND BOR REPLACE NO_OP;
    MPI_File: FILE_NULL;
    MPI_Group: GROUP_NULL;
    MPI_Info: INFO_NULL;
    MPI_Request: REQUEST_NULL;
    MPI_Win: WIN_NULL;
    MPI_Offset: DISPLACEMENT_CURRENT;
    *mut c_void: IN_PLACE;
    *mut MPI_Status: STATUS_IGNORE STATUSES_IGNORE;
    c_int: IDENT CONGRUENT
        UNDEFINED ANY_SOURCE ANY_TAG KEYVAL_INVALID COMM_TYPE_SHARED ORDER_C ORDER_FORTRAN DISTRIBUTE_BLOCK
        DISTRIBUTE_CYCLIC DISTRIBUTE_NONE DISTRIBUTE_DFLT_DARG COMBINER_NAMED COMBINER_DUP COMBINER_CONTIGUOUS
        COMBINER_VECTOR COMBINER_HVECTOR COMBINER_INDEXED COMBINER_HINDEXED COMBINER_INDEXED_BLOCK
        COMBINER_HINDEXED_BLOCK COMBINER_STRUCT COMBINER_SUBARRAY COMBINER_DARRAY COMBINER_F90_REAL COMBINER_F90_COMPLEX
        COMBINER_F90_INTEGER COMBINER_RESIZED THREAD_MULTIPLE;
    // ERRHANDLER_NULL on a host that lacks it.
    MPI_Errhandler: ERRORS_ABORT;
    // MPICH's extensions; UNDEFINED on a host that lacks them.
    c_int: ASYNC_DONE ASYNC_NOPROGRESS STREAM_NULL;
}
