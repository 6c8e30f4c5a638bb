//! A futex that loom can see.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{self, SeqCst};
use std::time::Duration;

use loom::sync::atomic::{self, fence};
use loom::sync::{Condvar, Mutex};

/// Made at its first use, since loom's types cannot be made in a constant.
#[derive(Debug, Default)]
pub struct AtomicU32 {
    first: u32,
    parts: OnceLock<(atomic::AtomicU32, Mutex<()>, Condvar)>,
}

impl AtomicU32 {
    pub const fn new(first: u32) -> Self {
        Self { first, parts: OnceLock::new() }
    }

    fn parts(&self) -> &(atomic::AtomicU32, Mutex<()>, Condvar) {
        self.parts.get_or_init(|| (atomic::AtomicU32::new(self.first), Mutex::new(()), Condvar::new()))
    }

    pub fn load(&self, order: Ordering) -> u32 {
        self.parts().0.load(order)
    }

    /// loom takes `SeqCst` for less than it is, except in a fence.
    pub fn fetch_add(&self, amount: u32, order: Ordering) -> u32 {
        let before = self.parts().0.fetch_add(amount, order);
        if order == SeqCst {
            fence(SeqCst);
        }
        before
    }

    pub fn fetch_sub(&self, amount: u32, order: Ordering) -> u32 {
        self.fetch_add(amount.wrapping_neg(), order)
    }
}

pub fn wait(word: &AtomicU32, expected: u32, _limit: Option<Duration>) {
    let (value, queue, woken) = word.parts();
    let queue = queue.lock().unwrap();
    if value.load(SeqCst) == expected {
        drop(woken.wait(queue));
    }
}

pub fn wake_all(word: &AtomicU32) {
    let (_, queue, woken) = word.parts();
    let _queue = queue.lock().unwrap();
    woken.notify_all();
}
