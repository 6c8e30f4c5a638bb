//! The largest, deepest and oddest datatypes, and what decoding them costs.

use std::sync::Barrier;
use std::{fs, thread};

use adio_core::ErrorKind;
use adio_engine::datatype::{MAX_NESTING, Referenced};
use adio_engine::ffi::{self, MPI_Aint};

use super::host::{Type, encoded, runs};
use super::with_mpi;

/// How far `work` raises the process's resident memory, in MiB.
fn peak_growth(work: impl FnOnce()) -> f64 {
    let peak = || {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let kib = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        kib.parse::<f64>().unwrap() / 1024.0
    };
    unsafe { libc::malloc_trim(0) };
    fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = peak();
    work();
    peak() - before
}

fn heap_in_use() -> usize {
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

#[test]
fn a_million_pieces_are_decoded_once_in_30_mib() {
    with_mpi(|| {
        const PIECES: i32 = 1_000_000;
        let lengths: Vec<_> = (0..PIECES).map(|piece| 1 + piece % 3).collect();
        let offsets: Vec<_> = (0..PIECES).map(|piece| (32 * piece + piece % 7) as MPI_Aint).collect();
        let datatype = Type::derived(|new| unsafe {
            ffi::MPI_Type_create_hindexed(PIECES, lengths.as_ptr(), offsets.as_ptr(), ffi::INT, new)
        });
        let first = peak_growth(|| drop(datatype.shape()));
        assert!(first < 30.0, "{first} MiB");
        let again = peak_growth(|| drop(datatype.shape()));
        assert!(again < 1.0, "{again} MiB");
        let expected = offsets.iter().zip(&lengths).map(|(&offset, &length)| (offset as _, 4 * length as u64));
        assert!(datatype.shape().unwrap().layout.runs().eq(expected));
    });
}

#[test]
fn a_terabyte_subarray_stays_small() {
    with_mpi(|| {
        let (sizes, lengths, starts) = ([8192; 3], [4096; 3], [1, 2, 3]);
        let datatype = Type::derived(|new| unsafe {
            ffi::MPI_Type_create_subarray(3, &sizes[0], &lengths[0], &starts[0], ffi::ORDER_C, ffi::LONG, new)
        });
        let growth = peak_growth(|| {
            for (representation, size) in [("native", 8), ("external32", 4)] {
                let shape = datatype.shape_in(representation).unwrap();
                assert_eq!((shape.layout.size() as i64, shape.extent), (size << 36, size << 39));
                assert_eq!(shape.layout.bounds().start, size * ((8192 + 2) * 8192 + 3));
            }
        });
        assert!(growth < 4.0, "{growth} MiB");
    });
}

#[test]
fn nesting_works_to_the_limit_on_a_small_stack_and_is_refused_beyond() {
    let nested = |old: &Type, level: usize| {
        Type::record(&[(0, old.raw), (4 * level as MPI_Aint, [ffi::SHORT, ffi::BYTE][level % 2])])
    };
    with_mpi(|| {
        let deepest = (1..=MAX_NESTING).fold(Type::predefined(ffi::BYTE), |old, level| nested(&old, level));
        let too_deep = nested(&deepest, MAX_NESTING + 1);
        let memory: Vec<u8> = (0..4 * MAX_NESTING + 4).map(|at| (at / 4) as u8).collect();
        let packed = unsafe { deepest.pack(memory.as_ptr(), 1) };
        let check = || {
            assert_eq!(runs(&deepest.shape().unwrap()).len(), MAX_NESTING + 1);
            let converter = unsafe { deepest.converter("external32", memory.as_ptr(), 1) }.unwrap();
            assert_eq!(encoded(&converter).unwrap(), packed);
            for representation in ["native", "external32"] {
                let error = too_deep.shape_in(representation).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Datatype);
                assert!(error.cause().contains("nests more than 1024"), "{error}");
            }
        };
        thread::scope(|scope| drop(thread::Builder::new().stack_size(512 << 10).spawn_scoped(scope, check).unwrap()));
    });
}

