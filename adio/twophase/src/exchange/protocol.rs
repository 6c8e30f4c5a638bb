//! What an exchange asks of its driver, what it hears back, and what it says to other ranks.

use std::ops::Range;

use adio_core::memory::Region;
use adio_core::{Direction, Result};
use serde::{Deserialize, Serialize};

use super::chunk_io::ChunkIo;
use super::contribution::Contribution;
use crate::node::Extents;

/// Something for the driver to start. Actions start in order, and may end in any.
pub enum ExchangeAction {
    /// `MPI_Issend`: it ends only once the receiver has taken it, so that no sender can flood an aggregator.
    Send(Packet),
    /// `MPI_Irecv`.
    Receive(Packet),
    /// `MPI_Iprobe` for a message from this rank, or from any, again and again until there is one.
    Probe(Option<usize>, Tag),
    /// Drop all probes, and `MPI_Cancel` all receives. Each of those still ends in an [`ExchangeEvent::Received`].
    Cancel,
    /// `MPI_Iallreduce` with `MPI_MAX`.
    Reduce(Vec<u64>),
    /// Tell the store which chunks this aggregator may serve, in order. It has no event.
    LockAhead(Direction, Box<dyn Iterator<Item = Range<u64>> + Send>),
    /// Read or write one of this aggregator's chunks.
    Serve(ChunkIo),
    /// Aggregation would not pay: carry out this rank's own access.
    Independent(Contribution),
    /// Some rank has news, so what this one has read may be out of date. It has no event.
    Invalidate,
    /// This aggregator has written its last chunk: make its writes reach the server.
    Publish,
}

/// The end of an [`ExchangeAction`].
pub enum ExchangeEvent {
    /// The receiver has taken the packet.
    Sent(Packet),
    /// The packet holds so many bytes.
    Received(Packet, usize),
    /// A message from this rank, of so many bytes, waits to be received.
    Probed(usize, Tag, usize),
    /// The maximum of each word over all ranks.
    Reduced(Vec<u64>),
    /// What [`ChunkIo::run`] returned for this round.
    Served(u64, Result<u64>),
    /// The bytes that the independent access moved.
    Transferred(Result<u64>),
    /// The aggregator's writes have reached the server.
    Published(Result<()>),
}

/// The kinds of message. Those of one sender and kind are matched in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    /// To an aggregator: the first round in which the sender has a piece for it.
    Hello,
    /// To an aggregator: where a piece lies, and the round of the sender's next.
    Header,
    /// A piece's bytes, in either direction.
    Data,
    /// Some rank cannot go on.
    Abort,
    /// Not of an exchange: a cache's pending writes, for their second copy.
    Partner,
    /// Nor this: requests for bytes that a node reads ahead for all, and their replies.
    JointRead,
}

impl Tag {
    pub(super) const ALL: [Self; 4] = [Self::Hello, Self::Header, Self::Data, Self::Abort];
}

/// A message with its buffer. The driver holds it while it is under way, so nothing that befalls the exchange can
/// free memory that MPI is using.
pub struct Packet {
    /// The rank at the other end.
    pub peer: usize,
    /// The kind of message.
    pub tag: Tag,
    /// Which piece the bytes belong to.
    pub(super) piece: usize,
    pub(super) staging: Vec<u8>,
    /// The program's own memory, which then takes the place of `staging`.
    pub(super) lent: Option<Region<'static>>,
}

impl Packet {
    pub(super) fn new(peer: usize, tag: Tag, staging: Vec<u8>) -> Self {
        Self { peer, tag, piece: 0, staging, lent: None }
    }

    /// The buffer. It stays where it is when the packet moves.
    pub fn bytes(&mut self) -> Region<'_> {
        self.lent.unwrap_or_else(|| self.staging.as_mut_slice().into())
    }
}

/// What a [`Tag::Header`] holds. The footprint of a rank's own piece follows it.
#[derive(Serialize, Deserialize)]
pub(super) struct PieceHeader {
    pub(super) round: u64,
    /// The round of the sender's next piece for the same aggregator.
    pub(super) next_round: Option<u64>,
    /// The bytes of a piece that a node has pooled.
    pub(super) pooled: Option<Extents>,
}
