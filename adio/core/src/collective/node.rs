//! The ranks of one node, and the shared memory in which they meet without MPI.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use super::arena::{Arena, Capacity};
use crate::Result;
use crate::sync::{EventCount, Segment, SegmentKey, Shareable, Waiter};

const CONTRIBUTION_WORDS: usize = 126;
const WORD: usize = size_of::<u64>();
const COUNTERS: usize = 4;

#[repr(C, align(64))]
struct NodeHeader {
    events: EventCount,
    counters: [AtomicU64; COUNTERS],
}

/// What one rank shows the others in a [`Node::gather`].
#[repr(C, align(64))]
struct Contribution {
    gather: AtomicU64,
    len: AtomicU64,
    words: [AtomicU64; CONTRIBUTION_WORDS],
}

impl Contribution {
    fn write(&self, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(CONTRIBUTION_WORDS * WORD)];
        let (whole, rest) = bytes.as_chunks();
        let last = (!rest.is_empty()).then(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        let words = whole.iter().copied().chain(last).map(u64::from_ne_bytes);
        self.words.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
        self.len.store(bytes.len() as u64, Relaxed);
    }

    fn read<'a>(&self, into: &'a mut [[u8; WORD]; CONTRIBUTION_WORDS]) -> &'a [u8] {
        let len = self.len.load(Relaxed) as usize;
        let cells = &self.words[..len.div_ceil(WORD)];
        into.iter_mut().zip(cells).for_each(|(word, cell)| *word = cell.load(Relaxed).to_ne_bytes());
        &into.as_flattened()[..len]
    }
}

/// How far one rank has come in the current exchange. Only that rank writes them, and they only rise.
#[repr(C, align(64))]
pub(super) struct Cursors {
    /// The turn of the first piece for this node that it has not yet written or asked for.
    pub(super) offered: AtomicU64,
    /// The turn of the first piece that it has not yet read.
    pub(super) taken: AtomicU64,
    /// As an aggregator: the slots of all earlier rounds are free again.
    pub(super) floor: AtomicU64,
}

#[repr(C)]
struct RankState {
    cursors: Cursors,
    /// Two suffice: nobody enters the gather after next while another rank still reads this one's contributions.
    contributions: [Contribution; 2],
}

// SAFETY: `repr(C)` and nothing but atomic integers.
unsafe impl Shareable for NodeHeader {}
// SAFETY: as for `NodeHeader`.
unsafe impl Shareable for RankState {}

/// The memory that a node's ranks share for one file.
#[derive(Clone)]
pub(super) struct NodeMemory {
    segment: Arc<Segment>,
    size: usize,
}

impl NodeMemory {
    fn len(size: usize) -> usize {
        size_of::<NodeHeader>() + size * size_of::<RankState>()
    }

    fn rank_states(&self) -> &[RankState] {
        self.segment.slice(size_of::<NodeHeader>(), self.size)
    }

    /// Is notified after every change that another rank may be waiting for.
    pub(super) fn events(&self) -> &EventCount {
        &self.segment.get::<NodeHeader>(0).events
    }

    pub(super) fn cursors(&self, node_rank: usize) -> &Cursors {
        &self.rank_states()[node_rank].cursors
    }

    /// The least value of one cursor over the node's ranks.
    pub(super) fn least(&self, cursor: impl Fn(&Cursors) -> &AtomicU64) -> u64 {
        self.rank_states().iter().map(|state| cursor(&state.cursors).load(SeqCst)).min().unwrap_or(u64::MAX)
    }

    pub(super) fn advance(&self, cursor: &AtomicU64, to: u64) {
        if cursor.load(SeqCst) != to {
            cursor.store(to, SeqCst);
            self.events().notify();
        }
    }
}

/// Counters in a node's shared memory, for any thread to use.
pub struct NodeCounters(Arc<Segment>);

impl std::ops::Deref for NodeCounters {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        &self.0.get::<NodeHeader>(0).counters
    }
}

