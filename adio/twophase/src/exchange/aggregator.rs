//! An aggregator: has each of its chunks read or written once every rank has moved past it, then frees the buffer.

use std::collections::BTreeMap;

use adio_core::Result;

use super::chunk_io::ChunkIo;
use super::mailbox::Mailbox;
use super::protocol::ExchangeAction;
use super::remote_pieces::RemotePieces;
use super::schedule::{NEVER, Schedule};

pub(super) struct Aggregator {
    place: usize,
    pub(super) remote_pieces: RemotePieces,
    /// The rounds whose I/O has begun, and whether it has ended.
    served: BTreeMap<u64, bool>,
    floor: u64,
    /// The lowest offset at which a read met the end of the file, or the first failure.
    pub(super) file_end: Result<u64>,
}

impl Aggregator {
    pub(super) fn new(schedule: &Schedule, place: usize) -> Self {
        let remote_pieces = RemotePieces::new(schedule, place);
        Self { place, remote_pieces, served: BTreeMap::new(), floor: 0, file_end: Ok(u64::MAX) }
    }

    pub(super) fn is_done(&self) -> bool {
        self.floor == NEVER
    }

    pub(super) fn on_served(&mut self, schedule: &Schedule, round: u64, file_end: Result<u64>) {
        self.served.insert(round, true);
        self.file_end = self.file_end.clone().and_then(|lowest| Ok(lowest.min(file_end?)));
        // The node's readers wait for this chunk.
        schedule.memory.events().notify();
    }

    /// Returns whether anything moved.
    pub(super) fn advance(&mut self, schedule: &Schedule, mailbox: &mut Mailbox) -> Result<bool> {
        let Schedule { memory, domains, node_rank, .. } = schedule;
        let limit = self.floor.saturating_add(schedule.rounds.depth);
        let visited = self.remote_pieces.advance(schedule, limit, mailbox)?;

        // Read before the slots: whatever was claimed below this round is visible by then.
        let unoffered = domains.round_from(memory.least(|cursors| &cursors.offered), self.place);
        let unoffered = unoffered.min(self.remote_pieces.first_unoffered());
        let is_due = |round: &u64| *round < unoffered && !self.served.contains_key(round);
        let due = self.claimed_rounds(schedule).filter(is_due).min();
        if let Some(round) = due {
            let chunk = schedule.chunk(round, self.place);
            mailbox.post(ExchangeAction::Serve(ChunkIo::new(schedule, chunk, self.file_end.is_err())));
            self.served.insert(round, false);
        }
        let released = self.release(schedule);

        let floor = self.claimed_rounds(schedule).fold(unoffered, u64::min);
        let has_risen = std::mem::replace(&mut self.floor, floor) != floor;
        memory.advance(&memory.cursors(*node_rank).floor, floor);
        Ok(visited || due.is_some() || released || has_risen)
    }

    fn claimed_rounds(&self, schedule: &Schedule) -> impl Iterator<Item = u64> {
        let slots = (0..schedule.rounds.depth).map(|round| schedule.chunk(round, self.place));
        slots.filter_map(|chunk| chunk.slot(schedule.arena()).state.round())
    }

    /// Frees the slots whose I/O has ended and whose bytes have been taken.
    fn release(&mut self, schedule: &Schedule) -> bool {
        let untaken = schedule.domains.round_from(schedule.memory.least(|cursors| &cursors.taken), self.place);
        let untaken = untaken.min(self.remote_pieces.first_unanswered());
        let mut released = false;
        for (round, _) in self.served.extract_if(..untaken, |_, has_ended| *has_ended) {
            let state = schedule.chunk(round, self.place).slot(schedule.arena()).state;
            state.empty();
            state.unclaim();
            released = true;
        }
        released
    }
}
