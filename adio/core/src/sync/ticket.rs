//! The outcome of work that goes on in the background.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::EventCount;
use crate::{Error, ErrorKind, Result};

/// Is notified whenever a ticket of this process finishes, so that one wait can watch many tickets.
pub static COMPLETIONS: EventCount = EventCount::new();

type Listener = Box<dyn FnOnce(&Result<u64>) + Send>;

#[derive(Default)]
struct Completion {
    outcome: OnceLock<Result<u64>>,
    listeners: Mutex<Vec<Listener>>,
}

/// A claim on an operation's outcome: a count of bytes, or an error. The outcome stays for every holder.
#[derive(Clone)]
pub struct Ticket(Arc<Completion>);

/// The right to finish a [`Ticket`]. Dropping it unused fails the ticket, so that no wait lasts forever.
pub struct Completer(Arc<Completion>);

impl Ticket {
    /// An unfinished ticket.
    pub fn new() -> (Self, Completer) {
        let state = Arc::<Completion>::default();
        (Self(state.clone()), Completer(state))
    }

    /// A ticket for work that is done already.
    pub fn finished(outcome: Result<u64>) -> Self {
        Self(Arc::new(Completion { outcome: outcome.into(), ..Completion::default() }))
    }

    /// The outcome, once there is one. One atomic load: it never blocks.
    pub fn outcome(&self) -> Option<&Result<u64>> {
        self.0.outcome.get()
    }

    /// Whether there is an outcome.
    pub fn is_finished(&self) -> bool {
        self.outcome().is_some()
    }

    /// Sleeps until there is an outcome.
    pub fn wait(&self) -> Result<u64> {
        COMPLETIONS.wait_for(|| self.outcome().cloned())
    }

    /// Calls `listener` with the outcome: now, or on the thread that finishes the ticket. It must be quick.
    pub fn on_finish(&self, listener: impl FnOnce(&Result<u64>) + Send + 'static) {
        let mut listeners = self.0.listeners.lock();
        match self.outcome() {
            Some(outcome) => {
                drop(listeners);
                listener(outcome);
            }
            None => listeners.push(Box::new(listener)),
        }
    }
}

impl Completer {
    /// Finishes the ticket.
    pub fn complete(self, outcome: Result<u64>) {
        self.settle(outcome);
    }

    fn settle(&self, outcome: Result<u64>) {
        let outcome = self.0.outcome.get_or_init(|| outcome);
        let listeners = std::mem::take(&mut *self.0.listeners.lock());
        listeners.into_iter().for_each(|listener| listener(outcome));
        COMPLETIONS.notify();
    }
}

impl Drop for Completer {
    fn drop(&mut self) {
        if self.0.outcome.get().is_none() {
            self.settle(Err(Error::new(ErrorKind::Internal, "the operation was abandoned before it ended")));
        }
    }
}