/// This process's membership of a node. Its `&mut` methods are collective over the node.
pub struct Node {
    pub(super) memory: NodeMemory,
    pub(super) arena: Option<Arc<Arena>>,
    rank: usize,
    gathers: u64,
}

impl Node {
    /// Founds a node of `size` ranks, as its rank 0.
    pub fn create(size: usize) -> Result<Self> {
        Ok(Self::new(Segment::create(NodeMemory::len(size), size)?, 0, size))
    }

    /// Joins the node whose founder has this [`key`](Self::key).
    pub fn join(key: SegmentKey, rank: usize, size: usize) -> Result<Self> {
        Ok(Self::new(Segment::attach(key, NodeMemory::len(size))?, rank, size))
    }

    fn new(segment: Segment, rank: usize, size: usize) -> Self {
        Self { memory: NodeMemory { segment: Arc::new(segment), size }, arena: None, rank, gathers: 0 }
    }

    /// What the other ranks need to join.
    pub fn key(&self) -> SegmentKey {
        self.memory.segment.key()
    }

    /// This process's rank within the node.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.memory.size
    }

    /// A few counters that the ranks share.
    pub fn counters(&self) -> NodeCounters {
        NodeCounters(self.memory.segment.clone())
    }

    /// Shows `mine`, cut to about a kilobyte, to every rank, and passes each rank's bytes to `read`, in rank order.
    pub fn gather(&mut self, mine: &[u8], waiter: Waiter, mut read: impl FnMut(usize, &[u8])) {
        self.gathers += 1;
        let contributions =
            || self.memory.rank_states().iter().map(|state| &state.contributions[self.gathers as usize % 2]);
        let own = contributions().nth(self.rank).expect("the rank is within the node");
        own.write(mine);
        own.gather.store(self.gathers, SeqCst);
        let all_here = || contributions().all(|contribution| contribution.gather.load(SeqCst) == self.gathers);
        if all_here() {
            // Only the last to arrive needs to wake the others.
            self.memory.events().notify();
        } else {
            waiter.until(self.memory.events(), || all_here().then_some(()).into());
        }
        let mut room = [[0; WORD]; CONTRIBUTION_WORDS];
        contributions().enumerate().for_each(|(rank, contribution)| read(rank, contribution.read(&mut room)));
    }

    /// The bytes of the node's rank 0.
    pub fn broadcast(&mut self, mine: &[u8], waiter: Waiter) -> Vec<u8> {
        let mut first = None;
        self.gather(mine, waiter, |_, bytes| _ = first.get_or_insert_with(|| bytes.to_vec()));
        first.unwrap_or_default()
    }

    pub(super) fn has_room(&self, need: Capacity) -> bool {
        self.arena.as_ref().map_or_else(Capacity::default, |arena| arena.capacity).holds(need)
    }

    /// Replaces the arena. The ranks must agree on the outcome next, and all drop their arena if any failed.
    pub(super) fn make_room(&mut self, need: Capacity, waiter: Waiter) -> Result<()> {
        self.arena = None;
        let created = (self.rank == 0).then(|| Arena::create(need, self.size()));
        let key = created.iter().flatten().flat_map(Arena::key).flat_map(u64::to_le_bytes).collect::<Vec<_>>();
        let key = self.broadcast(&key, waiter);
        let word = |index: usize| key.as_chunks().0.get(index).map_or(u64::MAX, |&word| u64::from_le_bytes(word));
        self.arena = Some(Arc::new(created.unwrap_or_else(|| Arena::attach(need, [word(0), word(1)]))?));
        Ok(())
    }

    /// Must come between the end of one exchange and the agreement that starts the next.
    pub(super) fn rewind(&mut self) {
        let Cursors { offered, taken, floor } = self.memory.cursors(self.rank);
        [offered, taken, floor].iter().for_each(|cursor| cursor.store(0, SeqCst));
    }
}
