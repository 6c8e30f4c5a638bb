//! Messages of any length that may come from any rank at any time. Nothing here waits.

use adio_twophase::Tag;

use super::message::{Comm, Message};

/// So that busy ranks cannot keep this one from its own work.
const RECEIVES_AT_A_TIME: usize = 256;

/// A process has one for a tag. Its messages may overtake each other.
pub(crate) struct Mailbox {
    comm: Comm,
    tag: Tag,
    sends: Vec<(Message, Vec<u8>)>,
    receives: Vec<(Message, usize, Vec<u8>)>,
}

impl Mailbox {
    pub(crate) fn new(comm: Comm, tag: Tag) -> Self {
        Self { comm, tag, sends: Vec::new(), receives: Vec::new() }
    }

    pub(crate) fn send(&mut self, to: usize, mut bytes: Vec<u8>) {
        // SAFETY: the bytes are kept, untouched, until the message has ended.
        let message = unsafe { self.comm.start_send(to, self.tag, bytes.as_mut_slice().into()) };
        self.sends.push((message, bytes));
    }

    /// What has arrived, and from whom.
    pub(crate) fn collect(&mut self) -> Vec<(usize, Vec<u8>)> {
        self.sends.retain_mut(|(message, _)| message.test().is_none());
        for (from, len) in std::iter::from_fn(|| self.comm.probe(None, self.tag as _)).take(RECEIVES_AT_A_TIME) {
            let mut bytes = vec![0; len];
            // SAFETY: as for a send.
            let message = unsafe { self.comm.start_receive(from, self.tag, bytes.as_mut_slice().into()) };
            self.receives.push((message, from, bytes));
        }
        let ended = self.receives.extract_if(.., |(message, ..)| message.test().is_some());
        ended.map(|(_, from, bytes)| (from, bytes)).collect()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.sends.is_empty() && self.receives.is_empty()
    }
}

impl Drop for Mailbox {
    /// MPI may still use these buffers.
    fn drop(&mut self) {
        self.sends.drain(..).for_each(std::mem::forget);
        self.receives.drain(..).for_each(std::mem::forget);
    }
}
