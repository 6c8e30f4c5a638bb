//! What the engine needs from MPI, and the messages that it sends.

use crate::access::Access;
use crate::layout::Footprint;
use crate::layout::Layout;
use crate::memory::{Buffer, Region};
use crate::{Direction, Result};

/// The kinds of message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tag {
    /// To an aggregator: the first round in which the sender has a piece for it.
    Hello,
    /// To an aggregator: where a piece lies, and the round of the sender's next.
    Header,
    /// A piece's bytes, in either direction.
    Data,
}

/// Messages between the ranks of a file. Those of one sender and tag arrive in order. A network that fails ends
/// the job, since a collective cannot be left halfway.
pub trait Network {
    /// This process's rank.
    fn rank(&self) -> usize;

    /// Replaces each word by its maximum over all ranks.
    fn maximum(&self, words: &mut [u64]);

    /// Gives every rank the `bytes` of `root`.
    fn broadcast(&self, root: usize, bytes: &mut Vec<u8>);

    /// Starts a barrier.
    fn start_barrier(&self) -> Box<dyn InFlight>;

    /// Starts a send that ends only once the receiver has taken it, so that no sender can flood an aggregator.
    ///
    /// # Safety
    /// `bytes` stay valid and unchanged until the message has ended.
    unsafe fn start_send(&self, to: usize, tag: Tag, bytes: Region<'_>) -> Box<dyn InFlight>;

    /// Starts to receive at most `into.len()` bytes.
    ///
    /// # Safety
    /// `into` stays valid, and is left alone, until the message has ended.
    unsafe fn start_receive(&self, from: usize, tag: Tag, into: Region<'_>) -> Box<dyn InFlight>;

    /// Takes a message that has arrived, from one rank or from any, and says whose it is.
    fn try_receive(&self, from: Option<usize>, tag: Tag) -> Option<(usize, Vec<u8>)>;
}

/// A message or barrier under way.
pub trait InFlight {
    /// Whether it has ended, and for a receive with how many bytes. Keeps answering once it has.
    fn test(&mut self) -> Option<usize>;
}

/// The round of a sender that has no more pieces.
pub(super) const NEVER: u64 = u64::MAX;

pub(super) fn encode_header(next_round: u64, piece: &Footprint) -> Vec<u8> {
    let mut header = next_round.to_le_bytes().to_vec();
    piece.encode(&mut header);
    header
}

pub(super) fn decode_header(header: &[u8]) -> (u64, Result<Footprint>) {
    (decode_round(header), Footprint::decode(&header[size_of::<u64>()..]))
}

pub(super) fn decode_round(message: &[u8]) -> u64 {
    u64::from_le_bytes(*message.first_chunk().expect("every message to an aggregator starts with a round"))
}

/// A message with the bytes that it is sent from or received into, unless those are borrowed.
pub(super) struct Message {
    message: Box<dyn InFlight>,
    pub(super) bytes: Vec<u8>,
}

impl Message {
    pub(super) fn send(network: &dyn Network, to: usize, tag: Tag, mut bytes: Vec<u8>) -> Self {
        // SAFETY: the message keeps the bytes, which do not move with it, and is dropped only after it has arrived.
        Self { message: unsafe { network.start_send(to, tag, bytes.as_mut_slice().into()) }, bytes }
    }

    pub(super) fn receive(network: &dyn Network, from: usize, mut bytes: Vec<u8>) -> Self {
        // SAFETY: as in `send`.
        Self { message: unsafe { network.start_receive(from, Tag::Data, bytes.as_mut_slice().into()) }, bytes }
    }

    pub(super) fn borrowing(message: Box<dyn InFlight>) -> Self {
        Self { message, bytes: Vec::new() }
    }

    pub(super) fn arrived(&mut self) -> Option<usize> {
        self.message.test()
    }
}

/// Keeps what one rank has in flight within bounds, and reuses its staging buffers.
pub(super) struct Budget {
    bytes_left: i64,
    messages_left: usize,
    spares: Vec<Vec<u8>>,
}

impl Budget {
    pub(super) fn new(bytes: u64) -> Self {
        Self { bytes_left: bytes as i64, messages_left: 64, spares: Vec::new() }
    }

    /// The last message may overdraw the budget, so one of any size can always go.
    pub(super) fn has_room(&self) -> bool {
        self.bytes_left > 0 && self.messages_left > 0
    }

    pub(super) fn spend(&mut self, bytes: u64) {
        self.bytes_left -= bytes as i64;
        self.messages_left -= 1;
    }

    pub(super) fn refund(&mut self, bytes: u64, message: Message) {
        self.bytes_left += bytes as i64;
        self.messages_left += 1;
        if message.bytes.capacity() > 0 && self.spares.len() < 4 {
            self.spares.push(message.bytes);
        }
    }

    /// A buffer of `len` bytes. A spare that is much too large stays behind: the budget counts lengths.
    pub(super) fn buffer(&mut self, len: u64) -> Vec<u8> {
        let len = len as usize;
        let fitting = self.spares.iter().rposition(|spare| spare.capacity() <= 2 * len);
        let mut buffer = fitting.map(|index| self.spares.swap_remove(index)).unwrap_or_default();
        buffer.resize(len, 0);
        buffer
    }
}

/// Copies a piece between its packed `bytes` and `window`, which holds the file from `origin` on.
///
/// # Safety
/// As for [`Access::copy`].
pub(super) unsafe fn copy_packed(
    direction: Direction,
    file: Footprint,
    bytes: &mut [u8],
    window: Region<'_>,
    origin: u64,
) {
    assert_eq!(file.len(), bytes.len() as u64);
    let packed = Layout::run(0, file.len()).expect("a slice's length is a valid run");
    // SAFETY: the buffer is `bytes`, which outlive the copy; the window is the caller's to answer for.
    unsafe { Access { direction, file, memory: Buffer::new(bytes.as_mut_ptr(), packed) }.copy(window, origin) }
}
