//! Values in memory that processes share. Zeros are a valid state of each.

use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};

#[repr(transparent)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn get(&self) -> u64 {
        self.0.load(SeqCst)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, SeqCst);
    }

    /// Returns the value before.
    pub fn raise_to(&self, value: u64) -> u64 {
        self.0.fetch_max(value, SeqCst)
    }

    /// Returns the value before.
    pub fn increment(&self) -> u64 {
        self.0.fetch_add(1, SeqCst)
    }

    /// Sets `value` if the present one `suits`, and returns whether it did.
    pub fn replace_if(&self, suits: impl Fn(u64) -> bool, value: u64) -> bool {
        self.0.fetch_update(SeqCst, SeqCst, |present| suits(present).then_some(value)).is_ok()
    }

    /// Wraps around.
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, SeqCst);
    }

    /// Stops at 0.
    pub fn subtract(&self, amount: u64) {
        let _ = self.0.fetch_update(SeqCst, SeqCst, |value| Some(value.saturating_sub(amount)));
    }
}

#[repr(transparent)]
pub struct Flag(AtomicU32);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.load(SeqCst) != 0
    }

    /// Returns the value before.
    pub fn set(&self, value: bool) -> bool {
        self.0.swap(value.into(), SeqCst) != 0
    }
}

/// A writer that dies leaves all the old words or all the new.
#[repr(C)]
pub struct SharedWords<const N: usize> {
    versions: [[Counter; N]; 2],
    current: Counter,
}

impl<const N: usize> SharedWords<N> {
    pub fn get(&self) -> [u64; N] {
        self.versions[self.current.get() as usize % 2].each_ref().map(Counter::get)
    }

    pub fn set(&self, words: [u64; N]) {
        let next = self.current.get() + 1;
        self.versions[next as usize % 2].iter().zip(words).for_each(|(word, value)| word.set(value));
        self.current.set(next);
    }
}

/// Up to `N` bytes; the rest is cut off.
#[repr(C)]
pub struct SharedBytes<const N: usize> {
    len: AtomicU64,
    bytes: [AtomicU8; N],
}

impl<const N: usize> SharedBytes<N> {
    pub fn get(&self) -> Vec<u8> {
        self.bytes.iter().take(self.len.load(SeqCst) as usize).map(|byte| byte.load(SeqCst)).collect()
    }

    pub fn set(&self, text: &[u8]) {
        self.bytes.iter().zip(text).for_each(|(byte, &value)| byte.store(value, SeqCst));
        self.len.store(text.len() as u64, SeqCst);
    }
}
