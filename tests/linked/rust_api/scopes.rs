//! A scope outlasts the transfers of its borrowed buffers, however it ends. `wait_any` waits for the first.

use std::mem::forget;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use adio::ErrorKind::NoSpace;
use adio::mpi::traits::CommunicatorCollectives;
use adio::{File, Part, Pending, subarray, wait_any};

use super::{assert_fails, job, on_slow_store, stored, with_world};

/// Without the hook, which would end the rank.
fn unwind() -> ! {
    resume_unwind(Box::new(()))
}

#[test]
fn all_four_calls_borrow_and_give_back() {
    job(2).nodes(2).run_body(with_world(|world, rank| {
        let mut file = File::create(world, "borrowed").unwrap();
        let mut view = file.view_through::<i32>(0, &subarray::<i32, 1>([2], [1], [rank]).unwrap()).unwrap();
        let (cells, second) = ([0, 2, 4].map(|cell| cell + rank as i32), subarray::<i32, 1>([2], [1], [1]).unwrap());
        adio::scope(|scope| {
            let _independent = scope.iwrite(&view, 0, &cells[..2]).unwrap();
            let _collective = scope.iwrite_all(&mut view, 2, Part::new(&cells[1..], &second)).unwrap();
        });
        view.sync().unwrap();
        assert_eq!(stored("borrowed"), [0, 1, 2, 3, 4, 5]);

        let mut back = [0; 3];
        let (head, tail) = back.split_at_mut(1);
        adio::scope(|scope| {
            scope.iread(&view, 0, head).unwrap().into_buffer()[0] += 100;
            assert_eq!(scope.iread_all(&mut view, 1, tail).unwrap().wait().unwrap(), 2);
        });
        assert_eq!(back, [cells[0] + 100, cells[1], cells[2]]);
        file.close().unwrap();
    }));
}

#[test]
fn a_scope_waits_for_forgotten_requests_and_through_a_panic() {
    on_slow_store(|store, backing| {
        let universe = adio::mpi::initialize().unwrap();
        let mut file = File::create(&universe.world(), store.join("file")).unwrap();
        let view = file.view::<i32>(0).unwrap();
        // More than the scope holds before it sweeps.
        let mut cells = Vec::from_iter(1..=40);
        adio::scope(|scope| (0..40).for_each(|at| forget(scope.iwrite(&view, at as u64, &cells[at..=at]).unwrap())));
        assert_eq!(stored(backing.join("file")), cells);

        cells.reverse();
        let panicking = || {
            adio::scope(|scope| {
                let _writing = scope.iwrite(&view, 0, &cells).unwrap();
                unwind()
            })
        };
        assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
        assert_eq!(stored(backing.join("file")), cells);

        std::fs::write(backing.join(".fail"), (nix::errno::Errno::ENOSPC as i32).to_string()).unwrap();
        adio::scope(|scope| forget(scope.iwrite(&view, 0, &cells).unwrap()));
        std::fs::remove_file(backing.join(".fail")).unwrap();
        assert_fails(file.close(), NoSpace, "file");
    });
}

/// The conversion writes to the buffer after the I/O has ended, and would otherwise be left to the close.
#[test]
fn a_forgotten_read_is_converted_within_its_scope_even_if_mpi_ends_there() {
    job(1).run_body(|| {
        let universe = adio::mpi::initialize().unwrap();
        std::fs::write("portable", [0, 0, 0, 5]).unwrap();
        let mut file = File::options().read(true).external32(true).open(&universe.world(), "portable").unwrap();
        let (view, mut first, mut second) = (file.view::<i32>(0).unwrap(), [0], [0]);
        adio::scope(|scope| forget(scope.iread(&view, 0, &mut first).unwrap()));
        assert_eq!(first, [5]);
        adio::scope(|scope| {
            forget(scope.iread(&view, 0, &mut second).unwrap());
            drop(universe);
        });
        assert_eq!(second, [5]);
    });
}

#[test]
#[should_panic(expected = "a transfer still has a borrowed buffer: it has not ended 200ms after a panic")]
fn a_panic_that_would_wait_for_ever_ends_the_job() {
    job(2).env("ADIO_WATCHDOG", "0.2").run_body(with_world(|world, rank| {
        let mut file = File::create(world, "file").unwrap();
        let (mut view, cells) = (file.view::<i32>(0).unwrap(), [1]);
        if rank == 0 {
            adio::scope(|scope| {
                let _writing = scope.iwrite_all(&mut view, 0, &cells).unwrap();
                unwind()
            })
        }
        world.barrier();
    }));
}

#[test]
fn waiting_for_any_passes_a_request_that_cannot_end_yet() {
    job(2).run_body(with_world(|world, rank| {
        let [mut held, mut free] = ["held", "free"].map(|name| File::create(world, name).unwrap());
        let (mut together, alone) = (held.view::<i32>(0).unwrap(), free.view::<i32>(0).unwrap());
        if rank == 1 {
            world.barrier();
        }
        let collective = together.iwrite_all(rank as u64, [7]).unwrap();
        if rank == 0 {
            let (independent, flush) =
                (alone.iwrite(0, vec![8; 1 << 20]).unwrap(), alone.file().flush_range(..).unwrap());
            assert_eq!(wait_any(&[&collective as &dyn Pending, &independent]).unwrap(), Some(1));
            assert_eq!(independent.test().unwrap(), Some(1 << 20));
            assert_eq!(wait_any(&[&collective as &dyn Pending, &flush]).unwrap(), Some(1));
            world.barrier();
        }
        let requests = [collective];
        assert_eq!([&requests[..], &[]].map(|requests| wait_any(requests).unwrap()), [Some(0), None]);
        [held, free].into_iter().for_each(|file| file.close().unwrap());
        assert_eq!(stored("held"), [7, 7]);
    }));
}
