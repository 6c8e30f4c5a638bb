//! The inbox on real threads. `inbox.rs` is also compiled under loom, where this could not run.

use super::inbox::Inbox;

#[test]
fn racing_threads_receive_every_item_once() {
    const EACH: usize = 20_000;
    let inbox = Inbox::new();
    let post_and_drain = |first: usize| {
        let mut received = Vec::new();
        for item in first..first + EACH {
            inbox.post(item);
            if item % 7 == 0 {
                inbox.drain(|item| received.push(item));
            }
        }
        received
    };
    let mut received = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|thread| scope.spawn(move || post_and_drain(thread * EACH)));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    inbox.drain(|item| received.push(item));
    received.sort_unstable();
    assert!(inbox.is_empty() && received.into_iter().eq(0..4 * EACH));
}
