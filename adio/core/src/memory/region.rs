//! A bounds-checked stretch of raw memory.

use std::marker::PhantomData;
use std::ops::Range;

/// Bytes that other threads and processes can reach too, so that no Rust reference may cover them as a whole.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    start: *mut u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

// SAFETY: a region is only an address; each access to its bytes is `unsafe` and answers for its own races.
unsafe impl Send for Region<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region<'_> {}

impl<'a> Region<'a> {
    /// The `len` bytes at `start`.
    ///
    /// # Safety
    /// They stay mapped for `'a`, and writable if anything is copied into the region.
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        let start = if len == 0 { std::ptr::dangling_mut() } else { start };
        Self { start, len, memory: PhantomData }
    }

    /// The address of the first byte.
    pub fn as_ptr(self) -> *mut u8 {
        self.start
    }

    /// The number of bytes.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// A part of the region.
    ///
    /// # Panics
    /// If `range` reaches outside it.
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside {} bytes", self.len);
        Self { start: self.start.wrapping_add(range.start), len: range.len(), memory: PhantomData }
    }

    /// The bytes, to read.
    ///
    /// # Safety
    /// Nobody writes them while the slice lives.
    pub unsafe fn as_slice(self) -> &'a [u8] {
        // SAFETY: mapped for `'a`, and unchanging by the caller's word.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// The bytes, to write.
    ///
    /// # Safety
    /// They are writable, and nobody else touches them while the slice lives.
    pub unsafe fn as_mut_slice(self) -> &'a mut [u8] {
        // SAFETY: mapped for `'a`, and exclusive by the caller's word.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<'a> From<&'a mut [u8]> for Region<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), memory: PhantomData }
    }
}
