//! The one format of all that travels between ranks. They run the same build, so it needs no versions.

use serde::{Deserialize, Serialize};

/// `value` as bytes, for another process.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("adio's types have no part that cannot be serialised")
}

/// The inverse of [`encode`]. `None` for bytes that it did not make.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::take_from_bytes(bytes).ok().filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
}
