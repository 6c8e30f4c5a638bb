//! The pieces that a rank copies itself, in its node's shared buffers: those for the node's aggregators, and those
//! that the node pools for other nodes.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::layout::Footprint;
use adio_core::{Direction, Result};

use super::contribution::Contribution;
use super::schedule::{Chunk, POOL_SLOTS, Schedule};
use crate::plans::Piece;

pub(super) struct LocalPieces {
    pieces: Vec<Piece>,
    /// How many pieces have been written, or asked for.
    offered: usize,
    /// How many are finished with.
    taken: usize,
    scratch: Vec<u8>,
}

impl LocalPieces {
    pub(super) fn new(schedule: &Schedule, pieces: Vec<Piece>) -> Self {
        let local_pieces = Self { pieces, offered: 0, taken: 0, scratch: Vec::new() };
        local_pieces.publish(schedule);
        local_pieces
    }

    pub(super) fn is_done(&self) -> bool {
        self.taken == self.pieces.len()
    }

    /// Moves every piece that can move, and returns whether there was one.
    pub(super) fn advance(&mut self, schedule: &Schedule, access: &Contribution) -> Result<bool> {
        let mut advanced = false;
        while self.offer(schedule, access)? || self.take(schedule, access)? {
            self.publish(schedule);
            advanced = true;
        }
        Ok(advanced)
    }

    fn offer(&mut self, schedule: &Schedule, access: &Contribution) -> Result<bool> {
        let Some((data, chunk)) = self.next_to_offer(schedule) else { return Ok(false) };
        if schedule.direction == Direction::Write {
            self.copy(schedule, access, data.clone(), chunk)?;
        }
        schedule.claim(chunk, &access.file().part(data));
        self.offered += 1;
        Ok(true)
    }

    /// The next piece's data bytes, once its chunk has a buffer.
    fn next_to_offer(&self, schedule: &Schedule) -> Option<(Range<u64>, Chunk)> {
        let (piece, memory) = (self.pieces.get(self.offered)?, &schedule.memory);
        let chunk = match schedule.place_in_pool(piece) {
            Some(place) => {
                let collected = memory.cursors(schedule.relay_of(place)).collected.load(SeqCst);
                (place < collected as usize + POOL_SLOTS).then(|| schedule.pooled_chunk(place))?
            }
            None => {
                let floor = memory.cursors(schedule.node_rank_of(piece.aggregator)).floor.load(SeqCst);
                let has_slot = piece.round < floor.saturating_add(schedule.rounds.depth);
                has_slot.then(|| schedule.chunk(piece.round, piece.aggregator))?
            }
        };
        Some((piece.data.clone(), chunk))
    }

    fn take(&mut self, schedule: &Schedule, access: &Contribution) -> Result<bool> {
        let Some((data, chunk)) = self.next_to_take(schedule, access.file()) else { return Ok(false) };
        self.copy(schedule, access, data, chunk).map(|()| true)
    }

    /// Those of the next piece's data bytes that the file has, once its chunk has been read.
    fn next_to_take(&self, schedule: &Schedule, file: &Footprint) -> Option<(Range<u64>, Chunk)> {
        let piece = self.pieces[..self.offered].get(self.taken)?;
        let chunk = match schedule.place_in_pool(piece) {
            Some(place) => {
                let delivered = schedule.memory.cursors(schedule.relay_of(place)).delivered.load(SeqCst);
                (place < delivered as usize).then(|| schedule.pooled_chunk(place))?
            }
            None => schedule.chunk(piece.round, piece.aggregator),
        };
        let valid_end = chunk.slot(schedule.arena()).state.valid_end()?;
        Some((piece.data.start..file.bytes_below(valid_end).clamp(piece.data.start, piece.data.end), chunk))
    }

    fn copy(&mut self, schedule: &Schedule, access: &Contribution, data: Range<u64>, chunk: Chunk) -> Result<()> {
        let (_copying, window) = (schedule.time_copying(), schedule.window(chunk, data.end - data.start));
        // SAFETY: the slot's aggregator or relay neither uses nor reuses it until this rank's cursor has passed the piece.
        // Other ranks write the same bytes only if the program's writes overlap, which MPI leaves undefined. The part is
        // used for this copy alone.
        unsafe { access.with_part(data, &mut self.scratch, |part| part.copy(window, chunk.origin)) }?;
        self.taken += 1;
        Ok(())
    }

    fn publish(&self, Schedule { memory, domains, node_rank, .. }: &Schedule) {
        let turn = |count: usize| self.pieces.get(count).map_or(u64::MAX, |piece| domains.turn(piece));
        memory.cursors(*node_rank).offered.store(turn(self.offered), SeqCst);
        memory.cursors(*node_rank).taken.store(turn(self.taken), SeqCst);
        memory.events().notify();
    }
}
