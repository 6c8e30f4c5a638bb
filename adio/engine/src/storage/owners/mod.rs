//! Keeps the caches of several nodes coherent.
//!
//! Each byte has one owner node. Collective writes of all nodes are cached there, and numbered. Any other access goes
//! to the global file, after the owners have flushed every such write that it overlaps. Each node's first rank
//! shows in the communicator's words how far its cache has been flushed, and sees there how far others need it to be.

mod flush_server;
mod remote_flush;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::Handle;
use adio_core::hints::FlushPolicy;
use adio_core::{Error, Result};
use flush_server::FlushServer;
use parking_lot::Mutex;
use remote_flush::RemoteFlush;

use crate::comm::CommLease;
use crate::progress;

/// Beyond this many, the oldest writes are remembered as one.
const REMEMBERED_WRITES: usize = 64;

pub(crate) struct Owners {
    comm: CommLease,
    /// The first rank of each node that aggregates.
    ranks: Vec<usize>,
    history: Mutex<History>,
    /// On the first rank of a node.
    flush_server: Option<Arc<FlushServer>>,
}

#[derive(Default)]
struct History {
    /// The number and bounds of each write that may not have been flushed, oldest first.
    unflushed: VecDeque<(u64, Range<u64>)>,
    writes: u64,
}

impl Owners {
    pub(crate) fn new(
        comm: &CommLease,
        aggregators: &[usize],
        store: &Arc<dyn Handle>,
        policy: FlushPolicy,
    ) -> Result<Self> {
        let words = comm.words().expect("owners are for several nodes")?.own().clone();
        let aggregates = |ranks: &&Vec<usize>| aggregators.contains(&ranks[0]);
        let flush_server = || FlushServer::new(store.clone(), policy, words);
        Ok(Self {
            comm: comm.clone(),
            ranks: comm.nodes.iter().filter(aggregates).map(|ranks| ranks[0]).collect(),
            history: Mutex::default(),
            flush_server: (comm.place.node_rank == 0).then(flush_server),
        })
    }

    /// Called by every rank after a collective write that went through the owners.
    pub(crate) fn note_write(&self, bounds: Range<u64>) {
        let mut history = self.history.lock();
        history.writes += 1;
        let number = history.writes;
        history.unflushed.push_back((number, bounds));
        if history.unflushed.len() > REMEMBERED_WRITES
            && let Some((_, oldest)) = history.unflushed.pop_front()
            && let Some((_, next)) = history.unflushed.front_mut()
        {
            *next = next.start.min(oldest.start)..next.end.max(oldest.end);
        }
        drop(history);
        self.flush_server.iter().for_each(|flush_server| flush_server.follow(number));
    }

    /// Where the cached writes end: the file is at least this long.
    pub(crate) fn cached_end(&self) -> u64 {
        self.history.lock().unflushed.iter().map(|(_, bounds)| bounds.end).max().unwrap_or(0)
    }

    /// What it takes for the global file to hold every collective write that overlaps `range`, if anything.
    pub(crate) fn demand(&self, range: &Range<u64>) -> Option<RemoteFlush> {
        let overlaps = |(_, bounds): &&(u64, Range<u64>)| bounds.start < range.end && range.start < bounds.end;
        let number = self.history.lock().unflushed.iter().rfind(overlaps)?.0;
        Some(RemoteFlush::new(&self.comm, &self.ranks, number))
    }

    /// Makes that demand, and waits. If there was one, `flushed` runs before any thread finds the writes gone.
    pub(crate) fn await_flush(&self, range: Range<u64>, flushed: impl FnOnce()) -> Result<()> {
        if let Some(mut demand) = self.demand(&range) {
            // A task, since this may be a worker.
            let (number, answer) = (demand.number, progress::polled(move || Some(demand.poll()?.map(|()| 0))));
            progress::poll_for(|| answer.outcome().cloned())?;
            flushed();
            self.history.lock().unflushed.retain(|(later, _)| *later > number);
        }
        Ok(())
    }

    /// Called by every rank once all caches have been drained.
    pub(crate) fn note_drained(&self) {
        let mut history = self.history.lock();
        history.unflushed.clear();
        self.flush_server.iter().for_each(|flush_server| flush_server.note_flushed(history.writes));
    }

    /// The `drained` outcome of this node's cache, or else the failure of an earlier flush that nobody was told of.
    pub(crate) fn recall_failure(&self, drained: Result<()>) -> Result<()> {
        let earlier = self.flush_server.as_ref().and_then(|flush_server| flush_server.take_failure());
        let cured = |error: Error| {
            let cause = std::io::Error::from_raw_os_error(error.errno().unwrap_or(libc::EIO));
            error.reworded(format_args!("a flush failed ({cause}); it has since been tried again"))
        };
        drained.and(earlier.map(cured).map_or(Ok(()), Err))
    }

    /// Leaves the words to the communicator's next file.
    pub(crate) fn retire(&self) {
        self.flush_server.iter().for_each(|flush_server| flush_server.retire());
    }
}
