//! What a reader and a node's server say to each other.

use adio_core::layout::Footprint;
use adio_core::wire;

pub(super) enum Letter {
    /// For these bytes, which lie in one block, under a number of the reader's choice.
    Request(u64, Footprint),
    /// As many of them as the server can supply, packed.
    Reply(u64, Vec<u8>),
}

/// It comes last, so that a reply's bytes stay where they are.
type Trailer = ([u8; 8], bool);
pub(super) const TRAILER_LEN: usize = size_of::<Trailer>();

impl Letter {
    pub(super) fn encode(self) -> Vec<u8> {
        let (mut bytes, is_reply) = (Vec::new(), matches!(self, Self::Reply(..)));
        let (Self::Request(number, _) | Self::Reply(number, _)) = self;
        match self {
            Self::Request(_, file) => file.encode(&mut bytes),
            Self::Reply(_, packed) => bytes = packed,
        }
        bytes.extend(wire::encode(&(number.to_le_bytes(), is_reply)));
        bytes
    }

    pub(super) fn decode(mut bytes: Vec<u8>) -> Option<Self> {
        let (number, is_reply): Trailer = wire::decode(&bytes.split_off(bytes.len().checked_sub(TRAILER_LEN)?))?;
        let number = u64::from_le_bytes(number);
        Some(if is_reply { Self::Reply(number, bytes) } else { Self::Request(number, Footprint::decode(&bytes).ok()?) })
    }
}
