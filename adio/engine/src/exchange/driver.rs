//! Drives one exchange, a step at a time.

use std::time::{Duration, Instant};

use adio_core::access::Access;
use adio_core::sync::{Step, Ticket, WorkQueue};
use adio_core::{Direction, Error, MIB, Result, catch_panic, independent};
use adio_twophase::{
    ChunkIo, CollectiveCall, CommRank, Contribution, Exchange, ExchangeAction, ExchangeEvent, Node, Outcome,
};

use super::job::Job;
use super::link::Link;
use crate::host::Comm;

/// How many calls an aggregator has in flight on a store across a network.
const CALLS_IN_FLIGHT: usize = 2;
/// While the store works on one chunk, so many looks at the messages bring in the next.
const POLLS_A_CHUNK: u32 = 4;

/// An exchange and all that it has under way. It must be stepped until it has an outcome.
pub(super) struct ExchangeDriver<'a, A> {
    exchange: Exchange,
    link: Option<Link>,
    job: Job<'a>,
    workers: Option<WorkQueue>,
    /// The chunks that are with the workers, by round.
    serving: Vec<(u64, Ticket)>,
    /// When the store began on the oldest of those, and how long it took over the one before.
    serving_since: Option<Instant>,
    pace: Duration,
    alone: A,
}

impl<'a, A: FnMut(&Access) -> Result<u64>> ExchangeDriver<'a, A> {
    /// Starts a collective call of the ranks of `network`, or else of `node`. Where aggregation would not pay, one
    /// of the steps calls `alone`, which moves this rank's own bytes.
    pub(super) fn start(
        node: &mut Node,
        network: Option<Comm>,
        job: Job<'a>,
        access: Result<Contribution>,
        alone: A,
    ) -> Self {
        let call = CollectiveCall {
            plan: job.plan.clone(),
            access,
            preference: job.preference,
            has_news: job.client.as_ref().is_some_and(|client| client.take_news()),
            publishes: job.publishes,
            least_size: job.least_size,
            network: network.map(|comm| CommRank { rank: comm.rank, size: comm.size }),
            stats: job.store.stats().clone(),
        };
        let link = network.map(|comm| Link::new(comm, node.events()));
        let (exchange, serving) = (Exchange::start(call, node), Vec::new());
        Self { exchange, link, job, workers: None, serving, serving_since: None, pace: Duration::ZERO, alone }
    }

    /// Does what can be done now, and never waits for another rank. Once it has stalled, only a message or a change
    /// of [`Node::events`] lets it go on. With the outcome, MPI and the workers have let go of every buffer.
    pub(super) fn step(&mut self, node: &mut Node) -> Step<Outcome> {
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
        self.link.iter_mut().for_each(|link| link.poll(&mut report));
        for (round, ticket) in self.serving.extract_if(.., |(_, ticket)| ticket.is_finished()) {
            self.pace = self.serving_since.replace(Instant::now()).map_or(Duration::ZERO, |since| since.elapsed());
            report(ExchangeEvent::Served(round, ticket.wait()));
        }
        if advanced { Step::Advanced } else { Step::Stalled }
    }

    /// How late the next step may come, once the ranks have agreed to move many bytes between nodes. Chunks take long and
    /// come several at a time, and the file system's client needs the core. That goes for ranks without bytes too.
    pub(super) fn slack(&self) -> Option<Duration> {
        let is_bulky = self.link.is_some() && self.exchange.most_bytes() >= MIB;
        is_bulky.then(|| if self.serving.is_empty() { Duration::ZERO } else { self.pace / POLLS_A_CHUNK })
    }

    /// See [`Exchange::abort`].
    pub(super) fn abort(&mut self, error: Error) {
        self.exchange.abort(error);
    }

    fn perform(&mut self, action: ExchangeAction, node: &Node) {
        match action {
            ExchangeAction::LockAhead(direction, mut chunks) => self.job.store.lock_ahead(direction, &mut chunks),
            ExchangeAction::Serve(chunk) => self.serve(chunk, node),
            ExchangeAction::Independent(access) => {
                // SAFETY: `alone` is a blocking transfer, which has let go of its access when it returns.
                let moved = catch_panic(|| unsafe { access.move_alone(&mut self.alone) });
                self.exchange.handle(ExchangeEvent::Transferred(moved));
            }
            ExchangeAction::Invalidate => self.job.client.iter().for_each(|client| client.invalidate()),
            ExchangeAction::Publish => {
                self.exchange.handle(ExchangeEvent::Published(catch_panic(|| self.job.store.publish())));
            }
            message => self.link.as_mut().expect("an exchange within a node sends no message").start(message),
        }
    }

    fn serve(&mut self, chunk: ChunkIo, node: &Node) {
        let (store, round) = (self.job.store.clone(), chunk.round());
        let is_near =
            store.capabilities().cheap_calls || (store.cache().is_some() && chunk.direction() == Direction::Write);
        let (hints, client) = (self.job.hints.clone(), self.job.client.clone());
        let work = move || {
            let refresh = || client.as_ref().map_or(Ok(()), |client| client.refresh());
            let read = |offset, into: &mut [u8]| refresh().and_then(|()| store.read_at(offset, into));
            chunk.run(read, |access| independent::transfer(&*store, access, &hints))
        };
        if is_near {
            return self.exchange.handle(ExchangeEvent::Served(round, work()));
        }
        let ticket = self.workers.get_or_insert_with(|| WorkQueue::new(CALLS_IN_FLIGHT)).spawn(work);
        let events = node.events();
        ticket.on_finish(move |_| events.notify());
        if self.serving.is_empty() {
            self.serving_since = Some(Instant::now());
        }
        self.serving.push((round, ticket));
    }
}
