//! One driver of the exchange serves a blocking caller, a worker and a progress hook, and outlives a panic.

use std::path::Path;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::{Create, Driver, OpenOptions};
use adio_core::hints::{Hints, Size, Toggle};
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::route::Placement;
use adio_core::sync::{Step, Ticket, Waiter, WorkQueue};
use adio_core::{Direction, ErrorKind, Result};
use adio_drivers::Stack;
use adio_engine::exchange::{self, Comm, ExchangeDriver, Group, StoreIo};
use adio_engine::progress;
use adio_tests::Job;
use adio_twophase::{Aggregators, Node, Plan, Rounds};
use mpi::traits::*;
use parking_lot::Mutex;

const RANKS: usize = 3;
const RUN: u64 = 64;
const RUNS: u64 = 8192;
const LEN: u64 = RUN * RUNS;
const WAITER: Waiter = Waiter { drive: Some(|| ()), ..Waiter::WORKER };

/// Rank 0 blocks, rank 1 has a worker step, and rank 2 a task of the progress hook.
fn drive(rank: usize, comm: Comm, node: &Arc<Mutex<Node>>, job: exchange::Job<'_>, access: Access) -> Result<u64> {
    let alone = |_: &Access| unreachable!("the hints demand two-phase I/O");
    if rank == 0 {
        return Group { node: &mut node.lock(), network: Some(&comm), waiter: WAITER }
            .transfer(job, Ok(access), alone)
            .moved;
    }
    let (node, events) = (node.clone(), node.lock().events());
    let store_io = if rank == 1 { StoreIo::InlineIfNear } else { StoreIo::OnWorkers };
    let mut driver = ExchangeDriver::start(&mut node.lock(), Some(comm), job, store_io, Ok(access), alone);
    let mut step = move || driver.step(&mut node.lock());
    if rank == 1 {
        return WorkQueue::new(1).spawn(move || WAITER.until(&events, step).moved).wait();
    }
    let (ticket, completer) = Ticket::new();
    let mut completer = Some(completer);
    progress::repeat(move || {
        if let Step::Done(outcome) = step() {
            completer.take().unwrap().complete(outcome.moved);
        }
        completer.is_none()
    });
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
        (hints.romio_cb_read, hints.romio_cb_write) = (Toggle::Enable, Toggle::Enable);
        hints.cb_buffer_size = Some(Size(512 << 10));
        let store = Stack.open(Path::new("data"), &OpenOptions::new(Create::IfMissing, &hints)).unwrap();
        let aggregators = Aggregators::choose(&[vec![0], vec![1], vec![2]], rank, None, &hints, store.facts());
        let rounds = Rounds::choose(&hints, store.facts(), store.capabilities());
        let plan = Plan { aggregators, rounds, ranks: RANKS, placement: Placement::Uncached };
        let job = exchange::Job { plan: &plan, wants_aggregation: true, store: &store, least_size: 0 };
        let node = Arc::new(Mutex::new(Node::create(1).unwrap()));

        let runs = Layout::run(rank as i64 * RUN as i64, RUN).unwrap().repeated(RUNS, RANKS as i64 * RUN as i64);
        let file = Footprint::new(&runs.unwrap()).unwrap();
        let transfer = |direction, bytes: &mut [u8]| {
            // SAFETY: the bytes outlive the call.
            let memory = unsafe { Buffer::new(bytes.as_mut_ptr(), Layout::run(0, bytes.len() as u64).unwrap()) };
            let call = || drive(rank, comm, &node, job, Access { direction, file: file.clone(), memory });
            // The harness ends a rank at any panic on the test's own thread.
            std::thread::scope(|scope| scope.spawn(call).join().unwrap())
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
