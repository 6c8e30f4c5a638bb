//! Data sieving: one call for many runs and the holes between them.

use std::ops::Range;

use super::state::{Independent, in_pieces};
use crate::access::Access;
use crate::driver::{Capabilities, Handle};
use crate::hints::Toggle;
use crate::layout::{Footprint, Layout};
use crate::memory::Buffer;
use crate::route::{REMOTE_CALL, Route};
use crate::stats::Phase;
use crate::{Direction, Result};

/// The bytes that take as long to move as one more call does.
pub fn call_cost(store: Capabilities) -> u64 {
    if store.cheap_calls { 4 << 10 } else { REMOTE_CALL }
}

/// [`Handle::read_modify_write`] for ordered `runs` of `window`, which holds the file's bytes from `origin` on.
///
/// # Panics
/// If a run lies outside the window.
pub fn rewrite(
    store: &dyn Handle,
    runs: &[Range<u64>],
    window: &[u8],
    origin: u64,
    scratch: &mut Vec<u8>,
) -> Result<bool> {
    let layout = Layout::of_runs(runs.iter().map(|run| (run.start.into(), (run.end - run.start).into())))?;
    let (file, in_window) = (Footprint::new(&layout)?, layout.shifted(-(origin as i64))?);
    assert!(in_window.bounds().start >= 0 && in_window.bounds().end <= window.len() as i64);
    // SAFETY: the runs lie in the window, which a write only reads, and the access ends with this call.
    let memory = unsafe { Buffer::new(window.as_ptr().cast_mut(), in_window) };
    store.read_modify_write(&Access { direction: Direction::Write, file, memory }, scratch)
}

impl Independent<'_> {
    /// Sieves, or makes a call for each run.
    pub(super) fn by_calls(&mut self, access: &Access) -> Result<u64> {
        if self.unmapped_route(access) == Route::Sieve { self.sieved(access) } else { self.plain(access) }
    }

    fn call_cost(&self) -> u64 {
        call_cost(self.conditions.store)
    }

    pub(super) fn sieved(&mut self, access: &Access) -> Result<u64> {
        let (file, limit, large_hole) = (&access.file, self.buffer_size(access.direction), self.call_cost());
        if file.is_ordered() {
            let end_of = |start| cluster_end(file, start, limit, large_hole);
            return in_pieces(file.len(), end_of, |data| self.cluster(&access.part(data)));
        }
        if file.span() <= limit {
            return self.cluster(access);
        }
        // Halving ends in parts that are ordered or close together.
        let half = file.len().div_ceil(2);
        in_pieces(file.len(), |start| start + half, |data| self.by_calls(&access.part(data)))
    }

    /// Moves an access whose bounds fit the buffer.
    fn cluster(&mut self, access: &Access) -> Result<u64> {
        let file = &access.file;
        let saved_calls = file.run_count() - 1;
        let pays = file.span().saturating_sub(file.len()) <= saved_calls.saturating_mul(self.call_cost());
        if saved_calls == 0 || !(pays || self.conditions.hints.sieving(access.direction) == Toggle::Enable) {
            return self.plain(access);
        }
        match access.direction {
            Direction::Read => self.read_across(access),
            Direction::Write if self.store.read_modify_write(access, &mut self.scratch)? => Ok(file.len()),
            Direction::Write => self.plain(access),
        }
    }

    fn read_across(&mut self, access: &Access) -> Result<u64> {
        let (store, origin) = (self.store, access.file.bounds().start);
        let window = self.scratch(access.file.span());
        let filled = store.read_at(origin, window)?;
        let moved = access.file.bytes_below(origin + filled as u64);
        let _copying = store.stats().span(Phase::Copy);
        // SAFETY: the window is an exclusive slice.
        unsafe { access.part(0..moved).copy(window[..filled].as_mut().into(), origin) };
        Ok(moved)
    }
}

/// Where the data from `start` on has spread over `limit` bytes of the file, or meets a large hole. Probing at
/// intervals of `large_hole` finds every hole of twice that size, at a cost that does not grow with the runs.
pub(super) fn cluster_end(file: &Footprint, start: u64, limit: u64, large_hole: u64) -> u64 {
    let origin = file.offset_of(start);
    // Windows on one grid: interleaved writers then wait for each other only in the same window.
    let end = if file.bounds().end - origin <= limit { origin + limit } else { (origin + 1).next_multiple_of(limit) };
    for probe in (origin + large_hole..end).step_by(large_hole as usize) {
        let below = file.bytes_below(probe);
        if below == file.len() || file.offset_of(below) - file.offset_of(below - 1) > 2 * large_hole {
            return below;
        }
    }
    file.bytes_below(end)
}
