//! The ranks of one node, and the shared memory in which they meet without MPI.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use adio_core::Result;
use adio_core::sync::{EventCount, Segment, SegmentKey, Shareable, Waiter};

use super::arena::{Arena, Capacity};

const CONTRIBUTION_WORDS: usize = 126;
const WORD: usize = size_of::<u64>();
const COUNTERS: usize = 4;

#[repr(C, align(64))]
struct NodeHeader {
    events: EventCount,
    /// The number of the last exchange that was aborted.
    aborted: AtomicU64,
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
pub(crate) struct Cursors {
    /// The turn of the first piece for this node that it has not yet written or asked for.
    pub(crate) offered: AtomicU64,
    /// The turn of the first piece that it has not yet read.
    pub(crate) taken: AtomicU64,
    /// As an aggregator: the slots of all earlier rounds are free again.
    pub(crate) floor: AtomicU64,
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
pub(crate) struct NodeMemory {
    segment: Arc<Segment>,
    size: usize,
}

impl NodeMemory {
    fn len(size: usize) -> usize {
        size_of::<NodeHeader>() + size * size_of::<RankState>()
    }

    fn header(&self) -> &NodeHeader {
        self.segment.get(0)
    }

    fn rank_states(&self) -> &[RankState] {
        self.segment.slice(size_of::<NodeHeader>(), self.size)
    }

    /// Is notified after every change that another rank may be waiting for.
    pub(crate) fn events(&self) -> &EventCount {
        &self.header().events
    }

    pub(crate) fn cursors(&self, node_rank: usize) -> &Cursors {
        &self.rank_states()[node_rank].cursors
    }

    /// The least value of one cursor over the node's ranks.
    pub(crate) fn least(&self, cursor: impl Fn(&Cursors) -> &AtomicU64) -> u64 {
        self.rank_states().iter().map(|state| cursor(&state.cursors).load(SeqCst)).min().unwrap_or(u64::MAX)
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
    gathers: u64,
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
        Self { memory: NodeMemory { segment: Arc::new(segment), size }, arena: None, rank, gathers: 0, exchanges: 0 }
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

    /// Shows `mine`, cut to about a kilobyte, to every rank, and passes each rank's bytes to `read`, in rank order.
    pub fn gather(&mut self, mine: &[u8], waiter: Waiter, mut read: impl FnMut(usize, &[u8])) {
        self.start_gather(mine);
        waiter.until(self.memory.events(), || self.test_gather(&mut read).into());
    }

    /// The first half of a [`gather`](Self::gather).
    pub(crate) fn start_gather(&mut self, mine: &[u8]) {
        self.gathers += 1;
        let own = self.contributions().nth(self.rank).expect("the rank is within the node");
        own.write(mine);
        own.gather.store(self.gathers, SeqCst);
        // Only the last to arrive needs to wake the others.
        if self.have_all_arrived() {
            self.memory.events().notify();
        }
    }

    /// The second half, if all ranks have arrived.
    pub(crate) fn test_gather(&self, mut read: impl FnMut(usize, &[u8])) -> Option<()> {
        self.have_all_arrived().then(|| {
            let mut room = [[0; WORD]; CONTRIBUTION_WORDS];
            self.contributions().enumerate().for_each(|(rank, contribution)| read(rank, contribution.read(&mut room)));
        })
    }

    fn contributions(&self) -> impl Iterator<Item = &Contribution> {
        self.memory.rank_states().iter().map(|state| &state.contributions[self.gathers as usize % 2])
    }

    fn have_all_arrived(&self) -> bool {
        self.contributions().all(|contribution| contribution.gather.load(SeqCst) == self.gathers)
    }

    pub(crate) fn has_room(&self, need: Capacity) -> bool {
        self.arena.as_ref().map_or_else(Capacity::default, |arena| arena.capacity).holds(need)
    }

    /// Must come between the end of one exchange and the agreement that starts the next.
    pub(crate) fn begin_exchange(&mut self) {
        self.exchanges += 1;
        let Cursors { offered, taken, floor } = self.memory.cursors(self.rank);
        [offered, taken, floor].iter().for_each(|cursor| cursor.store(0, SeqCst));
    }

    /// Tells the node's ranks that nobody will finish this exchange.
    pub(crate) fn abort_exchange(&self) {
        self.memory.advance(&self.memory.header().aborted, self.exchanges);
    }

    pub(crate) fn is_exchange_aborted(&self) -> bool {
        self.memory.header().aborted.load(SeqCst) == self.exchanges
    }
}
