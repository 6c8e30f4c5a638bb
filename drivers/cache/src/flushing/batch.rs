//! One step of a flush, which the holder of the slot's flush lock takes.
//!
//! One batch is under way at a time, so one flush at a time covers a byte; a byte that is rewritten meanwhile
//! belongs to a later record and stays dirty. If the holder dies, the next one repeats its batch.

use std::ops::Range;
use std::sync::Arc;

use adio_core::driver::{Handle, PendingWrites};
use adio_core::route::REMOTE_CALL;
use adio_core::stats::{Event, Phase};
use adio_core::{MIB, Result};

use super::copier::{Copier, CopyOptions, briefly, persist};
use super::pending::{Pending, are_scattered};
use super::watched::WatchedFile;
use crate::journal::format::JournalState;
use crate::journal::lease;
use crate::journal::record::Record;
use crate::marking::holding;
use crate::node::NodeCache;

const LARGEST_BATCH: u64 = 32 * MIB;
/// Records that are read from the journal at a time.
const RECORDS_PER_READ: u64 = 512;
/// File systems free whole blocks only.
const BLOCK: u64 = 4096;

/// A network file system may find itself full only at a sync, and drop what it had accepted.
pub fn syncs_every_batch(global: &dyn Handle) -> bool {
    let store = global.capabilities();
    store.late_errors || !store.coherent
}

/// Flushes through one member's handle of the global file.
pub struct BatchWriter {
    node: Arc<NodeCache>,
    global: Arc<WatchedFile>,
    pub copier: Copier,
}

impl BatchWriter {
    pub fn new(node: Arc<NodeCache>, global: Arc<WatchedFile>, options: CopyOptions) -> Self {
        let leaseholder = node.clone();
        let observer = Box::new(move |bytes| {
            if leaseholder.slot().is_overtaken.get() {
                return false;
            }
            leaseholder.renew_lease();
            leaseholder.slot().flush_writes.increment();
            // The nodes would do in a moment what takes very many calls here. But a broken cache must be emptied now.
            bytes >= REMOTE_CALL || leaseholder.slot().broken.get() || !leaseholder.slot().awaits_joint_flush()
        });
        let copier = Copier::new(node.logs.clone(), global.clone(), options, observer);
        Self { copier, node, global }
    }

    /// This alone needs no lock. A journal that cannot be read is left to the flush, which reports that.
    pub fn is_scattered(&self, short_run: u64) -> bool {
        let slot = self.node.slot();
        self.gather(slot.tail.get()..slot.head.get(), u64::MAX).is_ok_and(|records| are_scattered(&records, short_run))
    }

    /// As [`Cache::flush_through`](adio_core::driver::Cache::flush_through).
    pub fn flush_through(&self, flush: &mut dyn FnMut(Arc<dyn PendingWrites>) -> bool) -> Result<()> {
        let (node, slot) = (&*self.node, self.node.slot());
        let batch = self.gather(slot.tail.get()..slot.head.get(), u64::MAX)?;
        let mut flushing = node.stats.span(Phase::Flush);
        let pending = Arc::new(Pending::new(node.logs.clone(), batch.iter().copied().collect()));
        node.renew_lease();
        if flush(pending.clone())
            && !batch.is_empty()
            && let Some(bytes) = pending.exhausted()
        {
            slot.stalled.set(false);
            slot.failing.set(0);
            flushing.moves(bytes);
            node.stats.count(Event::FlushedByte, bytes);
            self.retire(batch)?;
        }
        Ok(())
    }

    /// Gives back the space that is owed, or else flushes a batch if one is wanted.
    pub fn step(&self) -> Result<()> {
        let slot = self.node.slot();
        if slot.owes_space() {
            self.free_space();
        } else if let Some(goal) = slot.flush_goal() {
            // Others take a holder that keeps failing for dead.
            if slot.failing.get() > 0 {
                let _ = holding::renew(&self.node);
            }
            self.node.settle();
            self.retire(self.flush(slot.tail.get()..goal)?)?;
            slot.failing.set(0);
        }
        if slot.is_dirty() && !slot.has_work() {
            self.node.settle();
        }
        Ok(())
    }

