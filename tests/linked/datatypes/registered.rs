//! Representations that the program registers.

use std::ffi::{c_int, c_void};
use std::ptr;

use adio_core::ErrorKind;
use adio_engine::ffi::{self, MPI_Aint, MPI_Count, MPI_Datatype, MPI_Offset};
use adio_engine::representation::{Conversion, Conversions, Representation};

use super::host::{Type, encoded, runs};
use super::with_mpi;

/// The position and count of each call, and the size of the datatype that it was given.
type Calls = Vec<(i64, i64, usize)>;

/// Every basic type takes as many bytes as `SIZE` says.
unsafe extern "C" fn extent<const SIZE: MPI_Aint>(_: MPI_Datatype, size: *mut MPI_Aint, _: *mut c_void) -> c_int {
    unsafe { size.write(SIZE) };
    0
}

unsafe extern "C" fn note<Count: Into<i64>>(
    _memory: *mut c_void,
    datatype: MPI_Datatype,
    count: Count,
    _file: *mut c_void,
    position: MPI_Offset,
    calls: *mut c_void,
) -> c_int {
    unsafe { (*calls.cast::<Calls>()).push((position, count.into(), Type::predefined(datatype).size())) };
    0
}

/// Converts contiguous ints to or from one byte each, and fails if one does not fit.
unsafe extern "C" fn narrow<const WRITE: bool>(
    memory: *mut c_void,
    _: MPI_Datatype,
    count: c_int,
    file: *mut c_void,
    position: MPI_Offset,
    _: *mut c_void,
) -> c_int {
    for index in 0..count as usize {
        let (int, byte) =
            unsafe { (memory.cast::<i32>().add(position as usize + index), file.cast::<u8>().add(index)) };
        if !WRITE {
            unsafe { int.write(byte.read().into()) };
        } else if let Ok(value) = u8::try_from(unsafe { int.read() }) {
            unsafe { byte.write(value) };
        } else {
            return 99;
        }
    }
    0
}

fn copying<const SIZE: MPI_Aint>() -> Conversions {
    Conversions { read: None, write: None, extent: Some(extent::<SIZE>), state: ptr::null_mut() }
}

fn register(name: &str, conversions: Conversions) -> Result<(), ErrorKind> {
    unsafe { Representation::register(name, conversions) }.map_err(|error| error.kind())
}

#[test]
fn the_functions_convert_and_their_failures_are_reported() {
    with_mpi(|| {
        let (read, write) = (Some(Conversion::Int(narrow::<false>)), Some(Conversion::Int(narrow::<true>)));
        register("narrow", Conversions { read, write, ..copying::<1>() }).unwrap();
        assert_eq!(runs(&Type::vector(2, 2, 5, ffi::INT).shape_in("narrow").unwrap()), [(0, 2), (5, 2)]);

        let mut values = [1, 2, 3, 4];
        let converter = unsafe { Type::vector(1, 2, 2, ffi::INT).converter("narrow", values.as_mut_ptr(), 2) }.unwrap();
        assert_eq!(encoded(&converter).unwrap(), [1, 2, 3, 4]);
        assert_eq!(converter.decode(&[9, 8, 7]).unwrap(), 12);
        assert_eq!(values, [9, 8, 7, 4]);

        let error = encoded(&unsafe { Type::predefined(ffi::INT).converter("narrow", &256, 1) }.unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conversion);
        assert_eq!(error.cause(), "the write function of the representation \"narrow\" returned 99");
    });
}

#[test]
fn counts_beyond_an_int_are_split_for_the_int_form_only() {
    with_mpi(|| {
        const ELEMENTS: i64 = 3 << 30;
        let mut calls = Calls::new();
        let (read, write) = (Some(Conversion::Count(note::<MPI_Count>)), Some(Conversion::Int(note::<c_int>)));
        register("noted", Conversions { read, write, state: (&raw mut calls).cast(), ..copying::<1>() }).unwrap();
        // Nothing touches either buffer, so neither takes memory. The type is freed before its use.
        let count = ELEMENTS as usize / 4;
        let converter = unsafe { Type::vector(1, 4, 4, ffi::SHORT).converter("noted", ptr::null::<u8>(), count) };
        let (converter, mut file) = (converter.unwrap(), vec![0; ELEMENTS as usize]);
        converter.encode(&mut file).unwrap();
        assert_eq!(converter.decode(&file).unwrap(), 2 * ELEMENTS as u64);
        let most = c_int::MAX.into();
        assert_eq!(calls, [(0, most, 8), (most, ELEMENTS - most, 8), (0, ELEMENTS, 8)]);
    });
}

#[test]
fn null_functions_copy_bytes_of_the_native_size() {
    with_mpi(|| {
        register("plain", copying::<2>()).unwrap();
        let mut values = [1_i16, 2, 3];
        let converter =
            unsafe { Type::vector(2, 1, 2, ffi::SHORT).converter("plain", values.as_mut_ptr(), 1) }.unwrap();
        assert_eq!(encoded(&converter).unwrap(), [1, 3].map(i16::to_ne_bytes).as_flattened());
        assert_eq!(converter.decode(&[5, 5, 5]).unwrap(), 2);
        assert_eq!(values, [0x0505, 2, 3]);

        let resizing = unsafe { Type::predefined(ffi::INT).converter("plain", &1, 1) }.unwrap();
        assert_eq!(encoded(&resizing).unwrap_err().kind(), ErrorKind::Conversion);
    });
}

#[test]
fn bad_names_and_extents_are_refused() {
    with_mpi(|| {
        assert_eq!(Representation::named("sizeless").unwrap_err().kind(), ErrorKind::UnsupportedRepresentation);
        register("sizeless", copying::<0>()).unwrap();
        assert_eq!(Type::predefined(ffi::INT).shape_in("sizeless").unwrap_err().kind(), ErrorKind::Conversion);
        for taken in ["sizeless", "native", "internal", "EXTERNAL32"] {
            assert_eq!(register(taken, copying::<1>()), Err(ErrorKind::DuplicateRepresentation));
        }
        for name in [String::new(), "x".repeat(128)] {
            assert_eq!(register(&name, copying::<1>()), Err(ErrorKind::Argument));
        }
        assert_eq!(register("other", Conversions { extent: None, ..copying::<1>() }), Err(ErrorKind::Argument));
    });
}
