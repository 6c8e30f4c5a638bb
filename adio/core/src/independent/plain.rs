//! A call for each run of the file. It works for any access on any store.

use std::ops::Range;

use super::state::{Independent, in_pieces};
use crate::access::Access;
use crate::driver::Handle;
use crate::layout::Footprint;
use crate::memory::Region;
use crate::stats::Phase;
use crate::{Direction, Result};

impl Independent<'_> {
    pub(super) fn plain(&mut self, access: &Access) -> Result<u64> {
        let store = self.store;
        if let Some(memory) = access.memory.contiguous() {
            // SAFETY: a buffer's bytes are its access's to use.
            return unsafe { call_for_runs(store, access.direction, &access.file, memory) };
        }
        let step = self.buffer_size(access.direction);
        let carry = |data| {
            let piece = access.part(data);
            if piece.memory.contiguous().is_some() { self.plain(&piece) } else { self.staged(&piece) }
        };
        in_pieces(access.file.len(), |start| start + step, carry)
    }

    /// Scattered memory is packed, so that it does not multiply the calls.
    fn staged(&mut self, access: &Access) -> Result<u64> {
        let store = self.store;
        let packed = self.scratch(access.file.len());
        if access.direction == Direction::Write {
            let _copying = store.stats().span(Phase::Copy);
            access.memory.pack(packed);
        }
        // SAFETY: the region comes from an exclusive slice.
        let moved = unsafe { call_for_runs(store, access.direction, &access.file, Region::from(&mut *packed)) }?;
        if access.direction == Direction::Read {
            let _copying = store.stats().span(Phase::Copy);
            access.memory.part(0..moved).unpack(&packed[..moved as usize]);
        }
        Ok(moved)
    }
}

/// # Safety
/// Nobody else writes `memory`. For a read, it is writable and nobody else reads it.
unsafe fn call_for_runs(store: &dyn Handle, direction: Direction, file: &Footprint, memory: Region<'_>) -> Result<u64> {
    let mut moved = 0;
    let finished = while_runs(file, |run| {
        let bytes = memory.part(moved..moved + (run.end - run.start) as usize);
        let count = match direction {
            // SAFETY: by the caller's word.
            Direction::Read => store.read_at(run.start, unsafe { bytes.as_mut_slice() })?,
            // SAFETY: by the caller's word.
            Direction::Write => store.write_at(run.start, unsafe { bytes.as_slice() }).map(|()| bytes.len())?,
        };
        moved += count;
        Ok(count == bytes.len())
    });
    finished.map(|()| moved as u64)
}

/// Calls `visit` with each maximal run, for as long as it answers true.
fn while_runs(file: &Footprint, mut visit: impl FnMut(Range<u64>) -> Result<bool>) -> Result<()> {
    let mut pending = 0..0;
    let mut going = Ok(true);
    file.for_each_strip(|strip| {
        for index in 0..strip.count as i64 {
            if !matches!(going, Ok(true)) {
                return;
            }
            let start = (strip.offset + index * strip.stride) as u64;
            if start != pending.end {
                let run = std::mem::replace(&mut pending, start..start);
                if !run.is_empty() {
                    going = visit(run);
                }
            }
            pending.end += strip.len;
        }
    });
    if going? && !pending.is_empty() {
        visit(pending)?;
    }
    Ok(())
}
