//! The lock-free code under loom: a lost wake-up shows as a deadlock, and a weak ordering as a stale value.

mod atomic;
#[path = "../../adio/core/src/sync/event_count.rs"]
#[expect(dead_code, reason = "the model needs only a part")]
mod event_count;
mod futex;
#[path = "../../adio/twophase/src/node/gather.rs"]
mod gather;
#[path = "../../bindings/mpi-io/src/requests/inbox.rs"]
mod inbox;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use event_count::EventCount;
use gather::{Contributions, Gathers};
use inbox::Inbox;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

fn explore(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(model);
}

/// Each of the `notifiers` adds one and notifies; each of the `waiters` sleeps until all have.
fn model(waiters: usize, notifiers: usize) {
    explore(3, move || {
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

/// The third gather reuses the memory of the first.
#[test]
fn every_rank_gathers_the_bytes_of_this_round() {
    explore(1, || {
        let shared = Arc::new((EventCount::new(), <[Contributions; 2]>::default()));
        shared.0.notify();
        let take_part = |rank: usize, (events, all): &(EventCount, [Contributions; 2])| {
            let mut gathers = Gathers::default();
            for round in 1..=3 {
                if gathers.start(all, rank, &[round, rank as u8]) {
                    events.notify();
                }
                events.wait_for(|| gathers.test(all, |from, bytes| assert_eq!(bytes, [round, from as u8])));
            }
        };
        let theirs = shared.clone();
        let other = thread::spawn(move || take_part(1, &theirs));
        take_part(0, &shared);
        other.join().unwrap();
    });
}

#[test]
fn an_inbox_hands_over_each_item_once_with_what_came_before_it() {
    explore(3, || {
        let shared = Arc::new((Inbox::new(), [0, 0].map(AtomicUsize::new)));
        assert!(shared.0.is_empty());
        let posters = [0, 1].map(|item| {
            let shared = shared.clone();
            thread::spawn(move || {
                shared.1[item].store(1, Relaxed);
                shared.0.post(item);
            })
        });
        let mut received = [0, 0];
        let mut drain = || shared.0.drain(|item: usize| received[item] += 1 + shared.1[item].load(Relaxed));
        drain();
        posters.into_iter().for_each(|poster| poster.join().unwrap());
        drain();
        assert!(received == [2, 2] && shared.0.is_empty());
    });
}
