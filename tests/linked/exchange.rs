//! One driver of the exchange serves a blocking caller and a worker whose messages a hook moves, and outlives a panic.

use std::path::Path;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Create, Driver, OpenOptions};
use adio_core::hints::{Hints, Size};
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::route::Placement;
use adio_core::sync::{Waiter, WorkQueue};
use adio_core::{Direction, ErrorKind, Result};
use adio_drivers::Stack;
use adio_engine::exchange::{self, Comm, Group};
use adio_engine::progress;
use adio_tests::Job;
use adio_twophase::{Aggregators, Node, Plan, Preference, Rounds};
use mpi::traits::*;
use parking_lot::Mutex;

const RANKS: usize = 3;
const RUN: u64 = 64;
const RUNS: u64 = 8192;
const LEN: u64 = RUN * RUNS;
const WAITER: Waiter = Waiter { drive: Some(|| ()), ..Waiter::WORKER };

/// Rank 0 blocks. The others have a worker make the call, and poll as a progress hook would.
fn drive(rank: usize, call: impl FnOnce() -> Result<u64> + Send + 'static) -> Result<u64> {
    if rank == 0 {
        return call();
    }
    let ticket = WorkQueue::new(1).spawn(call);
    while !ticket.is_finished() {
        progress::poll();
        std::thread::yield_now();
    }
    ticket.wait()
}

#[test]
fn a_panic_fails_the_call_on_all_ranks_whoever_drives_them() {
    Job::new(RANKS).without_preload().run_body(|| {
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Serialized).unwrap();
        let world = universe.world();
        // SAFETY: the world outlives the calls.
        let (rank, comm) = (world.rank() as usize, unsafe { Comm::borrow(world.as_raw()) }.unwrap());
        let mut hints = Hints::default();
        hints.cb_buffer_size = Some(Size(512 << 10));
        let store = Stack.open(Path::new("data"), &OpenOptions::new(Create::IfMissing, &hints)).unwrap();
        let aggregators = Aggregators::choose(&[vec![0], vec![1], vec![2]], rank, None, &hints, store.facts());
        let rounds = Rounds::choose(&hints, store.facts(), store.capabilities());
        let plan = Plan { aggregators, rounds, ranks: RANKS, placement: Placement::Uncached };
        let shared = Arc::new((Mutex::new(Node::create(1).unwrap()), plan, store, Arc::new(hints)));

        let runs = Layout::run(rank as i64 * RUN as i64, RUN).unwrap().repeated(RUNS, RANKS as i64 * RUN as i64);
        let file = Footprint::new(&runs.unwrap()).unwrap();
        let transfer = |direction, bytes: &mut [u8]| {
            // SAFETY: the bytes outlive the call.
            let memory = unsafe { Buffer::new(bytes.as_mut_ptr(), Layout::run(0, bytes.len() as u64).unwrap()) };
            let (shared, access) = (shared.clone(), Access { direction, file: file.clone(), memory });
            let call = move || {
                let ((node, plan, store, hints), preference) = (&*shared, Preference::TwoPhase);
                let job =
                    exchange::Job { plan, preference, store, hints, least_size: 0, publishes: false, client: None };
                let mut group = Group { node: &mut node.lock(), network: Some(&comm), waiter: WAITER };
                group.transfer(job, Ok(access.into()), |_| unreachable!("the call demands two-phase I/O")).moved
            };
            // The harness ends a rank at any panic on the test's own thread.
            std::thread::scope(|scope| scope.spawn(|| drive(rank, call)).join().unwrap())
        };
        for (culprit, direction) in (0..RANKS).flat_map(|rank| [(rank, Direction::Read), (rank, Direction::Write)]) {
            // The exchange panics halfway, at the first piece that lies beyond the culprit's memory.
            let len = if rank == culprit { LEN * 3 / 5 } else { LEN };
            assert_eq!(transfer(direction, &mut vec![0xEE; len as usize]).unwrap_err().kind(), ErrorKind::Internal);

            let mark = |rank: usize| (1 + rank + 4 * culprit + 16 * direction as usize) as u8;
            let mut read = vec![0; LEN as usize];
            assert_eq!(transfer(Direction::Write, &mut vec![mark(rank); LEN as usize]).unwrap(), LEN);
            let stored = std::fs::read("data").unwrap();
            assert!(stored.into_iter().eq((0..RANKS * LEN as usize).map(|at| mark(at / RUN as usize % RANKS))));
            assert_eq!(transfer(Direction::Read, &mut read).unwrap(), LEN);
            assert!(read.iter().all(|&byte| byte == mark(rank)));
        }
    });
}
