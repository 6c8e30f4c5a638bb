//! The pieces that a rank copies itself, in its node's shared buffers: those for the node's aggregators, and those
//! that the node pools for other nodes.

use std::sync::atomic::Ordering::SeqCst;

use adio_core::Direction;
use adio_core::access::Access;

use super::schedule::{Chunk, POOL_SLOTS, Schedule};
use crate::plans::Piece;

pub(super) struct LocalPieces {
    pieces: Vec<Piece>,
    /// How many pieces have been written, or asked for.
    offered: usize,
    /// How many are finished with.
    taken: usize,
}

impl LocalPieces {
    pub(super) fn new(schedule: &Schedule, pieces: Vec<Piece>) -> Self {
        let local_pieces = Self { pieces, offered: 0, taken: 0 };
        local_pieces.publish(schedule);
        local_pieces
    }

    pub(super) fn is_done(&self) -> bool {
        self.taken == self.pieces.len()
    }

    /// Moves every piece that can move, and returns whether there was one.
    pub(super) fn advance(&mut self, schedule: &Schedule, access: &Access) -> bool {
        let mut advanced = false;
        while self.offer(schedule, access).or_else(|| self.take(schedule, access)).is_some() {
            self.publish(schedule);
            advanced = true;
        }
        advanced
    }

    fn offer(&mut self, schedule: &Schedule, access: &Access) -> Option<()> {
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
        let part = access.part(piece.data.clone());
        if schedule.direction == Direction::Write {
            copy(schedule, &part, chunk);
            self.taken += 1;
        }
        schedule.claim(chunk, &part.file);
        self.offered += 1;
        Some(())
    }

    fn take(&mut self, schedule: &Schedule, access: &Access) -> Option<()> {
        let piece = self.pieces[..self.offered].get(self.taken)?;
        let chunk = match schedule.place_in_pool(piece) {
            Some(place) => {
                let delivered = schedule.memory.cursors(schedule.relay_of(place)).delivered.load(SeqCst);
                (place < delivered as usize).then(|| schedule.pooled_chunk(place))?
            }
            None => schedule.chunk(piece.round, piece.aggregator),
        };
        let valid_end = chunk.slot(schedule.arena()).state.valid_end()?;
        let part = access.part(piece.data.clone());
        copy(schedule, &part.part(0..part.file.bytes_below(valid_end)), chunk);
        self.taken += 1;
        Some(())
    }

    fn publish(&self, Schedule { memory, domains, node_rank, .. }: &Schedule) {
        let turn = |count: usize| self.pieces.get(count).map_or(u64::MAX, |piece| domains.turn(piece));
        memory.cursors(*node_rank).offered.store(turn(self.offered), SeqCst);
        memory.cursors(*node_rank).taken.store(turn(self.taken), SeqCst);
        memory.events().notify();
    }
}

fn copy(schedule: &Schedule, part: &Access, chunk: Chunk) {
    let _copying = schedule.time_copying();
    // SAFETY: the slot's aggregator or relay neither uses nor reuses it until this rank's cursor has passed the piece.
    // Other ranks write the same bytes only if the program's writes overlap, which MPI leaves undefined.
    unsafe { part.copy(chunk.slot(schedule.arena()).bytes, chunk.origin) };
}
