//! The six progress rules. A gate holds the driver's calls until the test releases them, so a broken rule is a
//! wrong answer or a hang, never a matter of timing.

use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::Driver;
use adio_core::sync::{COMPLETIONS, Waiter};
use adio_core::{Direction, ErrorKind};
use adio_drivers::Stack;
use adio_drivers::testing::{self, Gate, Intercepted};
use adio_engine::representation::{Conversion, Conversions, Representation};
use adio_engine::{Call, Displacement, File, Mode, Position, Request, ffi, progress};
use adio_tests::Job;
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;

/// Too large to be written before the call returns.
const BLOCK: usize = 128 << 10;
const TWO_PHASE: &[(&str, &str)] = &[("romio_cb_write", "enable"), ("cb_nodes", "1"), ("cb_buffer_size", "64K")];

fn on_ranks(ranks: usize, body: impl Fn(&SimpleCommunicator)) {
    Job::new(ranks).without_preload().run_body(|| {
        let universe = mpi::initialize().unwrap();
        body(&universe.world());
    });
}

fn open(world: &SimpleCommunicator, name: &str, hints: &[(&str, &str)], driver: Arc<dyn Driver>) -> Arc<File> {
    let hints: Vec<_> = hints.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    // SAFETY: the communicator is valid.
    unsafe { File::open(world.as_raw(), Path::new(name), Mode::CREATE | Mode::RDWR, &hints, driver) }.unwrap()
}

fn gated(world: &SimpleCommunicator, name: &str, hints: &[(&str, &str)]) -> (Arc<File>, Arc<Gate>) {
    let gate = Gate::holding(&[testing::Call::Write, testing::Call::Read]);
    (open(world, name, hints, Arc::new(Intercepted::new(Arc::new(Stack), gate.clone()))), gate)
}

/// A write of the file's n-th block, which then holds `n + 1` in every byte.
fn block(n: usize, collective: bool) -> Call {
    let base = vec![n as u8 + 1; BLOCK].leak().as_mut_ptr();
    let position = Position::At((n * BLOCK) as i64);
    Call { direction: Direction::Write, position, collective, base, count: BLOCK as i64, datatype: ffi::BYTE }
}

fn start(file: &File, call: Call) -> Request {
    // SAFETY: the tests' buffers are never freed.
    unsafe { file.start(call) }.unwrap()
}

fn assert_blocks(name: &str, count: usize) {
    assert!(std::fs::read(name).unwrap().into_iter().eq((0..count * BLOCK).map(|at| (at / BLOCK) as u8 + 1)));
}

#[test]
fn a_poll_never_blocks() {
    on_ranks(2, |world| {
        let (file, gate) = gated(world, "data", TWO_PHASE);
        let rank = world.rank() as usize;
        let requests = [start(&file, block(rank, false)), start(&file, block(2 + rank, true))];
        gate.wait_until_held(if rank == 0 { 2 } else { 1 });
        (0..10_000).for_each(|_| assert!(requests.iter().all(|request| request.test().is_none())));
        world.barrier();
        gate.open();
        file.close().unwrap();
        assert_blocks("data", 4);
    });
}

#[test]
fn a_poll_always_makes_progress() {
    on_ranks(1, |world| {
        let (file, gate) = gated(world, "data", &[]);
        std::fs::write("data", [0, 0, 0, 1, 0, 0, 0, 2]).unwrap();
        // SAFETY: the types are predefined.
        unsafe { file.set_view(Displacement::Bytes(0), ffi::INT, ffi::INT, "external32", &[]) }.unwrap();
        let values = vec![0_i32; 2].leak().as_mut_ptr();
        let read = |n: usize| {
            let (base, position) = (values.wrapping_add(n).cast(), Position::At(n as i64));
            start(
                &file,
                Call { direction: Direction::Read, position, collective: false, base, count: 1, datatype: ffi::INT },
            )
        };
        // Once the first is under way, the second cannot join it.
        let uncollected = read(0);
        gate.wait_until_held(1);
        let polled = read(1);
        gate.release_at(0);
        uncollected.ticket().wait().unwrap();
        gate.release_at(4);
        polled.ticket().wait().unwrap();
        // One poll does what is left, the conversion, though an older completion is still waiting.
        assert_eq!(polled.test().unwrap().unwrap(), 4);
        // SAFETY: the request that wrote this value has ended.
        assert_eq!(unsafe { *values.add(1) }, 2);
        file.close().unwrap();
    });
}

#[test]
fn a_wait_drives_progress_and_loses_no_wake_up() {
    on_ranks(2, |world| {
        let (file, gate) = gated(world, "data", TWO_PHASE);
        let rank = world.rank() as usize;
        // Without the naps that drive MPI, only a wake-up ends this wait.
        let sleeper = Waiter { awake: Duration::ZERO, drive: None };
        std::thread::scope(|scope| {
            scope.spawn(|| (0..200).for_each(|_| gate.release_one()));
            let call = block(rank, false);
            for request in (0..200).map(|_| start(&file, call)) {
                sleeper.until(&COMPLETIONS, || request.test().into()).unwrap();
            }
        });
        gate.open();

        // Rank 1 joins the collective only after rank 0's MPI has answered its synchronous send.
        for is_blocking in [false, true] {
            let write = || match is_blocking {
                // SAFETY: the buffer is never freed.
                true => unsafe { file.transfer(block(rank, true)) }.unwrap(),
                false => start(&file, block(rank, true)).wait().unwrap(),
            };
            let signal = format!("posted-{is_blocking}");
            if rank == 0 {
                let receive = world.process_at_rank(1).immediate_receive::<u8>();
                std::fs::write(&signal, "").unwrap();
                write();
                assert_eq!(receive.get().0, 7);
            } else {
                while !Path::new(&signal).exists() {
                    std::thread::yield_now();
                }
                world.process_at_rank(0).synchronous_send(&7_u8);
                write();
            }
        }
        file.close().unwrap();
    });
}

