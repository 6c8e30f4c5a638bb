//! What the ranks of a node share in memory about one file's cache.

use std::ops::Deref;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};

use adio_core::sync::{EventCount, Segment, Shareable};
use adio_core::{Error, ErrorKind, Result};

use super::journal::{JournalState, MAX_LOGS, Record};

/// The most writes that wait for their flush.
pub const RING: usize = 1 << 16;

/// Records are numbered in the order of their writes. Always `freed <= tail <= head`.
#[repr(C)]
pub struct SharedState {
    /// The next record's number.
    pub head: Counter,
    /// The records below are in the global file, and must no longer be read from the cache.
    pub tail: Counter,
    /// The records below have given their space back.
    pub freed: Counter,
    /// Somebody waits for the records below.
    pub wanted: Counter,
    /// Is notified when `tail` or `freed` moves, a flush fails or the cache ends.
    pub progress: EventCount,

    /// Guards the journal, `head`, `state` and the failure.
    pub lock: Lock,
    pub state: SharedWords<{ JournalState::WORDS }>,
    /// Changes to the global file that go past the cache: those under way, and all that ever began.
    pub passing: Counter,
    pub passes: Counter,

    /// Flushes that have failed, and how many of those the program has heard of.
    pub failures: Counter,
    pub reported: Counter,
    pub last_failure: SharedBytes<1024>,
    /// After a failure, nothing is flushed until somebody asks again.
    pub stalled: Flag,

    /// Ranks that have yet to join. While one is missing, no write may be cached: it would not see it.
    pub absent: Counter,
    /// The node's storage has failed: the cache takes no more writes.
    pub broken: Flag,
    /// The flusher is gone.
    pub ended: Flag,
    /// The error of a deferred close, until somebody takes it.
    pub close_failure: SharedBytes<1024>,

    /// Settings, which the first rank stores before it invites the others.
    pub limit: Counter,
    pub space: SharedWords<2>,
    pub slot: Counter,
    /// Flushing starts without being asked for.
    pub is_eager: Flag,
    pub root: SharedBytes<4096>,
    pub name: SharedBytes<64>,

    pub logs: [LogEnd; MAX_LOGS],
    /// Deals the writers that find every data file busy.
    pub turn: Counter,
    pub ring: [SharedWords<{ Record::WORDS }>; RING],
}

// SAFETY: the shared state and all of its parts are `repr(C)` or transparent, and made of atomics alone.
unsafe impl Shareable for SharedState {}

impl SharedState {
    /// The record with that number. It is garbage unless `tail` is still at most `sequence` afterwards.
    pub fn record(&self, sequence: u64) -> Record {
        Record::from_words(self.ring[sequence as usize % RING].get())
    }

    /// Shows `record`, the next, to all ranks. The caller holds the lock.
    pub fn publish(&self, record: Record) {
        self.ring[record.sequence as usize % RING].set(record.to_words());
        self.head.set(record.sequence + 1);
    }

    pub fn is_dirty(&self) -> bool {
        self.tail.get() < self.head.get()
    }
}

/// A shared state and the memory that it lies in.
pub struct SharedSegment(Segment);

impl SharedSegment {
    pub fn create(processes: usize) -> Result<Self> {
        Segment::create(size_of::<SharedState>(), processes).map(Self)
    }

    pub fn invitation(&self) -> Vec<u8> {
        self.0.key().map(u64::to_le_bytes).concat()
    }

    pub fn attach(invitation: &[u8]) -> Result<Self> {
        let ([id, token], []) = invitation.as_chunks() else {
            return Err(Error::new(ErrorKind::Internal, "the invitation to the cache is garbled"));
        };
        Segment::attach([*id, *token].map(u64::from_le_bytes), size_of::<SharedState>()).map(Self)
    }
}

impl Deref for SharedSegment {
    type Target = SharedState;

    fn deref(&self) -> &SharedState {
        self.0.get(0)
    }
}

/// Where a data file is appended to. One writer holds it from its data to its record, so places rise with numbers.
#[repr(C)]
pub struct LogEnd {
    pub lock: Lock,
    pub place: Counter,
}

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

    pub fn decrement(&self) {
        self.0.fetch_sub(1, SeqCst);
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

#[repr(transparent)]
pub struct SharedWords<const N: usize>([Counter; N]);

impl<const N: usize> SharedWords<N> {
    pub fn get(&self) -> [u64; N] {
        self.0.each_ref().map(Counter::get)
    }

    pub fn set(&self, words: [u64; N]) {
        self.0.iter().zip(words).for_each(|(word, value)| word.set(value));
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
        self.start(self.len.load(SeqCst))
    }

    /// The text for the first who asks, and nothing for the others.
    pub fn take(&self) -> Vec<u8> {
        self.start(self.len.swap(0, SeqCst))
    }

    pub fn is_empty(&self) -> bool {
        self.len.load(SeqCst) == 0
    }

    pub fn set(&self, text: &[u8]) {
        self.bytes.iter().zip(text).for_each(|(byte, &value)| byte.store(value, SeqCst));
        self.len.store(text.len() as u64, SeqCst);
    }

    fn start(&self, len: u64) -> Vec<u8> {
        self.bytes.iter().take(len as usize).map(|byte| byte.load(SeqCst)).collect()
    }
}

/// A mutex between processes.
#[repr(C)]
pub struct Lock {
    held: Flag,
    released: EventCount,
}

pub struct Held<'a>(&'a Lock);

impl Lock {
    pub fn try_hold(&self) -> Option<Held<'_>> {
        (!self.held.set(true)).then(|| Held(self))
    }

    pub fn hold(&self) -> Held<'_> {
        self.released.wait_for(|| self.try_hold())
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.held.set(false);
        self.0.released.notify();
    }
}
