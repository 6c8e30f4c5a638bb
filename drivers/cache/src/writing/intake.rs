//! How a write enters the cache, or goes past it.

use std::io;
use std::sync::Arc;

use adio_core::Result;
use adio_core::stats::Event;

use super::cutting::PieceLimits;
use crate::fetching::copy;
use crate::flushing::flusher::Flusher;
use crate::flushing::ripening::{Ripeness, offer};
use crate::journal::format::JournalState;
use crate::journal::pattern::Pattern;
use crate::journal::record::{MAX_LOGS, MAX_RECORD_LEN, Record, Slack};
use crate::keeping::eviction::evict_oldest;
use crate::marking::holding;
use crate::node::NodeCache;
use crate::table::mutex::Held;

/// The most records that enter the journal in one step.
const RECORDS_A_PIECE: u64 = 1024;

/// What kept a write out of the cache.
enum Obstacle {
    FullRing,
    FullLog,
    Broken,
    Unmarked,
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
    /// The write leaves holes that other ranks may soon fill.
    pub is_scattered: bool,
    pub node_rank: usize,
}

impl Intake {
    pub fn node(&self) -> &NodeCache {
        &self.flusher.node
    }

    pub fn takes_writes(&self) -> bool {
        !self.node().slot().broken.get() && self.node().slot().absent.get() == 0
    }

    /// The most for one [`take`](Self::take): several must fit, or writing could not overlap flushing.
    pub fn limits(&self) -> PieceLimits {
        PieceLimits {
            bytes: 1 << (self.node().slot().limit.get() / 4).clamp(1, MAX_RECORD_LEN).ilog2(),
            records: RECORDS_A_PIECE.min(self.node().header.capacity / 4) as usize,
        }
    }