#[test]
fn a_type_that_names_another_twice_at_each_level_stays_small() {
    const LEVELS: u32 = 20;
    with_mpi(|| {
        let doubled = |old: Type, level| Type::record(&[(0, old.raw), ((4 as MPI_Aint) << level, old.raw)]);
        let datatype = (0..LEVELS).fold(Type::predefined(ffi::INT), doubled);
        let growth = peak_growth(|| {
            for representation in ["native", "external32"] {
                let layout = datatype.shape_in(representation).unwrap().layout;
                assert!(layout.size() == 4 << LEVELS && layout.is_one_run());
            }
        });
        assert!(growth < 4.0, "{growth} MiB");
    });
}

#[test]
fn decoding_leaks_neither_handles_nor_memory() {
    let rounds = |rounds| {
        for _ in 0..rounds {
            let inner = Type::vector(3, 1, 2, ffi::INT);
            let outer = Type::record(&[(0, inner.raw), (64, ffi::DOUBLE), (80, inner.raw)]);
            assert_eq!(outer.shape().unwrap().layout.size(), 32);
            let retained = unsafe { Referenced::new(outer.raw) }.unwrap();
            drop((inner, outer));
            let copy = Type::derived(|new| {
                unsafe { new.write(retained.duplicate().unwrap()) };
                0
            });
            assert_eq!(copy.shape_in("external32").unwrap().layout.size(), 32);
            assert_eq!(unsafe { copy.converter("external32", [0_u8; 104].as_ptr(), 1) }.unwrap().file_len(), 32);
        }
        heap_in_use()
    };
    // Depending on its addresses, MPICH 4 on UCX leaks a block for each type that is committed or duplicated.
    let rounds_of_the_host = |rounds| {
        let duplicate = |old: &Type| Type::derived(|new| unsafe { ffi::MPI_Type_dup(old.raw, new) });
        for _ in 0..rounds {
            let inner = Type::vector(3, 1, 2, ffi::INT);
            duplicate(&duplicate(&Type::record(&[(0, inner.raw), (64, ffi::DOUBLE), (80, inner.raw)])));
        }
        heap_in_use()
    };
    with_mpi(|| {
        let (warm, later) = (rounds(100), rounds(3000));
        let (growth, hosts) = (later.saturating_sub(warm), rounds_of_the_host(3000).saturating_sub(later));
        assert!(growth < hosts + 3000 * 16, "the heap grew by {growth} bytes, and by {hosts} without adio");
    });
}

#[test]
fn threads_may_decode_one_type_at_once() {
    with_mpi(|| {
        let types: Vec<_> = (2..300).map(|stride| Type::vector(2, 1, stride, ffi::BYTE)).collect();
        let together = Barrier::new(3);
        let decode_all = || {
            let decode = |datatype: &Type| {
                together.wait();
                datatype.shape().ok().map(|shape| runs(&shape))
            };
            let decoded: Vec<_> = types.iter().map(decode).collect();
            assert!(decoded.into_iter().eq((2..300).map(|stride| Some(vec![(0, 1), (stride, 1)]))));
        };
        thread::scope(|scope| drop([(); 3].map(|()| scope.spawn(decode_all))));
    });
}

#[test]
fn null_types_and_overflowing_counts_are_errors() {
    with_mpi(|| {
        for null in [ffi::DATATYPE_NULL, unsafe { std::mem::zeroed() }] {
            assert_eq!(Type::predefined(null).shape().unwrap_err().kind(), ErrorKind::Datatype);
            assert_eq!(Type::predefined(null).shape_in("external32").unwrap_err().kind(), ErrorKind::Datatype);
            assert_eq!(unsafe { Referenced::new(null) }.unwrap_err().kind(), ErrorKind::Datatype);
        }
        let too_many = unsafe { Type::predefined(ffi::DOUBLE).converter("external32", &0.0, 1 << 61) };
        assert!(too_many.is_err_and(|error| error.cause().contains("overflow")));
    });
}
