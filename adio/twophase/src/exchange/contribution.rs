//! What one rank brings to a collective call.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::{Access, Source};
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::{Buffer, room};
use adio_core::{Direction, MIB, Result};

/// What a rank that moves its own bytes takes from a source at a time.
const PART: u64 = 4 * MIB;

/// One rank's bytes.
#[derive(Clone)]
pub enum Contribution {
    /// They lie in memory.
    InMemory(Access),
    /// A write whose bytes are fetched a piece at a time, as their chunks come up. It may be larger than memory.
    FromSource(Footprint, Arc<dyn Source>),
}

impl From<Access> for Contribution {
    fn from(access: Access) -> Self {
        Self::InMemory(access)
    }
}

impl Contribution {
    pub(super) fn direction(&self) -> Direction {
        match self {
            Self::InMemory(access) => access.direction,
            Self::FromSource(..) => Direction::Write,
        }
    }

    pub(super) fn file(&self) -> &Footprint {
        let (Self::InMemory(Access { file, .. }) | Self::FromSource(file, _)) = self;
        file
    }

    /// Has the rank move its own bytes, by calls of `transfer`. Returns their count.
    ///
    /// # Safety
    /// Nothing uses an access after the call of `transfer` that has got it.
    pub unsafe fn move_alone(&self, mut transfer: impl FnMut(&Access) -> Result<u64>) -> Result<u64> {
        let Self::InMemory(access) = self else {
            let (len, mut scratch) = (self.file().len(), Vec::new());
            let parts = (0..len).step_by(PART as usize).map(|start| start..len.min(start + PART));
            // SAFETY: by the caller's word.
            return parts.map(|data| unsafe { self.with_part(data, &mut scratch, &mut transfer) }?).sum();
        };
        transfer(access)
    }

    /// Runs `work` on the access to `data` alone, whose memory may be `scratch`.
    ///
    /// # Safety
    /// Nothing uses that access afterwards.
    pub(super) unsafe fn with_part<T>(
        &self,
        data: Range<u64>,
        scratch: &mut Vec<u8>,
        work: impl FnOnce(&Access) -> T,
    ) -> Result<T> {
        match self {
            Self::InMemory(access) => Ok(work(&access.part(data))),
            Self::FromSource(file, source) => {
                let file = file.part(data);
                let packed = room(scratch, file.len());
                source.pack(&file, packed)?;
                // SAFETY: `packed` is exclusive, as long as `file`, and by the caller's word outlives the access.
                let memory = unsafe { Buffer::new(packed.as_mut_ptr(), Layout::run(0, file.len())?) };
                Ok(work(&Access { direction: Direction::Write, file, memory }))
            }
        }
    }
}