    /// Caches the packed `data` of `patterns`, and returns the last record, which gets the `slack`. It waits for room as
    /// long as this file has any to give back. Waiting for another file could last forever, so then the answer is
    /// `None`, and the caller writes past the cache.
    pub fn take(&self, patterns: &[Pattern], data: &[u8], slack: Slack) -> Result<Option<Record>> {
        let (node, slot, len) = (self.node(), self.node().slot(), data.len() as u64 + u64::from(slack.bytes));
        let mut records = drafts(patterns, data, slack);
        while self.takes_writes() {
            if !slot.is_marked.get()
                && let Err(cause) = holding::set(node, self.is_eager)
            {
                node.give_up(&io::Error::other(format!("{} takes no mark: {cause}", node.file_name())));
                break;
            }
            let freed = slot.freed.get();
            if reserve(node, node.index, len) {
                match self.append(&mut records, data).inspect_err(|_| node.table.give_back(node.index, len)) {
                    Ok(()) => {
                        let last = records[records.len() - 1];
                        self.announce(last.sequence, data.len() as u64);
                        // The first pending record needs the file's stamp taken.
                        if slot.tail.get() == records[0].sequence {
                            self.flusher.schedule();
                        }
                        return Ok(Some(last));
                    }
                    Err(Obstacle::FullLog) => {}
                    Err(Obstacle::Broken) => break,
                    Err(Obstacle::Unmarked) => continue,
                    Err(Obstacle::FullRing) => {
                        // The more records are spilled at a time, the fewer extents lie over each other.
                        slot.spills.get().then(|| slot.ask_for_room(slot.head.get()));
                        let goal = slot.head.get().min(slot.retired.get() + node.header.capacity / 4);
                        self.flusher.wait(slot.request_room(goal), &slot.retired)?;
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
            self.flusher.wait(slot.request_room(freed + 1), &slot.freed)?;
        }
        Ok(None)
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

    /// Starts the flush of `len` new bytes, up to record `sequence`, if that is the policy.
    pub(super) fn announce(&self, sequence: u64, len: u64) {
        let slot = self.node().slot();
        self.node().stats.count(Event::CachedByte, len);
        let ripeness = self.is_eager.then(|| offer(slot, sequence, len, self.is_scattered));
        if matches!(ripeness, Some(Ripeness::FirstToWait)) {
            self.node().table.events().notify();
        }
        if matches!(ripeness, Some(Ripeness::Ripe)) && !slot.is_flushing.get() {
            self.flusher.schedule();
        }
    }

    /// Gives the `records` their numbers and places. The data goes first: a record in the journal always has its bytes.
    fn append(&self, records: &mut [Record], data: &[u8]) -> Result<(), Obstacle> {
        let (node, slot, slack) = (self.node(), self.node().slot(), records[records.len() - 1].slack);
        // Ranks whose records grow come back to their data files all the time.
        let (log, _appending) = self.hold_log(if slack.bytes > 0 { self.node_rank } else { 0 });
        let len = data.len() as u64 + u64::from(slack.bytes);
        let place = slot.logs[log].end.get();
        if place + len > node.longest_log {
            return Err(Obstacle::FullLog);
        }
        // The numbers of the data files have no gaps.
        for missing in slot.log_count.get()..=log as u64 {
            node.logs.create(missing as usize)?;
            slot.log_count.raise_to(missing + 1);
        }
        node.logs.get(log)?.write_at(place, data)?;

        let held = slot.lock.hold();
        if slot.broken.get() {
            return Err(Obstacle::Broken);
        }
        if !slot.is_marked.get() {
            return Err(Obstacle::Unmarked);
        }
        self.count_promised(&held)?;
        let sequences = slot.head.get()..slot.head.get() + records.len() as u64;
        if sequences.end - slot.retired.get() > node.header.capacity {
            return Err(Obstacle::FullRing);
        }
        let mut end = place;
        for (record, sequence) in records.iter_mut().zip(sequences.clone()) {
            *record = Record { sequence, log, place: end, ..*record };
            end = record.place_after();
        }
        node.update(&held, |state| self.vouched(state, state.tail == sequences.start))?;
        slot.logs[log].end.set(end);
        slot.promised.set(sequences.end);
        node.write_ring(&held, records).inspect_err(|_| _ = self.count_promised(&held))?;
        slot.head.set(sequences.end);
        Ok(())
    }

    /// Counts the records that a writer has put in the journal before it died or failed. Left beyond the head, they
    /// would be replayed over newer ones.
    pub(super) fn count_promised(&self, _: &Held<'_>) -> io::Result<()> {
        let slot = self.node().slot();
        if slot.promised.get() > slot.head.get() {
            let written = self.node().read_ring(slot.head.get()..slot.promised.get())?;
            slot.head.add(written.iter().map_while(Option::as_ref).count() as u64);
            slot.promised.set(0);
        }
        Ok(())
    }

    /// The state that a write needs. Nobody has watched the global file before the one that `is_first` to be pending,
    /// but whatever happened to it then is older.
    pub(super) fn vouched(&self, state: JournalState, is_first: bool) -> Option<JournalState> {
        let node = self.node();
        if node.header.nodes > 1 || (is_first && node.slot().passing.get() > 0) {
            return Some(node.leased(state));
        }
        let frontier = JournalState::NO_FRONTIER;
        is_first.then(|| JournalState { lease: state.lease.max(node.slot().server_time()), frontier, ..state })
    }

    /// A file takes one write at a time, so writers that come at once need several.
    fn hold_log(&self, first: usize) -> (usize, Held<'_>) {
        let slot = self.node().slot();
        let mut logs = (first..first + MAX_LOGS).map(|log| log % MAX_LOGS);
        let vacant = logs.find_map(|log| Some((log, slot.logs[log].lock.try_hold()?)));
        vacant.unwrap_or_else(|| {
            let log = slot.turn.increment() as usize % MAX_LOGS;
            (log, slot.logs[log].lock.hold())
        })
    }
}

/// Charges `len` bytes to the slot `index`, within the limit of `node`. Copies of what is on the store give way.
pub fn reserve(node: &NodeCache, index: usize, len: u64) -> bool {
    while !node.table.reserve(index, len, node.slot().limit.get()) {
        if !copy::evict_any(&node.dir.folder, &node.table) && !evict_oldest(&node.dir.folder, &node.table) {
            return false;
        }
    }
    true
}

/// The records for the packed `data` of `patterns`, as yet without numbers and places.
fn drafts(patterns: &[Pattern], mut data: &[u8], slack: Slack) -> Vec<Record> {
    let draft = |&pattern: &Pattern| {
        let own;
        (own, data) = data.split_at(pattern.len() as usize);
        let slack = if data.is_empty() { slack } else { Slack::default() };
        Record { sequence: 0, pattern, log: 0, place: 0, slack, checksum: crc32fast::hash(own) }
    };
    patterns.iter().map(draft).collect()
}
