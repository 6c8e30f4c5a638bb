//! A small collective call on one node costs two meetings in shared memory, and no allocation.

use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;

use adio_core::Direction;
use adio_core::access::Access;
use adio_core::driver::{Capabilities, Facts};
use adio_core::hints::Hints;
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::route::Placement;
use adio_core::stats::Recorder;
use adio_core::sync::Step;
use adio_twophase::{
    Aggregators, CollectiveCall, Exchange, ExchangeAction, ExchangeEvent, Node, Plan, Preference, Rounds,
};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: by the caller's word.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: by the caller's word.
        unsafe { System.dealloc(address, layout) }
    }
}

#[test]
fn a_call_without_aggregation_allocates_nothing() {
    let (hints, facts, run) = (Hints::default(), Facts::default(), Layout::run(0, 8).unwrap());
    let aggregators = Aggregators::choose(&[vec![0]], 0, None, &hints, &facts);
    let rounds = Rounds::choose(&hints, &facts, Capabilities::implied_by(&facts));
    let plan = Plan { aggregators, rounds, ranks: 1, placement: Placement::Uncached };
    let (mut node, mut bytes, file) = (Node::create(1).unwrap(), [0; 8], Footprint::new(&run).unwrap());
    // SAFETY: the bytes outlive the call.
    let memory = unsafe { Buffer::new(bytes.as_mut_ptr(), run) };
    let access = Ok(Access { direction: Direction::Write, file, memory }.into());

    let before = ALLOCATIONS.get();
    let (plan, stats) = (plan.clone(), Recorder::default());
    let (preference, has_news, publishes) = (Preference::Independent, false, false);
    let call = CollectiveCall { plan, access, preference, has_news, publishes, least_size: 0, network: None, stats };
    let mut exchange = Exchange::start(call, &mut node);
    let outcome = (0..10).find_map(|_| {
        if let Some(ExchangeAction::Independent(access)) = exchange.next_action() {
            // SAFETY: only the length is taken.
            exchange.handle(ExchangeEvent::Transferred(unsafe { access.move_alone(|own| Ok(own.file.len())) }));
        }
        if let Step::Done(outcome) = exchange.advance(&mut node) { Some(outcome) } else { None }
    });
    assert_eq!((outcome.unwrap().moved.unwrap(), ALLOCATIONS.get()), (8, before));
}
