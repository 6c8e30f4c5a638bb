//! Drives one exchange, a step at a time.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_core::sync::{Step, Ticket, WorkQueue};
use adio_core::{Direction, Error, Result, catch_panic, independent};
use adio_twophase::{ChunkIo, CollectiveCall, CommRank, Exchange, ExchangeAction, ExchangeEvent, Node, Outcome, Plan};

use super::transport::Transport;
use crate::host::Comm;

/// The file's side of a collective call. The plan is the same on every rank.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Who aggregates, and how.
    pub plan: &'a Plan,
    /// Whether this rank's route is two-phase I/O. One such rank is enough.
    pub wants_aggregation: bool,
    /// Where this rank, as an aggregator, reads and writes.
    pub store: &'a Arc<dyn Handle>,
    /// The file is at least this long, though `store` may not know: the end is in another node's cache.
    pub least_size: u64,
}

/// Where an aggregator's chunks are read and written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreIo {
    /// Within a step, unless the store is across a network.
    InlineIfNear,
    /// On workers, as a progress hook needs it.
    OnWorkers,
}

/// An exchange and all that it has under way. It must be stepped until it has an outcome, by any one thread at a
/// time that may call MPI or, if the call stays within the node, by any at all.
pub struct ExchangeDriver<A> {
    exchange: Exchange,
    transport: Option<Transport>,
    store: Arc<dyn Handle>,
    store_io: StoreIo,
    workers: Option<WorkQueue>,
    /// The chunks that are with the workers, by round.
    serving: Vec<(u64, Ticket)>,
    alone: Option<A>,
}

impl<A: FnOnce(&Access) -> Result<u64>> ExchangeDriver<A> {
    /// Starts a collective call of the ranks of `network`, or else of `node`. Where aggregation would not pay, one
    /// of the steps calls `alone`, which moves this rank's own bytes.
    pub fn start(
        node: &mut Node,
        network: Option<Comm>,
        job: Job<'_>,
        store_io: StoreIo,
        access: Result<Access>,
        alone: A,
    ) -> Self {
        let Job { plan, wants_aggregation, store, least_size } = job;
        let call = CollectiveCall {
            plan: plan.clone(),
            access,
            wants_aggregation,
            least_size,
            network: network.map(|comm| CommRank { rank: comm.rank, size: comm.size }),
            stats: store.stats().clone(),
        };
        Self {
            exchange: Exchange::start(call, node),
            transport: network.map(Transport::new),
            store: store.clone(),
            store_io,
            workers: None,
            serving: Vec::new(),
            alone: Some(alone),
        }
    }

    /// Does what can be done now, and never waits for another rank. Once it has stalled, only a message or a change
    /// of [`Node::events`] lets it go on. With the outcome, MPI and the workers have let go of every buffer.
    pub fn step(&mut self, node: &mut Node) -> Step<Outcome> {
        let mut advanced = match self.exchange.advance(node) {
            Step::Done(outcome) => return Step::Done(outcome),
            step => matches!(step, Step::Advanced),
        };
        while let Some(action) = self.exchange.next_action() {
            self.perform(action, node);
            advanced = true;
        }
        let mut report = |event| {
            self.exchange.handle(event);
            advanced = true;
        };
        self.transport.iter_mut().for_each(|transport| transport.poll(&mut report));
        for (round, ticket) in self.serving.extract_if(.., |(_, ticket)| ticket.is_finished()) {
            report(ExchangeEvent::Served(round, ticket.wait()));
        }
        if advanced { Step::Advanced } else { Step::Stalled }
    }

    /// See [`Exchange::abort`].
    pub fn abort(&mut self, error: Error) {
        self.exchange.abort(error);
    }

    fn perform(&mut self, action: ExchangeAction, node: &Node) {
        match (action, &mut self.transport) {
            (ExchangeAction::Serve(chunk), _) => self.serve(chunk, node),
            (ExchangeAction::Independent(access), _) => {
                let moved = catch_panic(|| self.alone.take().expect("a call has one access")(&access));
                self.exchange.handle(ExchangeEvent::Transferred(moved));
            }
            (ExchangeAction::Send(packet), Some(transport)) => transport.send(packet),
            (ExchangeAction::Receive(packet), Some(transport)) => transport.receive(packet),
            (ExchangeAction::Probe(from, tag), Some(transport)) => transport.probe(from, tag),
            (ExchangeAction::Cancel, Some(transport)) => transport.cancel(),
            (ExchangeAction::Reduce(words), Some(transport)) => transport.reduce(words),
            (_, None) => unreachable!("an exchange within a node sends no message"),
        }
    }

    fn serve(&mut self, chunk: ChunkIo, node: &Node) {
        let (store, round) = (self.store.clone(), chunk.round());
        let is_near =
            store.capabilities().cheap_calls || (store.cache().is_some() && chunk.direction() == Direction::Write);
        // No hint bears on one run.
        let work = move || {
            let write = |stretch: &Access| independent::transfer(&*store, stretch, &Hints::default());
            chunk.run(|offset, into| store.read_at(offset, into), write)
        };
        if is_near && self.store_io == StoreIo::InlineIfNear {
            return self.exchange.handle(ExchangeEvent::Served(round, work()));
        }
        let (ticket, events) = (self.workers.get_or_insert_with(|| WorkQueue::new(2)).spawn(work), node.events());
        ticket.on_finish(move |_| events.notify());
        self.serving.push((round, ticket));
    }
}
