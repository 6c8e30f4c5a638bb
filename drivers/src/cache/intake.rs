//! How a write enters the cache, or goes past it.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::Result;
use adio_core::stats::{Event, Phase};

use super::board::Held;
use super::journal::{MAX_LOGS, MAX_RECORD_LEN, Record, State};
use super::node::NodeCache;
use super::{kept, lease, stamp};

/// What kept a write out of the cache.
enum Obstacle {
    FullRing,
    FullLog,
    Broken,
    Failure(io::Error),
}

impl From<io::Error> for Obstacle {
    fn from(cause: io::Error) -> Self {
        Self::Failure(cause)
    }
}

impl NodeCache {
    pub fn takes_writes(&self) -> bool {
        !self.board.broken.get() && self.board.absent.get() == 0
    }

    /// The most bytes for one [`take`](Self::take): several must fit, or writing could not overlap flushing.
    pub fn piece_len(&self) -> u64 {
        1 << (self.board.limit.get() / 4).clamp(1, MAX_RECORD_LEN).ilog2()
    }

    /// Caches `data`, waiting for room as long as this file has any to give back. Waiting for another file could
    /// last forever, so then the answer is `false`, and the caller writes past the cache.
    pub fn take(&self, offset: u64, data: &[u8]) -> Result<bool> {
        let (board, len) = (&self.board, data.len() as u64);
        let checksum = crc32fast::hash(data);
        while self.takes_writes() {
            let freed = board.freed.get();
            if self.reserve(len) {
                match self.append(offset, data, checksum).inspect_err(|_| self.slot().give_back(len)) {
                    Ok(()) => {
                        self.stats.count(Event::CachedByte, len);
                        return Ok(true);
                    }
                    Err(Obstacle::FullLog) => {}
                    Err(Obstacle::Broken) => break,
                    Err(Obstacle::FullRing) => {
                        self.drain_to(board.head.get().min(board.tail.get() + self.capacity() / 4))?;
                        continue;
                    }
                    Err(Obstacle::Failure(cause)) => {
                        self.give_up(&cause);
                        break;
                    }
                }
            }
            let has_own_space = freed < board.head.get();
            self.ledger.press(self.slot_index());
            if !has_own_space {
                break;
            }
            self.stats.count(Event::CacheStall, 1);
            let _waiting = self.stats.span(Phase::FlushWait);
            self.wait(self.demand(freed + 1), |board| &board.freed)?;
        }
        Ok(false)
    }

    /// Makes a `change` to the global file that no record describes.
    pub fn pass(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let announce = || {
            let held = self.board.lock.hold();
            // With nothing pending there is nothing to recover, and the next record vouches for the past.
            if self.board.is_dirty() {
                let leased = |state| lease::renewed(state, self.nodes).unwrap_or(state);
                let _ = self.update(&held, |state| Some(State { frontier: State::NO_FRONTIER, ..leased(state) }));
            }
        };
        self.board.passing.increment();
        self.board.passes.increment();
        announce();
        let outcome = change();
        announce();
        self.board.passing.decrement();
        if self.board.is_dirty() {
            self.wake_flusher();
        }
        outcome
    }

    fn reserve(&self, len: u64) -> bool {
        let attempt = || self.ledger.reserve(self.slot_index(), len, self.board.limit.get());
        let evict = || self.ledger.kept().load(SeqCst) != 0 && kept::evict_oldest(&self.dir.folder, &self.ledger);
        while !attempt() {
            if !evict() {
                return false;
            }
        }
        true
    }

    /// The data goes first: a record in the journal always has its bytes.
    fn append(&self, offset: u64, data: &[u8], checksum: u32) -> Result<(), Obstacle> {
        let (board, len) = (&self.board, data.len() as u64);
        let (log, _appending) = self.hold_log();
        if board.head.get().saturating_sub(board.tail.get()) + MAX_LOGS as u64 > self.capacity() {
            return Err(Obstacle::FullRing);
        }
        let place = board.logs[log].place.get();
        if place + len > self.longest_log {
            return Err(Obstacle::FullLog);
        }
        self.logs.0[log].write_at(place, data)?;

        let held = board.lock.hold();
        if board.broken.get() {
            return Err(Obstacle::Broken);
        }
        let record = Record { sequence: board.head.get(), offset, len, log, place, checksum };
        self.update(&held, |state| self.vouched(state, record.sequence))?;
        self.journal.0.write_at(record.position(self.capacity()), &record.encode())?;
        board.logs[log].place.set(place + len);
        board.publish(record);
        drop(held);
        if board.is_eager.get() || board.tail.get() == record.sequence {
            self.wake_flusher();
        }
        Ok(())
    }

    /// The state that record `sequence` needs. Nobody has watched the global file while nothing was pending, but
    /// whatever happened to it then is older than this write.
    fn vouched(&self, state: State, sequence: u64) -> Option<State> {
        let unwatched = State { frontier: State::NO_FRONTIER, ..state };
        let is_first = state.tail == sequence;
        if self.nodes > 1 || (is_first && self.board.passing.get() > 0) {
            Some(lease::renewed(unwatched, self.nodes).unwrap_or(unwatched))
        } else {
            is_first.then(|| State { lease: state.lease.max(stamp::now()), ..unwatched })
        }
    }

    fn hold_log(&self) -> (usize, Held<'_>) {
        let ends = &self.board.logs[..self.logs.0.len()];
        let vacant = ends.iter().enumerate().find_map(|(log, end)| Some((log, end.lock.try_hold()?)));
        vacant.unwrap_or_else(|| {
            let log = self.board.turn.increment() as usize % ends.len();
            (log, ends[log].lock.hold())
        })
    }
}
