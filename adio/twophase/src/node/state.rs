//! The ranks of one node, and the shared memory in which they meet without MPI.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use adio_core::Result;
use adio_core::sync::{EventCount, Segment, SegmentKey, Shareable};

use super::arena::{Arena, Capacity};
use super::gather::{Contributions, Gathers};

const COUNTERS: usize = 4;

#[repr(C, align(64))]
struct NodeHeader {
    events: EventCount,
    /// The number of the last exchange that was aborted.
    aborted: AtomicU64,
    counters: [AtomicU64; COUNTERS],
}

/// How far one rank has come in the current exchange. Only that rank writes them, and they only rise.
#[repr(C, align(64))]
pub(crate) struct Cursors {
    /// The turn of the first piece for this node that it has not yet written or asked for.
    pub(crate) offered: AtomicU64,
    /// The turn of the first piece that it has not yet read.
    pub(crate) taken: AtomicU64,
    /// As an aggregator: the slots of all earlier rounds are free again.
    pub(crate) floor: AtomicU64,
    /// As a relay: its chunks before this place in the pool have been collected, so their slots can be claimed again.
    pub(crate) collected: AtomicU64,
    /// As a relay: the replies to its reads before this place have been put in their slots.
    pub(crate) delivered: AtomicU64,
    /// See [`NodeEvents::step_of`]. It outlasts an exchange.
    step: AtomicU64,
}

// SAFETY: `repr(C)` and nothing but atomic integers.
unsafe impl Shareable for NodeHeader {}
// SAFETY: as for `NodeHeader`.
unsafe impl Shareable for Cursors {}
// SAFETY: as for `NodeHeader`.
unsafe impl Shareable for Contributions {}

/// The memory that a node's ranks share for one file.
#[derive(Clone)]
pub(crate) struct NodeMemory {
    segment: Arc<Segment>,
    size: usize,
}

impl NodeMemory {
    fn len(size: usize) -> usize {
        size_of::<NodeHeader>() + size * (size_of::<Cursors>() + size_of::<Contributions>())
    }

    fn header(&self) -> &NodeHeader {
        self.segment.get(0)
    }

    fn all_cursors(&self) -> &[Cursors] {
        self.segment.slice(size_of::<NodeHeader>(), self.size)
    }

    fn contributions(&self) -> &[Contributions] {
        self.segment.slice(size_of::<NodeHeader>() + self.size * size_of::<Cursors>(), self.size)
    }

    /// Is notified after every change that another rank may be waiting for.
    pub(crate) fn events(&self) -> &EventCount {
        &self.header().events
    }

    pub(crate) fn cursors(&self, node_rank: usize) -> &Cursors {
        &self.all_cursors()[node_rank]
    }

    /// The least value of one cursor over the node's ranks.
    pub(crate) fn least(&self, cursor: impl Fn(&Cursors) -> &AtomicU64) -> u64 {
        self.all_cursors().iter().map(|cursors| cursor(cursors).load(SeqCst)).min().unwrap_or(u64::MAX)
    }

    pub(crate) fn advance(&self, cursor: &AtomicU64, to: u64) {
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

/// Is notified whenever a rank of the node has done something that another may be waiting for.
pub struct NodeEvents(NodeMemory);

impl NodeEvents {
    /// A word in which a rank shows the others which collective step it has reached.
    pub fn step_of(&self, node_rank: usize) -> &AtomicU64 {
        &self.0.cursors(node_rank).step
    }
}

impl std::ops::Deref for NodeEvents {
    type Target = EventCount;

    fn deref(&self) -> &EventCount {
        self.0.events()
    }
}

/// This process's membership of a node. Its `&mut` methods are collective over the node.
pub struct Node {
    pub(crate) memory: NodeMemory,
    pub(crate) arena: Option<Arc<Arena>>,
    rank: usize,
    gathers: Gathers,
    exchanges: u64,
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
        Self {
            memory: NodeMemory { segment: Arc::new(segment), size },
            arena: None,
            rank,
            gathers: Gathers::default(),
            exchanges: 0,
        }
    }

    /// Another rank of the same node that uses this one's mappings, of which a process may have only so many.
    #[cfg(test)]
    pub(crate) fn sibling(&self, rank: usize) -> Self {
        Self { memory: self.memory.clone(), arena: self.arena.clone(), rank, gathers: Gathers::default(), exchanges: 0 }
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

    /// What to sleep on while the node's other ranks have to act.
    pub fn events(&self) -> NodeEvents {
        NodeEvents(self.memory.clone())
    }

    /// Says what the next gathers are for. One never ends while the ranks differ in that.
    pub fn set_purpose(&mut self, purpose: u8) {
        self.gathers.purpose = purpose;
    }

    /// Shows `mine`, cut to about a kilobyte, to every rank.
    pub fn start_gather(&mut self, mine: &[u8]) {
        if self.gathers.start(self.memory.contributions(), self.rank, mine) {
            self.memory.events().notify();
        }
    }

    /// Passes each rank's bytes to `read`, in rank order, if all have arrived.
    pub fn test_gather(&self, read: impl FnMut(usize, &[u8])) -> Option<()> {
        self.gathers.test(self.memory.contributions(), read)
    }

    pub(crate) fn has_room(&self, need: Capacity) -> bool {
        self.arena.as_ref().map_or_else(Capacity::default, |arena| arena.capacity).holds(need)
    }

    /// Must come between the end of one exchange and the agreement that starts the next.
    pub(crate) fn begin_exchange(&mut self) {
        self.exchanges += 1;
        let Cursors { offered, taken, floor, collected, delivered, .. } = self.memory.cursors(self.rank);
        [offered, taken, floor, collected, delivered].iter().for_each(|cursor| cursor.store(0, SeqCst));
    }

    /// Tells the node's ranks that nobody will finish this exchange.
    pub(crate) fn abort_exchange(&self) {
        self.memory.advance(&self.memory.header().aborted, self.exchanges);
    }

    pub(crate) fn is_exchange_aborted(&self) -> bool {
        self.memory.header().aborted.load(SeqCst) == self.exchanges
    }
}
