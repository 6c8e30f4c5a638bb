//! A wake-up that cannot be lost, between threads or processes.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::futex::{self, AtomicU32};

/// An event count on a futex. A waiter [`listen`](Self::listen)s, checks its condition, then
/// [`wait`](Self::wait)s; any [`notify`](Self::notify) after the listen ends the wait.
#[derive(Debug, Default)]
#[repr(C)]
pub struct EventCount {
    count: AtomicU32,
    sleepers: AtomicU32,
}

impl EventCount {
    /// A count of no events.
    pub const fn new() -> Self {
        Self { count: AtomicU32::new(0), sleepers: AtomicU32::new(0) }
    }

    /// Wakes every waiter. Makes no system call while nobody sleeps.
    pub fn notify(&self) {
        self.count.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) != 0 {
            futex::wake_all(&self.count);
        }
    }

    #[doc(hidden)]
    pub fn ring(&self) {
        self.notify();
    }

    /// The token for [`wait`](Self::wait).
    pub fn listen(&self) -> u32 {
        self.count.load(SeqCst)
    }

    /// Sleeps unless there has been an event since `seen`. May return early.
    pub fn wait(&self, seen: u32, limit: Option<Duration>) {
        self.sleepers.fetch_add(1, SeqCst);
        futex::wait(&self.count, seen, limit);
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Sleeps until `check` has an answer. Whoever changes the answer must notify afterwards.
    pub fn wait_for<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            let seen = self.listen();
            if let Some(answer) = check() {
                return answer;
            }
            self.wait(seen, None);
        }
    }
}
