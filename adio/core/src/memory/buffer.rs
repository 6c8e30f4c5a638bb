//! The memory side of one access.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::Region;
use super::copy::{address, gather, scatter};
use crate::layout::{Layout, Strip};

/// Bytes that pass from one layout to another wait in a buffer that fits the first-level cache.
const BOUNCE: usize = 16 << 10;
/// For runs this long, a seek in the other layout costs less than a second copy.
const LONG_RUN: u64 = 1024;

/// The program's memory, as a datatype lays it out. Clones share the tree.
#[derive(Clone, Debug)]
pub struct Buffer {
    base: *mut u8,
    layout: Layout,
    data: Range<u64>,
}

// SAFETY: whoever made the buffer lent its bytes to whichever thread uses it.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The bytes of `layout`, whose offsets count from `base`. With a null `base` they are addresses.
    ///
    /// # Safety
    /// Whenever the buffer, a clone or a part is used, those bytes are readable and nobody else writes them. If
    /// anything is copied into it, they are writable and nobody else reads them.
    pub unsafe fn new(base: *mut u8, layout: Layout) -> Self {
        Self { base, data: 0..layout.size(), layout }
    }

    /// A buffer of no bytes.
    pub fn empty() -> Self {
        Self { base: std::ptr::null_mut(), layout: Layout::EMPTY, data: 0..0 }
    }

    /// The bytes of `window` that `data` of `layout` names, where `window` starts at offset `origin`.
    ///
    /// # Safety
    /// As for [`new`](Self::new).
    pub(crate) unsafe fn within(window: Region<'_>, origin: u64, layout: &Layout, data: Range<u64>) -> Self {
        Self { base: window.as_ptr().wrapping_sub(origin as usize), layout: layout.clone(), data }
    }

    /// The number of data bytes.
    pub fn len(&self) -> u64 {
        self.data.end - self.data.start
    }

    /// Whether there are no data bytes.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// The buffer of `data` alone.
    ///
    /// # Panics
    /// If `data` reaches outside the buffer.
    pub fn part(&self, data: Range<u64>) -> Self {
        assert!(data.start <= data.end && data.end <= self.len(), "{data:?} is outside {} bytes", self.len());
        Self { data: self.share(data.start, data.end - data.start), ..self.clone() }
    }

    /// The bytes, if they lie in one run.
    pub fn contiguous(&self) -> Option<Region<'static>> {
        let (offset, adjacent) = if self.is_empty() { (0, 0) } else { self.layout.locate(self.data.start) };
        // SAFETY: the maker's promise covers every use of these bytes.
        (adjacent >= self.len()).then(|| unsafe { Region::from_raw(self.address(offset), self.len() as usize) })
    }

    /// Calls `visit` with all runs in data order, and the address of each strip's first. No byte is touched.
    pub fn for_each_strip(&self, mut visit: impl FnMut(*mut u8, Strip)) {
        self.layout.walk(0, self.data.clone(), &mut |strip: Strip| visit(self.address(strip.offset), strip));
    }

    /// Copies the data into `into`.
    ///
    /// # Panics
    /// Unless `into` is as long as the buffer.
    pub fn pack(&self, into: &mut [u8]) {
        assert_eq!(into.len() as u64, self.len());
        // SAFETY: readable by the maker's word; `into` is exclusive and long enough.
        unsafe { gather(&self.layout, self.data.clone(), self.base, into.as_mut_ptr()) }
    }

    /// Copies `from` into the buffer.
    ///
    /// # Panics
    /// Unless `from` is as long as the buffer.
    pub fn unpack(&self, from: &[u8]) {
        assert_eq!(from.len() as u64, self.len());
        // SAFETY: writable and exclusive by the maker's word; `from` is long enough.
        unsafe { scatter(&self.layout, self.data.clone(), self.base, from.as_ptr()) }
    }

    /// Copies the data into `target`, which is as long.
    pub(crate) fn copy_to(&self, target: &Self) {
        assert_eq!(self.len(), target.len());
        // SAFETY: both makers vouch for their bytes, and every step moves data that both buffers have.
        unsafe {
            if let Some(from) = self.contiguous() {
                scatter(&target.layout, target.data.clone(), target.base, from.as_ptr());
            } else if let Some(to) = target.contiguous() {
                gather(&self.layout, self.data.clone(), self.base, to.as_ptr());
            } else if self.layout.mean_run() >= LONG_RUN.max(target.layout.mean_run()) {
                self.for_each_run(|done, from, len| {
                    scatter(&target.layout, target.share(done, len), target.base, from)
                });
            } else if target.layout.mean_run() >= LONG_RUN {
                target.for_each_run(|done, to, len| gather(&self.layout, self.share(done, len), self.base, to));
            } else {
                let mut bounce = MaybeUninit::<[u8; BOUNCE]>::uninit();
                for done in (0..self.len()).step_by(BOUNCE) {
                    let len = (self.len() - done).min(BOUNCE as u64);
                    gather(&self.layout, self.share(done, len), self.base, bounce.as_mut_ptr().cast());
                    scatter(&target.layout, target.share(done, len), target.base, bounce.as_ptr().cast());
                }
            }
        }
    }

    /// Calls `visit` with the data bytes before each run, its address and its length.
    fn for_each_run(&self, mut visit: impl FnMut(u64, *mut u8, u64)) {
        let mut done = 0;
        self.layout.for_each_run(self.data.clone(), |offset, len| {
            visit(done, self.address(offset), len);
            done += len;
        });
    }

    /// The layout's numbers for `len` of the buffer's data bytes, from `start` on.
    fn share(&self, start: u64, len: u64) -> Range<u64> {
        self.data.start + start..self.data.start + start + len
    }

    fn address(&self, offset: i64) -> *mut u8 {
        address(self.base, offset)
    }
}
