//! external32 against the sizes and bytes that the standard gives.

use std::ffi::c_int;

use adio_core::ErrorKind;
use adio_engine::ffi::{self, MPI_Datatype};

use super::host::{Type, encoded, runs};
use super::with_mpi;

/// Checks that one element, given by its bytes in memory, becomes `file` and comes back.
#[track_caller]
fn assert_form(datatype: &Type, memory: &[u8], file: &[u8]) {
    assert_eq!(datatype.shape_in("external32").unwrap().extent, file.len() as i64);
    assert_eq!(encoded(&unsafe { datatype.converter("external32", memory.as_ptr(), 1) }.unwrap()).unwrap(), file);
    let mut back = vec![0; memory.len()];
    let delivered = unsafe { datatype.converter("external32", back.as_mut_ptr(), 1) }.unwrap().decode(file).unwrap();
    assert_eq!((delivered as usize, &back[..]), (datatype.size(), memory));
}

fn kind(create: impl FnOnce(*mut MPI_Datatype) -> c_int) -> Type {
    let mut kind = ffi::DATATYPE_NULL;
    assert_eq!(create(&mut kind), 0);
    Type::predefined(kind)
}

#[test]
fn fortran_kinds_are_sized_by_their_digits() {
    with_mpi(|| {
        let integer = |range| kind(|new| unsafe { ffi::MPI_Type_create_f90_integer(range, new) });
        assert_form(&integer(2), &[0xfe], &[0xfe]);
        assert_form(&integer(4), &258_i16.to_ne_bytes(), &[1, 2]);
        assert_form(&integer(5), &258_i32.to_ne_bytes(), &[0, 0, 1, 2]);
        assert_form(&integer(10), &258_i64.to_ne_bytes(), &[0, 0, 0, 0, 0, 0, 1, 2]);
        let real = |precision, range| kind(|new| unsafe { ffi::MPI_Type_create_f90_real(precision, range, new) });
        assert_form(&real(6, ffi::UNDEFINED), &1.5_f32.to_ne_bytes(), &[0x3f, 0xc0, 0, 0]);
        assert_form(&real(6, 38), &1.5_f64.to_ne_bytes(), &[0x3f, 0xf8, 0, 0, 0, 0, 0, 0]);
        let complex = kind(|new| unsafe { ffi::MPI_Type_create_f90_complex(6, 30, new) });
        assert_form(&complex, [1.5, -2.0].map(f32::to_ne_bytes).as_flattened(), &[0x3f, 0xc0, 0, 0, 0xc0, 0, 0, 0]);

        let spread = Type::vector(2, 1, 3, integer(4).raw);
        assert_eq!(runs(&spread.shape().unwrap()), [(0, 2), (6, 2)]);
        assert_form(&integer(4), &258_i16.to_ne_bytes(), &[1, 2]);
    });
}

#[test]
fn element_displacements_scale_and_byte_displacements_do_not() {
    with_mpi(|| {
        let in_file = |datatype: Type| {
            let shape = datatype.shape_in("external32").unwrap();
            (runs(&shape), shape.lower, shape.extent)
        };
        assert_eq!(in_file(Type::vector(2, 1, 3, ffi::LONG)), (vec![(0, 4), (12, 4)], 0, 16));
        assert_eq!(in_file(Type::record(&[(8, ffi::LONG), (24, ffi::BYTE)])), (vec![(8, 4), (24, 1)], 8, 17));
        let resized = Type::derived(|new| unsafe { ffi::MPI_Type_create_resized(ffi::LONG, -2, 10, new) });
        assert_eq!(in_file(Type::vector(2, 1, 2, resized.raw)), (vec![(0, 4), (20, 4)], -2, 30));
        // Explicit bounds hold against data that lies outside them.
        assert_eq!(in_file(Type::record(&[(0, resized.raw), (40, ffi::BYTE)])), (vec![(0, 4), (40, 1)], -2, 10));
    });
}

#[test]
fn values_out_of_range_are_conversion_errors() {
    with_mpi(|| {
        let write = |datatype, value: &[u8]| {
            encoded(&unsafe { Type::predefined(datatype).converter("external32", value.as_ptr(), 1) }.unwrap())
        };
        assert_eq!(write(ffi::LONG, &i64::from(i32::MIN).to_ne_bytes()).unwrap(), [0x80, 0, 0, 0]);
        assert_eq!(write(ffi::UNSIGNED_LONG, &u64::from(u32::MAX).to_ne_bytes()).unwrap(), [0xff; 4]);
        for (datatype, name, value) in [
            (ffi::LONG, "MPI_LONG", &(1_i64 << 31).to_ne_bytes()[..]),
            (ffi::LONG, "MPI_LONG", &(i64::from(i32::MIN) - 1).to_ne_bytes()),
            (ffi::UNSIGNED_LONG, "MPI_UNSIGNED_LONG", &(1_u64 << 32).to_ne_bytes()),
            (ffi::WCHAR, "MPI_WCHAR", &u32::from('😀').to_ne_bytes()),
        ] {
            let error = write(datatype, value).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Conversion);
            assert!(error.cause().contains(&format!("{name} is out of range")), "{error}");
        }
    });
}

#[test]
fn long_transfers_of_mixed_records_survive_a_short_read() {
    with_mpi(|| {
        let record = Type::record(&[(0, ffi::LONG), (8, ffi::INT64_T)]);
        let values: Vec<[i64; 2]> = (0..30_000).map(|index| [-index, index << 33]).collect();
        let file = encoded(&unsafe { record.converter("external32", values.as_ptr(), values.len()) }.unwrap()).unwrap();
        let expected = |&[long, wide]: &[i64; 2]| (long as i32).to_be_bytes().into_iter().chain(wide.to_be_bytes());
        assert!(file.iter().copied().eq(values.iter().flat_map(expected)));

        let mut back = vec![[7_i64; 2]; values.len()];
        let reader = unsafe { record.converter("external32", back.as_mut_ptr(), back.len()) }.unwrap();
        assert_eq!(reader.decode(&file[..20_000 * 12 + 11]).unwrap(), 20_000 * 16 + 8);
        assert!(back[..20_000] == values[..20_000]);
        assert_eq!(back[20_000..20_002], [[-20_000, 7], [7, 7]]);
    });
}
