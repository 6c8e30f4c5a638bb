//! The one format of all that travels between ranks. They run the same build, so it needs no versions.

use serde::{Deserialize, Serialize};

/// `value` as bytes, for another process.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("adio's types have no part that cannot be serialised")
}

/// The inverse of [`encode`]. `None` for bytes that it did not make.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    decode_start(bytes).filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
}

/// The value that `bytes` start with, and the rest.
pub fn decode_start<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).ok()
}
