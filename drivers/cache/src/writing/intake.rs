//! How a write enters the cache, or goes past it.

use std::io;
use std::sync::Arc;

use adio_core::Result;
use adio_core::stats::Event;

use crate::flushing::flusher::Flusher;
use crate::flushing::ripening::{Ripeness, offer};
use crate::journal::format::{JournalState, MAX_LOGS, MAX_RECORD_LEN, Record};
use crate::journal::stamp;
use crate::keeping::eviction::evict_oldest;
use crate::node::NodeCache;
use crate::table::mutex::Held;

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

/// One call's access to the cache.
pub struct Intake {
    pub flusher: Arc<Flusher>,
    /// Flushing starts without being asked for.
    pub is_eager: bool,
    /// The write is short, continues no other, and can count on a flush by all nodes.
    pub is_scattered: bool,
}

impl Intake {
    pub fn node(&self) -> &NodeCache {
        &self.flusher.node
    }

    pub fn takes_writes(&self) -> bool {
        !self.node().slot().broken.get() && self.node().slot().absent.get() == 0
    }

    /// The most bytes for one [`take`](Self::take): several must fit, or writing could not overlap flushing.
    pub fn piece_len(&self) -> u64 {
        1 << (self.node().slot().limit.get() / 4).clamp(1, MAX_RECORD_LEN).ilog2()
    }

    /// Caches `data`, waiting for room as long as this file has any to give back. Waiting for another file could
    /// last forever, so then the answer is `false`, and the caller writes past the cache.
    pub fn take(&self, offset: u64, data: &[u8]) -> Result<bool> {
        let (node, slot, len) = (self.node(), self.node().slot(), data.len() as u64);
        let checksum = crc32fast::hash(data);
        while self.takes_writes() {
            let freed = slot.freed.get();
            if self.reserve(len) {
                match self.append(offset, data, checksum).inspect_err(|_| node.table.give_back(node.index, len)) {
                    Ok(sequence) => {
                        node.stats.count(Event::CachedByte, len);
                        self.announce(sequence, len);
                        return Ok(true);
                    }
                    Err(Obstacle::FullLog) => {}
                    Err(Obstacle::Broken) => break,
                    Err(Obstacle::FullRing) => {
                        self.flusher.drain_to(slot.head.get().min(slot.tail.get() + node.header.capacity / 4))?;
                        continue;
                    }
                    Err(Obstacle::Failure(cause)) => {
                        node.give_up(&cause);
                        break;
                    }
                }
            }
            let has_own_space = freed < slot.head.get();
            node.table.press(node.index);
            if !has_own_space {
                break;
            }
            node.stats.count(Event::CacheStall, 1);
            self.flusher.wait(freed + 1, &slot.freed)?;
        }
        Ok(false)
    }

    /// Makes a `change` to the global file that no record describes.
    pub fn pass(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let (node, slot) = (self.node(), self.node().slot());
        let take_lease = || {
            let held = slot.lock.hold();
            // With nothing pending there is nothing to recover, and the next record vouches for the past.
            if slot.is_dirty() {
                let _ = node.update(&held, |state| Some(node.leased(state)));
            }
        };
        slot.passing.increment();
        slot.passes.increment();
        take_lease();
        let outcome = change();
        take_lease();
        slot.passing.subtract(1);
        if slot.is_dirty() {
            self.flusher.schedule();
        }
        outcome
    }

    /// Starts the flush of a new record if that is the policy. The first pending one needs the file's stamp taken.
    fn announce(&self, sequence: u64, len: u64) {
        let slot = self.node().slot();
        let ripeness = self.is_eager.then(|| offer(slot, sequence, len, self.is_scattered));
        if matches!(ripeness, Some(Ripeness::FirstToWait)) {
            self.node().table.events().notify();
        }
        if (matches!(ripeness, Some(Ripeness::Ripe)) && !slot.is_flushing.get()) || slot.tail.get() == sequence {
            self.flusher.schedule();
        }
    }

    fn reserve(&self, len: u64) -> bool {
        let node = self.node();
        while !node.table.reserve(node.index, len, node.slot().limit.get()) {
            if !evict_oldest(&node.dir.folder, &node.table) {
                return false;
            }
        }
        true
    }

    /// Returns the record's number. The data goes first: a record in the journal always has its bytes.
    fn append(&self, offset: u64, data: &[u8], checksum: u32) -> Result<u64, Obstacle> {
        let (node, slot, len) = (self.node(), self.node().slot(), data.len() as u64);
        let (log, _appending) = self.hold_log();
        if slot.head.get().saturating_sub(slot.tail.get()) + MAX_LOGS as u64 > node.header.capacity {
            return Err(Obstacle::FullRing);
        }
        let place = slot.logs[log].end.get();
        if place + len > node.longest_log {
            return Err(Obstacle::FullLog);
        }
        // Version 1 has no gaps in the numbers of the data files.
        for missing in slot.log_count.get()..=log as u64 {
            node.logs.create(missing as usize)?;
            slot.log_count.raise_to(missing + 1);
        }
        node.logs.get(log)?.write_at(place, data)?;

        let held = slot.lock.hold();
        if slot.broken.get() {
            return Err(Obstacle::Broken);
        }
        let record = Record { sequence: slot.head.get(), offset, len, log, place, checksum };
        node.update(&held, |state| self.vouched(state, record.sequence))?;
        slot.logs[log].end.set(place + len);
        node.journal.0.write_at(record.position(node.header.capacity), &record.encode())?;
        slot.head.set(record.sequence + 1);
        Ok(record.sequence)
    }

    /// The state that record `sequence` needs. Nobody has watched the global file while nothing was pending, but
    /// whatever happened to it then is older than this write.
    fn vouched(&self, state: JournalState, sequence: u64) -> Option<JournalState> {
        let (node, is_first) = (self.node(), state.tail == sequence);
        if node.header.nodes > 1 || (is_first && node.slot().passing.get() > 0) {
            return Some(node.leased(state));
        }
        let frontier = JournalState::NO_FRONTIER;
        is_first.then(|| JournalState { lease: state.lease.max(stamp::now()), frontier, ..state })
    }

    /// A file takes one write at a time, so writers that come at once need several.
    fn hold_log(&self) -> (usize, Held<'_>) {
        let slot = self.node().slot();
        let vacant = slot.logs.iter().enumerate().find_map(|(log, state)| Some((log, state.lock.try_hold()?)));
        vacant.unwrap_or_else(|| {
            let log = slot.turn.increment() as usize % MAX_LOGS;
            (log, slot.logs[log].lock.hold())
        })
    }
}
