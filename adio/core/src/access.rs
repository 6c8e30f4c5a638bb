//! One read or write: which bytes of memory go with which bytes of the file.

use std::ops::Range;

use crate::layout::Footprint;
use crate::memory::{Buffer, Region};
use crate::{Direction, Result};

/// Has the bytes of a write that do not lie in memory.
pub trait Source: Send + Sync {
    /// Fills `into` with the bytes for `file`, which is ordered and as long.
    fn pack(&self, file: &Footprint, into: &mut [u8]) -> Result<()>;
}

/// What every read and write call comes down to. Both sides have the same length.
#[derive(Clone, Debug)]
pub struct Access {
    /// Which way the bytes move.
    pub direction: Direction,
    /// Where they lie in the file.
    pub file: Footprint,
    /// Where they lie in memory.
    pub memory: Buffer,
}

impl Access {
    /// The access to `data` alone.
    ///
    /// # Panics
    /// If `data` reaches outside the access.
    pub fn part(&self, data: Range<u64>) -> Self {
        Self { direction: self.direction, file: self.file.part(data.clone()), memory: self.memory.part(data) }
    }

    /// Puts a write's bytes into `window`, which holds the file's bytes from `origin` on, and leaves the others.
    ///
    /// # Panics
    /// If the access reaches outside `window`.
    pub fn overlay(&self, window: &mut [u8], origin: u64) {
        // SAFETY: the window is an exclusive slice.
        unsafe { self.copy(window.into(), origin) }
    }

    /// Copies to (for a write) or from (for a read) `window`, which holds the file's bytes from `origin` on.
    /// The bytes between the access's own are not touched.
    ///
    /// # Safety
    /// Nobody else writes the access's bytes of `window` meanwhile. For a write, they are writable and nobody
    /// reads them.
    ///
    /// # Panics
    /// If the access reaches outside `window`.
    pub unsafe fn copy(&self, window: Region<'_>, origin: u64) {
        if self.file.is_empty() {
            return;
        }
        let (bounds, held) = (self.file.bounds(), origin..origin.saturating_add(window.len() as u64));
        assert!(held.start <= bounds.start && bounds.end <= held.end, "{bounds:?} is outside {held:?}");
        let (layout, data) = self.file.tree();
        // SAFETY: the bytes lie in `window`, for which the caller answers, and `file` ends with this call.
        let file = unsafe { Buffer::within(window, origin, layout, data) };
        match self.direction {
            Direction::Read => file.copy_to(&self.memory),
            Direction::Write => self.memory.copy_to(&file),
        }
    }
}
