//! How a write enters the cache, or goes past it.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::Result;
use adio_core::stats::{Event, Phase};

use super::journal::{JournalState, MAX_LOGS, MAX_RECORD_LEN, Record};
use super::node::NodeCache;
use super::shared_state::Held;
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
        !self.shared.broken.get() && self.shared.absent.get() == 0
    }

    /// The most bytes for one [`take`](Self::take): several must fit, or writing could not overlap flushing.
    pub fn piece_len(&self) -> u64 {
        1 << (self.shared.limit.get() / 4).clamp(1, MAX_RECORD_LEN).ilog2()
    }

    /// Caches `data`, waiting for room as long as this file has any to give back. Waiting for another file could
    /// last forever, so then the answer is `false`, and the caller writes past the cache.
    pub fn take(&self, offset: u64, data: &[u8]) -> Result<bool> {
        let (shared, len) = (&self.shared, data.len() as u64);
        let checksum = crc32fast::hash(data);
        while self.takes_writes() {
            let freed = shared.freed.get();
            if self.reserve(len) {
                match self.append(offset, data, checksum).inspect_err(|_| self.slot().give_back(len)) {
                    Ok(()) => {
                        self.stats.count(Event::CachedByte, len);
                        return Ok(true);
                    }
                    Err(Obstacle::FullLog) => {}
                    Err(Obstacle::Broken) => break,
                    Err(Obstacle::FullRing) => {
                        self.drain_to(shared.head.get().min(shared.tail.get() + self.capacity() / 4))?;
                        continue;
                    }
                    Err(Obstacle::Failure(cause)) => {
                        self.give_up(&cause);
                        break;
                    }
                }
            }
            let has_own_space = freed < shared.head.get();
            self.space.press(self.slot_index());
            if !has_own_space {
                break;
            }
            self.stats.count(Event::CacheStall, 1);
            let _waiting = self.stats.span(Phase::FlushWait);
            self.wait(self.demand(freed + 1), |shared| &shared.freed)?;
        }
        Ok(false)
    }

    /// Makes a `change` to the global file that no record describes.
    pub fn pass(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let announce = || {
            let held = self.shared.lock.hold();
            // With nothing pending there is nothing to recover, and the next record vouches for the past.
            if self.shared.is_dirty() {
                let leased = |state| lease::renewed(state, self.nodes).unwrap_or(state);
                let _ = self
                    .update(&held, |state| Some(JournalState { frontier: JournalState::NO_FRONTIER, ..leased(state) }));
            }
        };
        self.shared.passing.increment();
        self.shared.passes.increment();
        announce();
        let outcome = change();
        announce();
        self.shared.passing.decrement();
        if self.shared.is_dirty() {
            self.wake_flusher();
        }
        outcome
    }

    fn reserve(&self, len: u64) -> bool {
        let attempt = || self.space.reserve(self.slot_index(), len, self.shared.limit.get());
        let evict = || self.space.kept().load(SeqCst) != 0 && kept::evict_oldest(&self.dir.folder, &self.space);
        while !attempt() {
            if !evict() {
                return false;
            }
        }
        true
    }

    /// The data goes first: a record in the journal always has its bytes.
    fn append(&self, offset: u64, data: &[u8], checksum: u32) -> Result<(), Obstacle> {
        let (shared, len) = (&self.shared, data.len() as u64);
        let (log, _appending) = self.hold_log();
        if shared.head.get().saturating_sub(shared.tail.get()) + MAX_LOGS as u64 > self.capacity() {
            return Err(Obstacle::FullRing);
        }
        let place = shared.logs[log].place.get();
        if place + len > self.longest_log {
            return Err(Obstacle::FullLog);
        }
        self.logs.0[log].write_at(place, data)?;

        let held = shared.lock.hold();
        if shared.broken.get() {
            return Err(Obstacle::Broken);
        }
        let record = Record { sequence: shared.head.get(), offset, len, log, place, checksum };
        self.update(&held, |state| self.vouched(state, record.sequence))?;
        self.journal.0.write_at(record.position(self.capacity()), &record.encode())?;
        shared.logs[log].place.set(place + len);
        shared.publish(record);
        drop(held);
        if shared.is_eager.get() || shared.tail.get() == record.sequence {
            self.wake_flusher();
        }
        Ok(())
    }

    /// The state that record `sequence` needs. Nobody has watched the global file while nothing was pending, but
    /// whatever happened to it then is older than this write.
    fn vouched(&self, state: JournalState, sequence: u64) -> Option<JournalState> {
        let unwatched = JournalState { frontier: JournalState::NO_FRONTIER, ..state };
        let is_first = state.tail == sequence;
        if self.nodes > 1 || (is_first && self.shared.passing.get() > 0) {
            Some(lease::renewed(unwatched, self.nodes).unwrap_or(unwatched))
        } else {
            is_first.then(|| JournalState { lease: state.lease.max(stamp::now()), ..unwatched })
        }
    }

    fn hold_log(&self) -> (usize, Held<'_>) {
        let ends = &self.shared.logs[..self.logs.0.len()];
        let vacant = ends.iter().enumerate().find_map(|(log, end)| Some((log, end.lock.try_hold()?)));
        vacant.unwrap_or_else(|| {
            let log = self.shared.turn.increment() as usize % ends.len();
            (log, ends[log].lock.hold())
        })
    }
}
