//! An exchange's way to MPI: its own thread's calls or, from a worker that may make none, those of a progress hook.

use std::sync::Arc;

use adio_core::sync::{COMPLETIONS, Step};
use adio_twophase::{ExchangeAction, ExchangeEvent, NodeEvents};
use parking_lot::Mutex;

use super::transport::Transport;
use crate::host::Comm;
use crate::progress;

pub(super) enum Link {
    Own(Transport),
    Delegated(Arc<Mutex<Proxy>>),
}

/// What a worker and the polls pass to each other.
pub(super) struct Proxy {
    transport: Transport,
    actions: Vec<ExchangeAction>,
    events: Vec<ExchangeEvent>,
}

impl Link {
    /// A worker that waits for its messages sleeps on `node_events`.
    pub(super) fn new(comm: Comm, node_events: NodeEvents) -> Self {
        let transport = Transport::new(comm);
        if progress::may_call_mpi() {
            return Self::Own(transport);
        }
        let proxy = Arc::new(Mutex::new(Proxy { transport, actions: Vec::new(), events: Vec::new() }));
        let while_linked = Arc::downgrade(&proxy);
        progress::repeat(move || match while_linked.upgrade() {
            None => Step::Done(()),
            Some(proxy) if proxy.try_lock().is_some_and(|mut proxy| proxy.take_turn()) => {
                node_events.notify();
                Step::Advanced
            }
            Some(_) => Step::Stalled,
        });
        Self::Delegated(proxy)
    }

    pub(super) fn start(&mut self, action: ExchangeAction) {
        match self {
            Self::Own(transport) => transport.start(action),
            Self::Delegated(proxy) => {
                let mut proxy = proxy.lock();
                // A later probe will find the same message, and it can be received only once.
                if matches!(action, ExchangeAction::Cancel) {
                    proxy.events.retain(|event| !matches!(event, ExchangeEvent::Probed(..)));
                }
                proxy.actions.push(action);
                drop(proxy);
                // The program's thread may be napping in a wait.
                COMPLETIONS.notify();
            }
        }
    }

    /// Tells `report` of all that has ended.
    pub(super) fn poll(&mut self, report: impl FnMut(ExchangeEvent)) {
        match self {
            Self::Own(transport) => transport.poll(report),
            Self::Delegated(proxy) => {
                let events = std::mem::take(&mut proxy.lock().events);
                events.into_iter().for_each(report);
            }
        }
    }
}

impl Proxy {
    /// Returns whether anything has started or ended.
    fn take_turn(&mut self) -> bool {
        let (has_actions, known) = (!self.actions.is_empty(), self.events.len());
        self.actions.drain(..).for_each(|action| self.transport.start(action));
        self.transport.poll(|event| self.events.push(event));
        has_actions || self.events.len() > known
    }
}
