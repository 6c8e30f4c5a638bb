//! A rank's pieces for the aggregators of its own node: it copies them itself, in their shared buffers.

use std::sync::atomic::Ordering::SeqCst;

use super::Piece;
use super::exchange::{Chunk, Exchange};
use crate::Direction;
use crate::access::Access;

pub(super) struct LocalPieces<'a> {
    exchange: &'a Exchange<'a>,
    access: &'a Access,
    pieces: Vec<Piece>,
    /// How many pieces have been written, or asked for.
    offered: usize,
    /// How many are finished with.
    taken: usize,
}

impl<'a> LocalPieces<'a> {
    pub(super) fn new(exchange: &'a Exchange<'a>, access: &'a Access, pieces: Vec<Piece>) -> Self {
        let local_pieces = Self { exchange, access, pieces, offered: 0, taken: 0 };
        local_pieces.publish();
        local_pieces
    }

    pub(super) fn is_done(&self) -> bool {
        self.taken == self.pieces.len()
    }

    /// Moves every piece that can move, and returns whether there was one.
    pub(super) fn advance(&mut self) -> bool {
        let mut advanced = false;
        while self.offer().or_else(|| self.take()).is_some() {
            self.publish();
            advanced = true;
        }
        advanced
    }

    fn offer(&mut self) -> Option<()> {
        let exchange = self.exchange;
        let piece = self.pieces.get(self.offered)?;
        let floor = exchange.memory.cursors(exchange.node_rank_of(piece.aggregator)).floor.load(SeqCst);
        if piece.round >= floor.saturating_add(exchange.depth()) {
            return None;
        }
        let (chunk, part) = (exchange.chunk(piece.round, piece.aggregator), self.access.part(piece.data.clone()));
        if exchange.direction == Direction::Write {
            self.copy(&part, chunk);
            self.taken += 1;
        }
        exchange.claim(chunk, &part.file);
        self.offered += 1;
        Some(())
    }

    fn take(&mut self) -> Option<()> {
        let piece = self.pieces[..self.offered].get(self.taken)?;
        let chunk = self.exchange.chunk(piece.round, piece.aggregator);
        let valid_end = chunk.slot(self.exchange.arena()).state.valid_end()?;
        let part = self.access.part(piece.data.clone());
        self.copy(&part.part(0..part.file.bytes_below(valid_end)), chunk);
        self.taken += 1;
        Some(())
    }

    fn copy(&self, part: &Access, chunk: Chunk) {
        let _copying = self.exchange.time_copying();
        // SAFETY: the aggregator neither uses nor reuses the slot until this rank's cursor has passed the piece.
        // Other ranks write the same bytes only if the program's writes overlap, which MPI leaves undefined.
        unsafe { part.copy(chunk.slot(self.exchange.arena()).bytes, chunk.origin) };
    }

    fn publish(&self) {
        let Exchange { memory, domains, node_rank, .. } = self.exchange;
        let turn = |count: usize| self.pieces.get(count).map_or(u64::MAX, |piece| domains.turn(piece));
        memory.cursors(*node_rank).offered.store(turn(self.offered), SeqCst);
        memory.cursors(*node_rank).taken.store(turn(self.taken), SeqCst);
        memory.events().notify();
    }
}
