//! MPI's promises and no more: messages of one sender and tag do not overtake each other, a synchronous send ends
//! after it has met its receive, and a reduction ends after all ranks have entered it.

use std::collections::{BTreeMap, VecDeque};

use crate::{ExchangeEvent, Packet, Tag};

/// The receiver, the tag and the sender.
pub(super) type Address = (usize, Tag, usize);

#[derive(Default)]
struct Channel {
    sends: VecDeque<Packet>,
    /// How many of the sends the receiver can see.
    arrived: usize,
    receives: VecDeque<Packet>,
}

#[derive(Default)]
pub(super) struct Wire {
    channels: BTreeMap<Address, Channel>,
    reduction: Vec<Vec<u64>>,
    /// What has ended and for which rank, who has not heard of it yet.
    pub(super) ended: Vec<(usize, ExchangeEvent)>,
}

impl Wire {
    /// The message stays in transit until it is made to [`arrive`](Self::arrive).
    pub(super) fn send(&mut self, from: usize, packet: Packet) -> Address {
        let address = (packet.peer, packet.tag, from);
        self.channels.entry(address).or_default().sends.push_back(packet);
        address
    }

    pub(super) fn arrive(&mut self, address: Address) {
        self.channels.get_mut(&address).unwrap().arrived += 1;
        self.deliver(address);
    }

    pub(super) fn receive(&mut self, to: usize, packet: Packet) {
        let address = (to, packet.tag, packet.peer);
        self.channels.entry(address).or_default().receives.push_back(packet);
        self.deliver(address);
    }

    fn deliver(&mut self, address @ (to, _, from): Address) {
        let channel = self.channels.get_mut(&address).unwrap();
        if channel.arrived > 0
            && let Some(mut received) = channel.receives.pop_front()
        {
            channel.arrived -= 1;
            let mut sent = channel.sends.pop_front().unwrap();
            let len = sent.bytes().len();
            // SAFETY: both sides have lent their bytes, and the workload keeps them to the end of the run.
            unsafe { received.bytes().part(0..len).as_mut_slice().copy_from_slice(sent.bytes().as_slice()) };
            self.ended.extend([(from, ExchangeEvent::Sent(sent)), (to, ExchangeEvent::Received(received, len))]);
        }
    }

    pub(super) fn probe(&mut self, to: usize, from: Option<usize>, tag: Tag) -> Option<ExchangeEvent> {
        let mut channels =
            self.channels.range_mut((to, tag, from.unwrap_or(0))..=(to, tag, from.unwrap_or(usize::MAX)));
        let (&(.., from), channel) = channels.find(|(_, channel)| channel.arrived > 0)?;
        Some(ExchangeEvent::Probed(from, tag, channel.sends[0].bytes().len()))
    }

    pub(super) fn cancel(&mut self, to: usize) {
        for (_, channel) in self.channels.range_mut((to, Tag::Hello, 0)..(to + 1, Tag::Hello, 0)) {
            self.ended.extend(channel.receives.drain(..).map(|packet| (to, ExchangeEvent::Received(packet, 0))));
        }
    }

    pub(super) fn reduce(&mut self, words: Vec<u64>, ranks: usize) {
        assert!(self.reduction.first().is_none_or(|first| first.len() == words.len()), "the ranks are out of step");
        self.reduction.push(words);
        if self.reduction.len() == ranks {
            let greater = |a: Vec<u64>, b: Vec<u64>| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect();
            let maxima = self.reduction.drain(..).reduce(greater).unwrap();
            self.ended.extend((0..ranks).map(|rank| (rank, ExchangeEvent::Reduced(maxima.clone()))));
        }
    }
}
