//! The ranks that have a file open: their private communicator, their nodes, and the words that they share.

mod attendance;
mod pool;
mod routine;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::Place;
use adio_core::route::Progress;
use adio_core::sync::{Cores, Waiter};
use adio_core::{Error, ErrorKind, Result, catch_panic, log, wire};
use adio_twophase::{Node, NodeCounters};
use attendance::{Attendance, InStep};
use parking_lot::Mutex;
pub(crate) use pool::{CommLease, acquire, free_all};
pub(crate) use routine::Routine;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::exchange::Group;
use crate::ffi;
use crate::host::{self, Comm, Reduction, RemoteWords, Update};
use crate::progress::{self, FOR_MESSAGES, FOR_NODE};

/// The words that a communicator shares. The first three live on rank 0, the next in each node's shared memory, and the
/// others on each node's first rank.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Word {
    SharedPointer,
    NextTicket,
    NowServing,
    Refreshes,
    FlushWanted,
    Flushed,
    FlushFailed,
    FlushErrno,
}

pub(crate) struct FileComm {
    /// The same on every rank: communicators that are freed in this order cannot deadlock.
    id: u64,
    /// Collective calls on it are made by the thread that holds `node`.
    pub(crate) mpi: Comm,
    /// The ranks of each node.
    pub(crate) nodes: Vec<Vec<usize>>,
    pub(crate) place: Place<'static>,
    /// What every rank has, if there are several nodes.
    pub(crate) progress: Progress,
    node: Mutex<Node>,
    attendance: Arc<Attendance>,
    pub(crate) counters: NodeCounters,
    /// Only a communicator of several nodes needs them.
    words: Option<Result<Box<dyn RemoteWords>>>,
    is_freed: AtomicBool,
}

impl FileComm {
    /// Collective over the program's communicator.
    fn form(program: Comm) -> Result<Self> {
        // One process sends nothing, and may open any number of files at once, from any thread.
        if program.size == 1 {
            return Ok(Self::new(RandomState::new().hash_one(0), program, vec![vec![0]], Node::create(1)?));
        }
        let peers = program.duplicate()?;
        let (node, first_rank) = join_node(peers);
        let mut words = [RandomState::new().hash_one(0), node.is_err().into()];
        peers.maximum(&mut words);
        let (Ok(node), [id, 0]) = (node, words) else {
            // SAFETY: nothing else has seen the duplicate.
            unsafe { peers.free() };
            return Err(Error::new(ErrorKind::NoMemory, "a rank has no memory left for the file's state"));
        };
        let mut nodes = BTreeMap::<u64, Vec<usize>>::new();
        peers
            .gather(first_rank)
            .into_iter()
            .enumerate()
            .for_each(|(rank, first)| nodes.entry(first).or_default().push(rank));
        host::job::note_nodes(peers.size, nodes.len());
        let mut comm = Self::new(id, peers, nodes.into_values().collect(), node);
        if comm.place.nodes > 1 {
            let mut weakest = [!(progress::start_agent() as u64)];
            peers.maximum(&mut weakest);
            comm.progress = [Progress::OwnCalls, Progress::Hook, Progress::Thread][!weakest[0] as usize];
            comm.words = Some(host::remote_words(peers, comm.progress));
        }
        Ok(comm)
    }

    fn new(id: u64, peers: Comm, nodes: Vec<Vec<usize>>, node: Node) -> Self {
        let home = nodes.iter().position(|ranks| ranks.contains(&peers.rank)).expect("every rank is on a node");
        let place =
            Place { nodes: nodes.len(), node: home, node_ranks: node.size(), node_rank: node.rank(), invitation: &[] };
        let (counters, progress, is_freed) = (node.counters(), Progress::OwnCalls, AtomicBool::new(false));
        let attendance = Attendance::new(&node, nodes[home].clone(), peers.size);
        Self {
            id,
            mpi: peers,
            nodes,
            place,
            progress,
            node: Mutex::new(node),
            attendance,
            counters,
            words: None,
            is_freed,
        }
    }

