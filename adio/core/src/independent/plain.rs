//! A call for each run of the file. It works for any access on any store.

use std::ops::Range;

use super::state::{Independent, in_pieces};
use crate::access::Access;
use crate::driver::Handle;
use crate::layout::Footprint;
use crate::memory::Region;
use crate::route::REMOTE_CALL;
use crate::stats::{Event, Phase};
use crate::sync::side_by_side;
use crate::{Direction, Result};

const LANES: u64 = 4;
/// So many calls pay for a thread.
const RUNS_A_LANE: u64 = 16;

impl Independent<'_> {
    pub(super) fn plain(&mut self, access: &Access) -> Result<u64> {
        let file = &access.file;
        if access.direction == Direction::Write {
            let has_small_runs = file.run_count() >= LANES * RUNS_A_LANE && file.len() / file.run_count() < REMOTE_CALL;
            if has_small_runs && !self.conditions.store.cheap_calls && self.store.cache().is_none() {
                self.store.stats().count(Event::SingleRun, file.run_count());
            }
            if has_small_runs && self.conditions.store.parallel_calls && file.is_ordered() {
                return self.side_by_side(access);
            }
        }
        self.in_order(access)
    }

    /// Each call waits for the network, so several threads make them.
    fn side_by_side(&mut self, write: &Access) -> Result<u64> {
        let (store, len) = (self.store, write.file.len());
        let mut hints = self.conditions.hints.clone();
        hints.ind_wr_buffer_size.0 = hints.ind_wr_buffer_size.0.div_ceil(LANES);
        self.scratch = Vec::new();
        let lane = |lane: u64| {
            let part = write.part(len / LANES * lane..if lane + 1 == LANES { len } else { len / LANES * (lane + 1) });
            Independent::new(store, &hints).in_order(&part)
        };
        side_by_side(LANES, lane).into_iter().sum()
    }

    fn in_order(&mut self, access: &Access) -> Result<u64> {
        let store = self.store;
        if let Some(memory) = access.memory.contiguous() {
            // SAFETY: a buffer's bytes are its access's to use.
            return unsafe { call_for_runs(store, access.direction, &access.file, memory) };
        }
        let step = self.buffer_size(access.direction);
        let carry = |data| {
            let piece = access.part(data);
            if piece.memory.contiguous().is_some() { self.in_order(&piece) } else { self.staged(&piece) }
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
    if let Some(cache) = store.cache().filter(|_| direction == Direction::Write && file.run_count() > 1)
        // SAFETY: by the caller's word.
        && cache.write_packed(file, unsafe { memory.as_slice() })?
    {
        return Ok(file.len());
    }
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