#[test]
fn requests_are_independent() {
    on_ranks(2, |world| {
        let [(slow, slow_gate), (quick, quick_gate)] = ["slow", "quick"].map(|name| gated(world, name, TWO_PHASE));
        let rank = world.rank() as usize;
        let mut requests: Vec<_> = (0..40).map(|n| start(&slow, block(2 * n + rank, n % 2 == 0))).collect();
        quick_gate.open();
        for collective in [false, true] {
            requests.push(start(&quick, block(rank, collective)));
            let finished = progress::wait_for(|| requests.iter().position(|request| request.test().is_some()));
            assert_eq!(finished, 40);
            requests.pop();
        }
        quick.close().unwrap();
        slow_gate.open();
        slow.close().unwrap();
        assert_blocks("slow", 80);
    });
}

#[test]
fn queued_work_starts_when_its_resource_is_ready() {
    on_ranks(2, |world| {
        let rank = world.rank() as usize;
        for (name, collective) in [("data", false), ("together", true)] {
            let (file, gate) = gated(world, name, TWO_PHASE);
            let requests: Vec<_> = (0..40).map(|n| start(&file, block(2 * n + rank, collective))).collect();
            gate.wait_until_held(usize::from(rank == 0));
            gate.open();
            // This thread makes no poll and no MPI call: it only sleeps.
            requests.iter().for_each(|request| assert_eq!(request.ticket().wait().unwrap(), BLOCK as u64));
            world.barrier();
            assert_blocks(name, 80);
            file.close().unwrap();
        }

        // More than POSIX AIO takes at once. A gate would hide the store's queue.
        let file = open(world, "aio:queued", &[], Arc::new(Stack));
        let requests: Vec<_> = (0..100).map(|n| start(&file, block(2 * n + rank, false))).collect();
        requests.iter().for_each(|request| assert_eq!(request.ticket().wait().unwrap(), BLOCK as u64));
        world.barrier();
        assert_blocks("queued", 200);
        file.close().unwrap();
    });
}

#[test]
fn complete_means_complete() {
    on_ranks(2, |world| {
        let (file, gate) = gated(world, "data", TWO_PHASE);
        let rank = world.rank() as usize;
        let request = start(&file, block(rank, true));
        if rank == 0 {
            // All but the last round's write get through. If a buffer were reused early, the file would show it.
            let last = 2 * BLOCK as u64 - (16 << 10);
            (0..last).step_by(16 << 10).for_each(|byte| gate.release_at(byte));
            gate.wait_until_held(1);
        }
        world.barrier();
        assert!(request.test().is_none(), "the last round is not in the file yet");
        world.barrier();
        gate.open();
        request.wait().unwrap();
        assert_blocks("data", 2);
        world.barrier();

        // The engine owns what the program has let go of, and close waits for it.
        gate.hold(&[testing::Call::Write]);
        let ticket = start(&file, block(2 + rank, false)).ticket().clone();
        gate.wait_until_held(1);
        std::thread::scope(|scope| {
            scope.spawn(|| gate.open_after_a_while());
            file.close().unwrap();
            assert!(ticket.is_finished());
        });
        assert_blocks("data", 4);
        assert_eq!(Arc::strong_count(&file), 1, "a closed file belongs to its holders alone");
    });
}

#[test]
fn an_error_that_nobody_was_told_outlasts_later_requests() {
    on_ranks(1, |world| {
        let (file, gate) = gated(world, "data", &[]);
        gate.open();
        std::fs::write("data", [0; 4]).unwrap();
        unsafe extern "C" fn refuse(
            _: *mut c_void,
            _: ffi::MPI_Datatype,
            _: c_int,
            _: *mut c_void,
            _: ffi::MPI_Offset,
            _: *mut c_void,
        ) -> c_int {
            1
        }
        unsafe extern "C" fn one_byte(_: ffi::MPI_Datatype, extent: *mut ffi::MPI_Aint, _: *mut c_void) -> c_int {
            // SAFETY: the engine passes a valid pointer.
            unsafe { *extent = 1 };
            0
        }
        let conversions = Conversions {
            read: Some(Conversion::Int(refuse)),
            write: None,
            extent: Some(one_byte),
            state: std::ptr::null_mut(),
        };
        // SAFETY: the functions need no state, and the types are predefined.
        unsafe {
            Representation::register("unreadable", conversions).unwrap();
            file.set_view(Displacement::Bytes(0), ffi::BYTE, ffi::BYTE, "unreadable", &[]).unwrap();
        }
        let read = start(&file, Call { direction: Direction::Read, count: 4, ..block(0, false) });
        progress::wait_for(|| read.peek()).unwrap_err();
        (0..100).for_each(|_| _ = start(&file, Call { count: 4, ..block(0, false) }).wait().unwrap());
        assert_eq!(file.sync().unwrap_err().kind(), ErrorKind::Conversion);
        file.close().unwrap();
    });
}