    /// Runs a collective step of all ranks. On a worker, it can only be a transfer.
    pub(crate) fn together<T>(&self, step: impl FnOnce(&mut Group<'_>) -> T) -> T {
        if self.place.nodes == 1 {
            return self.within_node(FOR_NODE, step);
        }
        let waiter = if progress::may_call_mpi() { FOR_MESSAGES } else { Waiter::WORKER };
        self.in_step(|node, network| step(&mut Group { node, network: Some(network), waiter }))
    }

    /// Runs a collective step of this node's ranks. It makes no MPI call unless the `waiter` does.
    pub(crate) fn within_node<T>(&self, waiter: Waiter, step: impl FnOnce(&mut Group<'_>) -> T) -> T {
        self.in_step(|node, _| step(&mut Group { node, network: None, waiter }))
    }

    /// The step never ends while some rank is in another routine, and the watchdog says so.
    fn in_step<T>(&self, step: impl FnOnce(&mut Node, &Comm) -> T) -> T {
        let (mut node, routine) = (self.node.lock(), Routine::current());
        let _in_step = self.attendance.enter(routine);
        node.set_purpose(routine.purpose());
        step(&mut node, &self.mpi.for_purpose(routine.purpose()))
    }

    /// Collective. A barrier that has ended once the reduction has.
    pub(crate) fn start_barrier(&self) -> Option<(Reduction, InStep<'_>)> {
        let (peers, routine) = (self.others()?, Routine::current());
        Some((peers.for_purpose(routine.purpose()).start_maximum(Vec::new()), self.attendance.enter(routine)))
    }

    /// Collective. Rank 0's `value`.
    pub(crate) fn broadcast<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        let Some(peers) = self.others() else { return value };
        let mut bytes = if peers.rank == 0 { wire::encode(&value) } else { Vec::new() };
        self.in_step(|_, peers| peers.broadcast(0, &mut bytes));
        if peers.rank == 0 { value } else { wire::decode(&bytes).expect("all ranks run the same adio") }
    }

    /// Collective. What rank 0's `work` gives, or its failure. The others do not hold it up.
    pub(crate) fn answer_of_first<T: Serialize + DeserializeOwned>(
        &self,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let own = (self.mpi.rank == 0).then(|| catch_panic(work));
        let failure = own.as_ref().and_then(|own| own.as_ref().err()).cloned();
        let told = self.broadcast(own.map_or(Err(Vec::new()), |own| own.map_err(|error| error.to_bytes())));
        told.map_err(|bytes| failure.unwrap_or_else(|| Error::from_bytes(&bytes).on_another_rank()))
    }

    /// Collective over the node. Its first rank's `value`, unless that takes more than about a kilobyte.
    pub(crate) fn broadcast_on_node<T: Serialize + DeserializeOwned>(&self, value: Option<T>) -> Option<T> {
        self.in_step(|node, _| {
            node.start_gather(&wire::encode(&value));
            FOR_NODE.until(&node.events(), || {
                let mut first = None;
                let read =
                    |rank, bytes: &[u8]| first = if rank == 0 { wire::decode(bytes).flatten() } else { first.take() };
                node.test_gather(read).map(|()| first).into()
            })
        })
    }

    /// The private communicator, unless this process is alone.
    pub(crate) fn others(&self) -> Option<Comm> {
        (self.mpi.size > 1).then_some(self.mpi)
    }

    /// The way to the words of a communicator of several nodes.
    pub(crate) fn words(&self) -> Option<Result<&dyn RemoteWords>> {
        let lacking = |error: &Error| {
            Error::new(
                ErrorKind::Unsupported,
                format_args!("this MPI has neither a progress hook nor windows between the nodes: {error}"),
            )
        };
        self.words.as_ref().map(|words| words.as_deref().map_err(lacking))
    }

    /// Changes one of rank 0's words, and returns what it held.
    pub(crate) fn update(&self, word: Word, update: Update) -> Result<u64> {
        Ok(match self.words() {
            Some(words) => words?.update(0, word as usize, update),
            None => update.apply(&self.counters[word as usize]),
        })
    }

    /// Readies this rank's words for a new file. No rank may be using them.
    pub(crate) fn reset_words(&self) {
        let own = self.words.iter().flatten().flat_map(|words| words.own().iter());
        own.chain(self.counters.iter().filter(|_| self.place.is_first())).for_each(|word| word.store(0, SeqCst));
        self.serve_words(true);
    }

    fn serve_words(&self, is_in_use: bool) {
        self.words.iter().flatten().filter(|_| self.place.node_rank == 0).for_each(|words| words.set_in_use(is_in_use));
    }

    /// Collective. Not left to `Drop`, because a worker may hold the last reference.
    fn free(&self) {
        if self.is_freed.swap(true, SeqCst) {
            return;
        }
        // SAFETY: no file has the communicator any more, and the flag admits one call.
        unsafe {
            self.words.iter().flatten().for_each(|words| words.free());
            self.others().into_iter().for_each(|peers| peers.free());
        }
    }
}

/// Joins the node's shared memory, and returns its first rank. Where the ranks of a host cannot share memory,
/// each is a node of its own.
fn join_node(peers: Comm) -> (Result<Node>, u64) {
    let alone = || (Node::create(1), peers.rank as u64);
    let Ok(node_comm) = peers.on_this_node() else { return alone() };
    let founded = (node_comm.rank == 0).then(|| Node::create(node_comm.size));
    let mut words = match &founded {
        Some(Ok(node)) => [node.key()[0], node.key()[1], peers.rank as u64],
        Some(Err(_)) => [u64::MAX, 0, 0],
        None => [0; 3],
    };
    node_comm.reduce(&mut words, ffi::BOR);
    let [id, token, first_rank] = words;
    let node = founded.unwrap_or_else(|| Node::join([id, token], node_comm.rank, node_comm.size));
    let mut failed = [node.is_err().into()];
    node_comm.reduce(&mut failed, ffi::BOR);
    // The node's first ranks flush and aggregate for all, and may be bound to one core each.
    let mut cores = Cores::of_this_thread();
    node_comm.reduce(&mut cores.0, ffi::BOR);
    cores.open_to_workers();
    // SAFETY: nothing else has seen this communicator.
    unsafe { node_comm.free() };
    if let Err(error) = &node {
        log::note(format_args!("the ranks of this host exchange messages instead: {error}"));
    }
    if failed == [0] { (node, first_rank) } else { alone() }
}
