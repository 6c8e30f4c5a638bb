//! Memory that Rust does not own: the program's buffers, shared segments and mapped files.

mod buffer;
mod copy;
mod kernels;
mod region;

pub use buffer::Buffer;
pub use region::Region;

/// `len` bytes of `scratch`, which grows to hold them. What they hold is left over.
#[doc(hidden)]
pub fn room(scratch: &mut Vec<u8>, len: u64) -> &mut [u8] {
    if (scratch.len() as u64) < len {
        // Freed first, so that the two never add up.
        *scratch = Vec::new();
        *scratch = vec![0; len as usize];
    }
    &mut scratch[..len as usize]
}
