//! The event count, which every wait rests on, under loom: a lost wake-up shows as a deadlock.

#[path = "../../src/sync/event_count.rs"]
#[expect(dead_code, reason = "the model needs only a part")]
mod event_count;
mod futex;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use event_count::EventCount;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

/// Each of the `notifiers` adds one and notifies; each of the `waiters` sleeps until all have.
fn model(waiters: usize, notifiers: usize) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(move || {
        let shared = Arc::new((EventCount::new(), AtomicUsize::new(0)));
        // Its words come into being at their first use.
        shared.0.notify();
        let wait = move |(events, done): &(EventCount, AtomicUsize)| {
            events.wait_for(|| (done.load(Acquire) == notifiers).then_some(()));
        };
        let notify = |(events, done): &(EventCount, AtomicUsize)| {
            done.fetch_add(1, Release);
            events.notify();
        };
        let spawn = |number| {
            let shared = shared.clone();
            thread::spawn(move || if number < waiters { wait(&shared) } else { notify(&shared) })
        };
        let threads: Vec<_> = (1..waiters + notifiers).map(spawn).collect();
        wait(&shared);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(shared.1.load(Acquire), notifiers);
    });
}

#[test]
fn one_notification_wakes_every_waiter() {
    model(2, 1);
}

#[test]
fn a_waiter_misses_none_of_several_notifications() {
    model(1, 2);
}
