//! The actions that the driver has yet to take, and a count of those that have not ended. It outlives a panic in
//! the shuffle, so the exchange always knows what it still has to wait for.

use std::collections::VecDeque;

use adio_core::Result;

use super::agreement::{Agreement, AgreementStep};
use super::protocol::{ExchangeAction, ExchangeEvent, Packet};
use crate::node::Node;

#[derive(Default)]
pub(super) struct Mailbox {
    actions: VecDeque<ExchangeAction>,
    pub(super) sends: usize,
    pub(super) receives: usize,
    /// Chunks whose I/O is under way.
    pub(super) chunks: usize,
    pub(super) has_served: bool,
    reduced: Option<Vec<u64>>,
}

impl Mailbox {
    pub(super) fn post(&mut self, action: ExchangeAction) {
        match action {
            ExchangeAction::Send(_) => self.sends += 1,
            ExchangeAction::Receive(_) => self.receives += 1,
            ExchangeAction::Serve(_) => (self.chunks, self.has_served) = (self.chunks + 1, true),
            _ => {}
        }
        self.actions.push_back(action);
    }

    pub(super) fn next_action(&mut self) -> Option<ExchangeAction> {
        self.actions.pop_front()
    }

    /// Keeps the count, and returns the events that concern others. A message that a probe has found is received.
    pub(super) fn note(&mut self, event: ExchangeEvent) -> Option<ExchangeEvent> {
        match event {
            ExchangeEvent::Probed(peer, tag, len) => {
                self.post(ExchangeAction::Receive(Packet::new(peer, tag, vec![0; len])));
                return None;
            }
            ExchangeEvent::Reduced(words) => {
                self.reduced = Some(words);
                return None;
            }
            ExchangeEvent::Sent(_) => self.sends -= 1,
            ExchangeEvent::Received(..) => self.receives -= 1,
            ExchangeEvent::Served(..) => self.chunks -= 1,
            ExchangeEvent::Transferred(_) | ExchangeEvent::Published(_) => {}
        }
        Some(event)
    }

    /// What has been agreed, once it has.
    pub(super) fn poll<const N: usize>(
        &mut self,
        agreement: &mut Agreement<N>,
        node: &Node,
    ) -> Option<(Result<()>, [u64; N])> {
        match agreement.poll(node, self.reduced.take()) {
            AgreementStep::Reduce(words) => self.post(ExchangeAction::Reduce(words)),
            AgreementStep::Wait => {}
            AgreementStep::Done(outcome, words) => return Some((outcome, words)),
        }
        None
    }
}
