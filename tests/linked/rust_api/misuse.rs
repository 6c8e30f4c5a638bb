//! Safe code that asks for the impossible gets an error, and leaves no rank waiting.

use adio::ErrorKind::{Argument, Buffer, Datatype, FileExists, Mode, NoSuchFile, Unsupported};
use adio::mpi::Threading;
use adio::mpi::datatype::UserDatatype;
use adio::mpi::traits::Equivalence;
use adio::{File, Part, Position, subarray};

use super::{assert_fails, job, stored, with_world};

#[test]
fn a_datatype_cannot_reach_outside_its_buffer() {
    job(2).run_body(with_world(|world, rank| {
        let mut file = File::create(world, "bounds").unwrap();
        let mut view = file.view::<i32>(0).unwrap();
        let one_at = |index| UserDatatype::indexed_block(1, &[index], &i32::equivalent_datatype());
        for index in [-1, 4] {
            let mut part = Part::new([0; 4], one_at(index));
            assert_fails(view.write(0, &part), Buffer, "bounds: the datatype reaches");
            assert_fails(view.read(0, &mut part), Buffer, "of 16 bytes");
            assert_fails(view.iread(0, part), Buffer, "of 16 bytes");
        }

        // Only rank 1 errs.
        let part = Part::new([7; 4], one_at(3 + rank as i32));
        let blocking = view.write_all(0, &part);
        let nonblocking = view.iwrite_all(0, part).and_then(|request| request.wait());
        if rank == 1 {
            assert_fails(blocking, Buffer, "bytes 16..20");
            assert_fails(nonblocking, Buffer, "bytes 16..20");
        }
        view.write_all(rank as u64, &[8]).unwrap();
        file.close().unwrap();
        assert_eq!(stored("bounds"), [8, 8]);
    }));
}

#[test]
fn an_element_has_to_be_as_long_as_its_datatype() {
    #[repr(C, align(8))]
    struct Padded(i32);
    // SAFETY: true of one element, which is all that rsmpi's derive looks at.
    unsafe impl Equivalence for Padded {
        type Out = <i32 as Equivalence>::Out;
        fn equivalent_datatype() -> Self::Out {
            i32::equivalent_datatype()
        }
    }
    job(1).run_body(with_world(|world, _| {
        let mut file = File::create(world, "padded").unwrap();
        assert_fails(file.view::<Padded>(0).unwrap().write(0, &[Padded(1), Padded(2)]), Datatype, "extent of 4");
        file.close().unwrap();
    }));
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "that is the mistake under test")]
fn senseless_requests_name_their_cause() {
    job(2).run_body(with_world(|world, _| {
        assert_fails(File::open(world, "missing/file"), NoSuchFile, "missing/file");
        assert_fails(File::delete("missing"), NoSuchFile, "missing");
        assert_fails(File::options().open(world, "file"), Mode, "file");
        assert_fails(subarray::<u8, 2>([4, 4], [2, 2], [1, 3]), Argument, "does not lie within");
        assert_fails(subarray::<u8, 1>([1 << 31], [1], [0]), Argument, "too large");
        assert_fails(subarray::<u64, 3>([1 << 20; 3], [1; 3], [0; 3]), Argument, "too large");

        let mut file = File::create(world, "file").unwrap();
        assert_fails(File::options().write(true).create_new(true).open(world, "file"), FileExists, "file");
        assert_fails(file.flush_range(8..4), Argument, "after its end");
        let mut view = file.view::<i32>(0).unwrap();
        assert_fails(view.write(u64::MAX, &[1]), Argument, "file");
        assert_fails(view.iwrite_all(Position::Shared, [1]), Unsupported, "shared file pointer");
        file.close().unwrap();
        assert!(stored("file").is_empty());
    }));
}

#[test]
fn below_multiple_only_the_main_thread_may_call() {
    job(1).run_body(|| {
        assert_fails(File::delete("early"), Unsupported, "not been initialised");
        let (universe, _) = adio::mpi::initialize_with_threading(Threading::Serialized).unwrap();
        let mut file = File::create(&universe.world(), "confined").unwrap();
        let view = file.view::<i32>(0).unwrap();
        let elsewhere = std::thread::scope(|scope| scope.spawn(|| view.write(1, &[2])).join().unwrap());
        assert_fails(elsewhere, Unsupported, "Threading::Multiple");
        view.write(0, &[1]).unwrap();
        file.close().unwrap();
        assert_eq!(stored("confined"), [1]);
    });
}
