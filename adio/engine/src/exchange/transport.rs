//! An exchange's MPI operations, from their start to their end. Nothing here waits.

use std::collections::VecDeque;

use adio_twophase::{ExchangeAction, ExchangeEvent, Packet, Tag};

use crate::host::{Comm, Message, Reduction};

/// How many probes are made before other work gets its turn.
const PROBES_AT_A_TIME: usize = 64;

pub(super) struct Transport {
    comm: Comm,
    probes: VecDeque<(Option<usize>, Tag)>,
    sends: Vec<(Message, Packet)>,
    receives: Vec<(Message, Packet)>,
    reduction: Option<Reduction>,
}

impl Transport {
    pub(super) fn new(comm: Comm) -> Self {
        Self { comm, probes: VecDeque::new(), sends: Vec::new(), receives: Vec::new(), reduction: None }
    }

    pub(super) fn start(&mut self, action: ExchangeAction) {
        match action {
            ExchangeAction::Send(mut packet) => {
                // SAFETY: the packet is kept, untouched, until the message has ended.
                let message = unsafe { self.comm.start_send(packet.peer, packet.tag, packet.bytes()) };
                self.sends.push((message, packet));
            }
            ExchangeAction::Receive(mut packet) => {
                // SAFETY: as for a send.
                let message = unsafe { self.comm.start_receive(packet.peer, packet.tag, packet.bytes()) };
                self.receives.push((message, packet));
            }
            ExchangeAction::Probe(from, tag) => self.probes.push_back((from, tag)),
            ExchangeAction::Cancel => {
                self.probes.clear();
                self.receives.iter_mut().for_each(|(message, _)| message.cancel());
            }
            ExchangeAction::Reduce(words) => self.reduction = Some(self.comm.start_maximum(words)),
            _ => unreachable!("the other actions need no MPI"),
        }
    }

    /// Tells `report` of all that has ended.
    pub(super) fn poll(&mut self, mut report: impl FnMut(ExchangeEvent)) {
        let has_ended = |(message, _): &mut (Message, Packet)| message.test().is_some();
        self.sends.extract_if(.., has_ended).for_each(|(_, packet)| report(ExchangeEvent::Sent(packet)));
        for (mut message, packet) in self.receives.extract_if(.., has_ended) {
            report(ExchangeEvent::Received(packet, message.test().unwrap_or(0)));
        }
        if let Some(maxima) = self.reduction.as_mut().and_then(Reduction::test) {
            self.reduction = None;
            report(ExchangeEvent::Reduced(maxima));
        }
        for _ in 0..self.probes.len().min(PROBES_AT_A_TIME) {
            let Some((from, tag)) = self.probes.pop_front() else { break };
            match self.comm.probe(from, tag as std::ffi::c_int) {
                Some((peer, len)) => report(ExchangeEvent::Probed(peer, tag, len)),
                None => self.probes.push_back((from, tag)),
            }
        }
    }
}

impl Drop for Transport {
    /// If an exchange is dropped halfway, MPI may still use these buffers.
    fn drop(&mut self) {
        self.sends.drain(..).chain(self.receives.drain(..)).for_each(std::mem::forget);
    }
}
