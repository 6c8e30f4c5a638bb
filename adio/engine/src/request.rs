//! Nonblocking operations, and each file's record of those that are not yet accounted for.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use adio_core::stats::{Recorder, Span};
use adio_core::sync::{COMPLETIONS, Ticket};
use adio_core::{Result, catch_panic};
use parking_lot::Mutex;

use crate::payload::Staging;
use crate::progress;

/// A nonblocking operation. The engine owns it: dropping the request stops nothing, and an error that
/// [`test`](Self::test) or [`wait`](Self::wait) never returned comes back from the file's next sync or close.
#[derive(Clone)]
pub struct Request(Arc<RequestState>);

struct RequestState {
    ticket: Ticket,
    path: Arc<Path>,
    stats: Recorder,
    /// Whether the ticket's outcome is not yet the whole story.
    converts: bool,
    staging: Mutex<Option<Staging>>,
    /// The ticket's outcome, after any conversion.
    outcome: OnceLock<Result<u64>>,
    is_told: AtomicBool,
}

impl Request {
    pub(crate) fn new(ticket: Ticket, path: Arc<Path>, stats: Recorder, staging: Option<Staging>) -> Self {
        Self(Arc::new(RequestState {
            ticket,
            path,
            stats,
            converts: staging.is_some(),
            staging: staging.into(),
            outcome: OnceLock::new(),
            is_told: false.into(),
        }))
    }

    /// Finishes when the I/O has ended. Only a flush that waits for other nodes needs [`progress::poll`] for that.
    pub fn ticket(&self) -> &Ticket {
        &self.0.ticket
    }

    /// The outcome, if there is one: the bytes moved. Never blocks. It converts what a read has brought, so only
    /// the program's threads may call it.
    pub fn peek(&self) -> Option<Result<u64>> {
        let RequestState { ticket, path, staging, outcome, .. } = &*self.0;
        progress::poll();
        let moved = ticket.outcome()?;
        if outcome.get().is_none() {
            // Whoever holds the lock is about to set the outcome, and notifies.
            let mut staging = staging.try_lock()?;
            outcome.get_or_init(|| {
                catch_panic(|| Staging::deliver(staging.take(), moved.clone())).map_err(|error| error.at(path))
            });
            COMPLETIONS.notify();
        }
        outcome.get().cloned()
    }

    /// As [`peek`](Self::peek), for a caller that passes the outcome on to the program.
    pub fn test(&self) -> Option<Result<u64>> {
        self.peek().inspect(|_| self.0.is_told.store(true, SeqCst))
    }

    /// Waits for [`test`](Self::test) to answer.
    pub fn wait(&self) -> Result<u64> {
        let _blocked = self.time_blocked();
        progress::wait_for(|| self.test())
    }

    /// Whether nothing is left that touches the buffer. It makes no MPI call and converts nothing.
    pub fn has_released_buffer(&self) -> bool {
        self.known_outcome().is_some()
    }

    fn known_outcome(&self) -> Option<&Result<u64>> {
        if self.0.converts { self.0.outcome.get() } else { self.0.ticket.outcome() }
    }

    /// Counts a wait for this request in its file's statistics, until the span is dropped.
    pub fn time_blocked(&self) -> Span {
        self.0.stats.routine("MPI_Wait")
    }

    /// Whether nothing remains to be done or said.
    fn is_settled(&self) -> bool {
        self.known_outcome().is_some_and(|outcome| outcome.is_ok() || self.0.is_told.load(SeqCst))
    }
}

/// The requests of one file.
#[derive(Default)]
pub(crate) struct Requests(Mutex<Vec<Request>>);

impl Requests {
    pub(crate) fn enter(&self, request: Request) -> Request {
        let mut requests = self.0.lock();
        // Sweeping only when the list would have to grow keeps the cost of an entry constant.
        if requests.len() == requests.capacity() {
            requests.retain(|request| !request.is_settled());
            let survivors = requests.len();
            requests.reserve(survivors.max(16));
        }
        requests.push(request.clone());
        request
    }

    pub(crate) fn any_in_flight(&self) -> bool {
        self.0.lock().iter().any(|request| !request.ticket().is_finished())
    }

    /// Waits for every request.
    pub(crate) fn await_all(&self) {
        let requests = self.0.lock().clone();
        requests.iter().for_each(|request| drop(progress::wait_for(|| request.peek())));
    }

    /// Waits for every request, and returns the first error that the program has not been told.
    pub(crate) fn settle(&self) -> Result<()> {
        self.await_all();
        let untold = |request: Request| if request.is_settled() { Ok(()) } else { request.wait().map(drop) };
        let requests = std::mem::take(&mut *self.0.lock());
        requests.into_iter().map(untold).fold(Ok(()), Result::and)
    }
}
