//! A lock-free list that any thread adds to and any thread empties.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::atomic::AtomicPtr;

/// Unlike a channel, this never makes a reader wait for a writer that was preempted halfway. It is meant for a static:
/// dropping it leaks its items.
pub struct Inbox<T> {
    newest: AtomicPtr<Link<T>>,
    items: PhantomData<parking_lot::Mutex<T>>,
}

struct Link<T> {
    item: T,
    older: *mut Link<T>,
}

impl<T> Inbox<T> {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()), items: PhantomData }
    }

    pub fn post(&self, item: T) {
        let node = Box::into_raw(Box::new(Link { item, older: ptr::null_mut() }));
        let _always_succeeds = self.newest.fetch_update(Release, Relaxed, |older| {
            // SAFETY: no other thread knows the node yet.
            unsafe { (*node).older = older };
            Some(node)
        });
    }

    /// One atomic load.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.newest.load(Relaxed).is_null()
    }

    /// Hands every item to `receive`, the newest first.
    pub fn drain(&self, mut receive: impl FnMut(T)) {
        let mut next = self.newest.swap(ptr::null_mut(), Acquire);
        while !next.is_null() {
            // SAFETY: `post` made the node, and the swap gave its whole list to this thread.
            let node = unsafe { Box::from_raw(next) };
            next = node.older;
            receive(node.item);
        }
    }
}
