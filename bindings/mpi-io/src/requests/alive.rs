//! The file requests that the program holds, by their handles.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use adio_engine::ffi::MPI_Request;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

const BUCKET_BITS: u32 = 12;

/// A request's handle, which may pass between threads.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(usize);

impl Key {
    pub fn of(handle: MPI_Request) -> Self {
        Self(handle.0 as usize)
    }

    pub fn handle(self) -> MPI_Request {
        MPI_Request(self.0 as _)
    }

    /// Fibonacci hashing, which spreads serial numbers and aligned addresses alike.
    fn bucket(self) -> usize {
        ((self.0 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKET_BITS)) as usize
    }
}

/// A map that can rule out most foreign handles without a lock, so that waits for messages stay cheap while I/O runs.
pub struct Alive<T> {
    /// No worker takes this lock, and nobody calls MPI under it.
    map: Mutex<FxHashMap<Key, Arc<T>>>,
    len: AtomicUsize,
    /// How many keys fall into each bucket.
    buckets: [AtomicU32; 1 << BUCKET_BITS],
}

impl<T> Alive<T> {
    pub const fn new() -> Self {
        Self {
            map: Mutex::new(FxHashMap::with_hasher(FxBuildHasher)),
            len: AtomicUsize::new(0),
            buckets: [const { AtomicU32::new(0) }; _],
        }
    }

    /// One atomic load.
    #[inline]
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// True for every handle in the map, and for few others.
    #[inline]
    pub fn may_hold(&self, handle: MPI_Request) -> bool {
        self.buckets[Key::of(handle).bucket()].load(Relaxed) != 0
    }

    pub fn insert(&self, key: Key, value: Arc<T>) {
        let mut map = self.map.lock();
        map.insert(key, value);
        self.buckets[key.bucket()].fetch_add(1, Relaxed);
        self.len.store(map.len(), Relaxed);
    }

    pub fn remove(&self, key: Key) -> Option<Arc<T>> {
        let mut map = self.map.lock();
        let value = map.remove(&key)?;
        self.buckets[key.bucket()].fetch_sub(1, Relaxed);
        self.len.store(map.len(), Relaxed);
        Some(value)
    }

    /// Lets `inspect` look up many handles under one lock. It must not call MPI.
    pub fn with<R>(&self, inspect: impl FnOnce(&dyn Fn(MPI_Request) -> Option<Arc<T>>) -> R) -> R {
        let map = self.map.lock();
        inspect(&|handle| map.get(&Key::of(handle)).cloned())
    }
}
