//! Atomics that loom can see.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{self, SeqCst};

use loom::sync::atomic::{self, fence};

pub struct AtomicU64(atomic::AtomicU64);

impl AtomicU64 {
    pub fn new(first: u64) -> Self {
        Self(atomic::AtomicU64::new(first))
    }

    pub fn load(&self, order: Ordering) -> u64 {
        self.0.load(order)
    }

    /// loom takes `SeqCst` for less than it is, except in a fence.
    pub fn store(&self, value: u64, order: Ordering) {
        self.0.store(value, order);
        if order == SeqCst {
            fence(SeqCst);
        }
    }
}

/// Made at its first use, since loom's types cannot be made in a constant.
pub struct AtomicPtr<T>(OnceLock<atomic::AtomicPtr<T>>);

impl<T> AtomicPtr<T> {
    pub const fn new(first: *mut T) -> Self {
        assert!(first.is_null());
        Self(OnceLock::new())
    }
}

impl<T> std::ops::Deref for AtomicPtr<T> {
    type Target = atomic::AtomicPtr<T>;

    fn deref(&self) -> &Self::Target {
        self.0.get_or_init(Default::default)
    }
}
