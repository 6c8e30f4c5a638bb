//! What an aggregator wants of the store for one chunk.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::{Buffer, Region};
use adio_core::{Direction, Result, catch_panic};

use super::schedule::{Chunk, Schedule};
use crate::node::Arena;

/// Bounds the memory that describes a write: a chunk may have a million stretches.
const STRETCHES_A_WRITE: usize = 1 << 16;

/// The I/O of one chunk, for any thread to run. It keeps the buffer alive.
pub struct ChunkIo {
    direction: Direction,
    arena: Arc<Arena>,
    chunk: Chunk,
    least_size: u64,
    /// After a failure the store is spared, but the slot still goes through its states.
    has_failed: bool,
}

impl ChunkIo {
    pub(super) fn new(schedule: &Schedule, chunk: Chunk, has_failed: bool) -> Self {
        let Schedule { direction, least_size, .. } = *schedule;
        Self { direction, arena: schedule.arena().clone(), chunk, least_size, has_failed }
    }

    /// The aggregator's round.
    pub fn round(&self) -> u64 {
        self.chunk.round
    }

    /// Whether the chunk is read or written.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// Calls `read` once with an offset, or `write` with the bytes that were claimed. Returns the offset at which
    /// the file ended, or `u64::MAX`. A panic becomes an error.
    pub fn run(
        self,
        read: impl FnOnce(u64, &mut [u8]) -> Result<usize>,
        write: impl FnMut(&Access) -> Result<u64>,
    ) -> Result<u64> {
        match self.direction {
            Direction::Read => self.read(read),
            Direction::Write => catch_panic(|| self.write(write)),
        }
    }

    fn write(&self, mut write: impl FnMut(&Access) -> Result<u64>) -> Result<u64> {
        let slot = self.chunk.slot(&self.arena);
        let extents = self.chunk.coverage(&self.arena).take(&slot.state.bounds());
        let mut stretches = extents.stretches().take_while(|_| !self.has_failed).peekable();
        while stretches.peek().is_some() {
            let some: Vec<_> = stretches.by_ref().take(STRETCHES_A_WRITE).collect();
            let runs = Layout::of_runs(some.into_iter().map(|run| (run.start.into(), (run.end - run.start).into())))?;
            // SAFETY: the claims lie within the slot. Every rank has moved past this round, and none gets the slot
            // again before it is released.
            let memory = unsafe { Buffer::new(slot.bytes.as_ptr(), runs.shifted(-(self.chunk.origin as i64))?) };
            write(&Access { direction: Direction::Write, file: Footprint::new(&runs)?, memory })?;
        }
        Ok(u64::MAX)
    }

    fn read(&self, read: impl FnOnce(u64, &mut [u8]) -> Result<usize>) -> Result<u64> {
        let state = self.chunk.slot(&self.arena).state;
        let wanted = state.bounds();
        let valid_end = catch_panic(|| {
            if self.has_failed {
                return Ok(wanted.start);
            }
            // SAFETY: no rank looks at the slot's bytes before it is marked as filled.
            let bytes = unsafe { self.bytes(&wanted).as_mut_slice() };
            let count = read(wanted.start, bytes)?;
            let valid_end = (wanted.start + count as u64).max(self.least_size.min(wanted.end));
            bytes[count..(valid_end - wanted.start) as usize].fill(0);
            Ok(valid_end)
        });
        state.fill(*valid_end.as_ref().unwrap_or(&wanted.start));
        valid_end.map(|valid_end| if valid_end < wanted.end { valid_end } else { u64::MAX })
    }

    /// Where the buffer holds a range of the file.
    fn bytes(&self, range: &Range<u64>) -> Region<'_> {
        let within = |offset: u64| (offset - self.chunk.origin) as usize;
        self.chunk.slot(&self.arena).bytes.part(within(range.start)..within(range.end))
    }
}