    /// Retires and acknowledges the oldest records, which have been `flushed`.
    fn retire(&self, mut flushed: Vec<Record>) -> Result<()> {
        let (node, slot) = (&*self.node, self.node.slot());
        let tail = slot.tail.get();
        let retired = |state| Some(JournalState { tail: tail + flushed.len() as u64, ..node.leased(state) });
        let retired = node.update(&slot.lock.hold(), retired);
        if let Err(cause) = retired {
            // The journal would replay these records over whatever is written once they are acknowledged. It has
            // to go first, and so everything in it has to be flushed first.
            node.give_up(&cause);
            while tail + (flushed.len() as u64) < slot.head.get() {
                flushed.extend(self.flush(tail + flushed.len() as u64..slot.head.get())?);
            }
            if node.dir.remove(Some(&node.journal)).is_err() {
                // Recovery will refuse the journal if the file changes after its lease.
                let state = node.state(&slot.lock.hold());
                std::thread::sleep(lease::remainder(&state, slot.server_time()));
            }
        }
        // In this order, a death in between frees no record that is still pending.
        slot.tail.set(tail + flushed.len() as u64);
        flushed.iter().for_each(|record| slot.logs[record.log].flushed.set(record.place_after()));
        Ok(())
    }

    /// Copies a batch from the start of `sequences`, and returns its records: none if it has given way to a joint flush.
    fn flush(&self, sequences: Range<u64>) -> Result<Vec<Record>> {
        // Space comes back a batch at a time, and a writer may be waiting for it.
        let batch = self.gather(sequences, (self.node.slot().limit.get() / 4).clamp(1, LARGEST_BATCH))?;
        let (index, stats) = (batch.iter().copied().collect(), &self.node.stats);
        let mut flushing = stats.span(Phase::Flush);
        let failures = self.global.failures();
        let copied = self.copier.copy(index)?;
        if self.node.slot().is_overtaken.get() {
            return Err(holding::overtaken());
        }
        if syncs_every_batch(&*self.global) || self.node.slot().is_durable.get() {
            self.global.sync_since(failures).map_err(briefly)?;
        }
        flushing.moves(copied.unwrap_or(0));
        stats.count(Event::FlushedByte, copied.unwrap_or(0));
        Ok(copied.map_or_else(Vec::new, |_| batch))
    }

    fn gather(&self, mut sequences: Range<u64>, mut room: u64) -> Result<Vec<Record>> {
        let mut batch = Vec::new();
        while room > 0 && !sequences.is_empty() {
            let end = sequences.end.min(sequences.start + RECORDS_PER_READ);
            let fits = |record: &Record| {
                let had_room = room > 0;
                room = room.saturating_sub(record.pattern.len());
                had_room
            };
            batch.extend(persist(|| self.node.records(sequences.start..end))?.into_iter().flatten().take_while(fits));
            sequences.start = end;
        }
        Ok(batch)
    }

    /// Gives back the space of acknowledged records. A reader that was using it finds `tail` moved, and reads again.
    fn free_space(&self) {
        let (node, slot) = (&*self.node, self.node.slot());
        for (number, log) in slot.logs.iter().enumerate() {
            let (start, end) = (log.freed.get(), log.flushed.get());
            let Some(Ok(file)) = (start < end).then(|| node.logs.get(number)) else { continue };
            let whole_blocks = start..end - end % BLOCK;
            // A data file with nothing pending starts afresh. That also serves file systems that punch no holes.
            let idle = log.lock.try_hold().filter(|_| log.end.get() == end);
            if idle.is_some() && file.resize(0).is_ok() {
                [&log.flushed, &log.freed, &log.end].into_iter().for_each(|place| place.set(0));
                node.table.give_back(node.index, end - start);
            } else if !whole_blocks.is_empty() && file.punch(whole_blocks.clone()).is_ok() {
                log.freed.set(whole_blocks.end);
                node.table.give_back(node.index, whole_blocks.end - start);
            }
        }
        slot.freed.set(slot.tail.get());
    }
}
