//! The aggregation buffers of a node, in shared memory.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use adio_core::Result;
use adio_core::memory::Region;
use adio_core::sync::{Segment, SegmentKey, Shareable};

const PAGE: usize = 4096;

/// How many buffers an arena has, and of how many bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Capacity {
    pub(crate) slots: usize,
    pub(crate) bytes: usize,
}

impl Capacity {
    pub(crate) fn holds(self, need: Self) -> bool {
        need.slots == 0 || (self.slots >= need.slots && self.bytes >= need.bytes)
    }

    /// A slot is its state, then its coverage bits, then its page-aligned bytes.
    fn data_offset(self) -> usize {
        (size_of::<SlotState>() + self.coverage_words() * size_of::<u64>()).next_multiple_of(PAGE)
    }

    fn coverage_words(self) -> usize {
        self.bytes.div_ceil(u64::BITS as usize)
    }

    fn slot_len(self) -> usize {
        self.data_offset() + self.bytes.next_multiple_of(PAGE)
    }
}

/// Between collective calls every slot's state and coverage are zero.
pub(crate) struct Arena {
    segment: Segment,
    pub(crate) capacity: Capacity,
    /// By slot, whether this process has brought in its pages.
    populated: Vec<AtomicBool>,
}

impl Arena {
    pub(crate) fn create(capacity: Capacity, processes: usize) -> Result<Self> {
        Ok(Self::new(Segment::create(capacity.slots * capacity.slot_len(), processes)?, capacity))
    }

    pub(crate) fn attach(capacity: Capacity, key: SegmentKey) -> Result<Self> {
        Ok(Self::new(Segment::attach(key, capacity.slots * capacity.slot_len())?, capacity))
    }

    fn new(segment: Segment, capacity: Capacity) -> Self {
        Self { segment, capacity, populated: (0..capacity.slots).map(|_| false.into()).collect() }
    }

    /// Before a copy of `len` bytes into a slot. One that fills much of it would take hundreds of faults the first time.
    pub(crate) fn prepare(&self, index: usize, len: u64) {
        if len as usize >= self.capacity.bytes / 4 && !self.populated[index].swap(true, SeqCst) {
            let data = index * self.capacity.slot_len() + self.capacity.data_offset();
            self.segment.populate(data..data + self.capacity.bytes);
        }
    }

    pub(crate) fn key(&self) -> SegmentKey {
        self.segment.key()
    }

    pub(crate) fn slot(&self, index: usize) -> ChunkBuffer<'_> {
        let start = index * self.capacity.slot_len();
        let data = start + self.capacity.data_offset();
        ChunkBuffer {
            state: self.segment.get(start),
            coverage: self.segment.slice(start + size_of::<SlotState>(), self.capacity.coverage_words()),
            bytes: self.segment.region().part(data..data + self.capacity.bytes),
        }
    }
}

/// The buffer of one chunk.
#[derive(Clone, Copy)]
pub(crate) struct ChunkBuffer<'a> {
    pub(crate) state: &'a SlotState,
    pub(crate) coverage: &'a [AtomicU64],
    pub(crate) bytes: Region<'a>,
}

/// Each field is kept so that zero means "nothing yet".
#[repr(C, align(64))]
pub(crate) struct SlotState {
    round_plus_one: AtomicU64,
    inverted_start: AtomicU64,
    end: AtomicU64,
    valid_end_plus_one: AtomicU64,
}

// SAFETY: `repr(C)` and nothing but atomic integers.
unsafe impl Shareable for SlotState {}

impl SlotState {
    /// Notes that a piece of `round` lies in `bounds` of the file.
    pub(crate) fn claim(&self, round: u64, bounds: Range<u64>) {
        self.inverted_start.fetch_max(!bounds.start, SeqCst);
        self.end.fetch_max(bounds.end, SeqCst);
        self.round_plus_one.store(round + 1, SeqCst);
    }

    /// The round that has claimed the slot.
    pub(crate) fn round(&self) -> Option<u64> {
        self.round_plus_one.load(SeqCst).checked_sub(1)
    }

    /// The bounds of all claims.
    pub(crate) fn bounds(&self) -> Range<u64> {
        !self.inverted_start.load(SeqCst)..self.end.load(SeqCst)
    }

    /// Says that the slot holds what was claimed of the file, up to the offset `valid_end`.
    pub(crate) fn fill(&self, valid_end: u64) {
        self.valid_end_plus_one.store(valid_end + 1, SeqCst);
    }

    pub(crate) fn valid_end(&self) -> Option<u64> {
        self.valid_end_plus_one.load(SeqCst).checked_sub(1)
    }

    pub(crate) fn unclaim(&self) {
        [&self.inverted_start, &self.end, &self.round_plus_one].iter().for_each(|field| field.store(0, SeqCst));
    }

    /// The inverse of [`fill`](Self::fill).
    pub(crate) fn empty(&self) {
        self.valid_end_plus_one.store(0, SeqCst);
    }
}
