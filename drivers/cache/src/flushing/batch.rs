//! One step of a flush, which the holder of the slot's flush lock takes.
//!
//! One batch is under way at a time, so one flush at a time covers a byte; a byte that is rewritten meanwhile
//! belongs to a later record and stays dirty. If the holder dies, the next one repeats its batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Handle, PendingWrites};
use adio_core::route::REMOTE_CALL;
use adio_core::stats::{Event, Phase};
use adio_core::{MIB, Result};

use super::copier::{Copier, CopyOptions, briefly, persist};
use super::pending::{Pending, are_scattered, have_short_runs};
use super::watched::WatchedFile;
use super::{freeing, spiller};
use crate::journal::lease;
use crate::journal::record::Record;
use crate::marking::holding;
use crate::node::NodeCache;
use crate::spilling::extents::Extents;

const LARGEST_BATCH: u64 = 32 * MIB;
/// The more ranks' records are sorted together, the fewer extents lie over each other.
const LARGEST_SPILLED_BATCH: u64 = 256 * MIB;
/// Spilled bytes cross the network three times. From this length on, a call for each run costs less.
const SHORT_SPILLED_RUN: u64 = REMOTE_CALL / 16;
/// Records that are read from the journal at a time.
const RECORDS_PER_READ: u64 = 512;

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
    /// The batch under way could go to the spill, if a writer came to need its room.
    could_spill: Arc<AtomicBool>,
}

/// What a step has achieved: the oldest `records` have left the node, and these `extents` are pending.
struct Advance {
    records: Vec<Record>,
    extents: Range<u64>,
}

impl BatchWriter {
    pub fn new(node: Arc<NodeCache>, global: Arc<WatchedFile>, options: CopyOptions) -> Self {
        let could_spill = Arc::<AtomicBool>::default();
        let (leaseholder, gives_way) = (node.clone(), could_spill.clone());
        let observer = Box::new(move |bytes, runs| {
            let slot = leaseholder.slot();
            if slot.is_overtaken.get() {
                return false;
            }
            leaseholder.renew_lease();
            slot.flush_writes.increment();
            // The nodes, or the spill, would do in a moment what takes very many calls here, or a read of the holes. But a
            // broken cache must be emptied now.
            let has_quicker_way = || slot.awaits_joint_flush() || (gives_way.load(SeqCst) && slot.lacks_only_room());
            bytes / runs as u64 >= REMOTE_CALL || slot.broken.get() || !has_quicker_way()
        });
        let copier = Copier::new(node.logs.clone(), global.clone(), options, observer);
        Self { copier, node, global, could_spill }
    }

    /// This alone needs no lock. A journal that cannot be read is left to the flush, which reports that.
    pub fn is_scattered(&self, short_run: u64) -> bool {
        let slot = self.node.slot();
        // First, since they may move to the spill meanwhile.
        let records = self.gather(slot.retired.get()..slot.head.get(), u64::MAX);
        !slot.spilled().is_empty() || records.is_ok_and(|records| are_scattered(&records, short_run))
    }

    /// As [`Cache::flush_through`](adio_core::driver::Cache::flush_through).
    pub fn flush_through(&self, flush: &mut dyn FnMut(Arc<dyn PendingWrites>) -> bool) -> Result<()> {
        let (node, slot) = (&self.node, self.node.slot());
        let (records, spilled) = (self.gather(slot.retired.get()..slot.head.get(), u64::MAX)?, slot.spilled());
        let mut flushing = node.stats.span(Phase::Flush);
        let pending = Arc::new(Pending::new(node.clone(), &records)?);
        node.renew_lease();
        if flush(pending.clone())
            && !(records.is_empty() && spilled.is_empty())
            && let Some(bytes) = pending.exhausted()
        {
            slot.stalled.set(false);
            slot.failing.set(0);
            flushing.moves(bytes);
            node.stats.count(Event::FlushedByte, bytes);
            self.retire(Advance { records, extents: spilled.end..spilled.end })?;
        }
        Ok(())
    }

    /// Gives back the space that is owed, or else flushes or spills a batch if one is wanted.
    pub fn step(&self) -> Result<()> {
        let slot = self.node.slot();
        if slot.owes_space() {
            freeing::free_logs(&self.node);
        } else if let Some(goal) = slot.flush_goal() {
            // Others take a holder that keeps failing for dead.
            if slot.failing.get() > 0 {
                let _ = holding::renew(&self.node);
            }
            self.node.settle();
            self.retire(self.advance(slot.retired.get()..goal)?)?;
            slot.failing.set(0);
        }
        if slot.is_dirty() && !slot.has_work() {
            self.node.settle();
        }
        Ok(())
    }

    /// Moves the oldest extents if somebody waits for the file, and else a batch from the start of `sequences`.
    fn advance(&self, sequences: Range<u64>) -> Result<Advance> {
        let (node, slot) = (&*self.node, self.node.slot());
        let (extents, is_needed) = (slot.spilled(), slot.is_needed());
        if sequences.is_empty() || (is_needed && !extents.is_empty()) {
            return Ok(Advance { records: Vec::new(), extents: self.flush_extents(extents)? });
        }
        let batch = self.gather(sequences.clone(), self.room(LARGEST_BATCH))?;
        let is_scattered = match extents.is_empty() {
            true => slot.spills.get() && !is_needed && are_scattered(&batch, SHORT_SPILLED_RUN),
            // Flushed alone, even a few would leave holes in the joint flush.
            false => have_short_runs(&batch, SHORT_SPILLED_RUN, 1),
        };
        let overlaps = |extents: &Extents| batch.iter().any(|record| extents.may_touch(record.pattern.bounds()));
        if (is_scattered && (slot.lacks_only_room() || !extents.is_empty())) || node.spilled(overlaps)? {
            let records = self.gather(sequences, self.room(LARGEST_SPILLED_BATCH))?;
            return Ok(match spiller::spill(node, &records) {
                Some(end) => Advance { records, extents: extents.start..end },
                None => Advance { records: Vec::new(), extents },
            });
        }
        self.could_spill.store(is_scattered, SeqCst);
        let records = self.flush_records(batch);
        self.could_spill.store(false, SeqCst);
        Ok(Advance { records: records?, extents })
    }

    /// Retires and acknowledges what has moved.
    fn retire(&self, mut advance: Advance) -> Result<()> {
        let (node, slot) = (&*self.node, self.node.slot());
        let (first, has_flushed_extents) = (slot.retired.get(), slot.spilled().start < advance.extents.start);
        let noted = node.rewrite(&slot.lock.hold(), first + advance.records.len() as u64, advance.extents.clone());
        if let Err(cause) = &noted {
            node.give_up(cause);
            advance = self.drop_journal(advance)?;
        }
        let Advance { records, extents } = advance;
        // In this order, a death in between hides no byte from a reader, and frees no record that is still pending.
        slot.spill_end.set(extents.end);
        slot.spill_start.set(extents.start);
        slot.retired.set(first + records.len() as u64);
        records.iter().for_each(|record| slot.logs[record.log].flushed.set(record.place_after()));
        let oldest = node.spilled(|extents| extents.oldest().cloned())?;
        if slot.spills.get() && (has_flushed_extents || oldest.is_none()) {
            freeing::free_spill(node, oldest.as_ref());
        }
        if noted.is_err() {
            let _ = node.dir.remove(Some(&node.journal));
        }
        slot.tail.raise_to(oldest.map_or(slot.retired.get(), |extent| extent.record));
        Ok(())
    }

    /// A journal that has not taken an advance would replay its records over whatever is written once they are
    /// acknowledged. It has to go first, and so everything in it has to be flushed first. Returns that greater advance.
    fn drop_journal(&self, Advance { mut records, mut extents }: Advance) -> Result<Advance> {
        let (node, slot) = (&*self.node, self.node.slot());
        slot.spill_end.set(extents.end);
        while !extents.is_empty() {
            extents = self.flush_extents(extents)?;
        }
        while let rest = (slot.retired.get() + records.len() as u64..slot.head.get())
            && !rest.is_empty()
        {
            records.extend(self.flush_records(self.gather(rest, self.room(LARGEST_BATCH))?)?);
        }
        if node.dir.remove_journal().is_err() {
            // Recovery will refuse the journal if the file changes after its lease.
            let state = node.state(&slot.lock.hold());
            std::thread::sleep(lease::remainder(&state, slot.server_time()));
        }
        Ok(Advance { records, extents })
    }

    /// Copies `batch`, and returns it, or nothing if it has given way.
    fn flush_records(&self, batch: Vec<Record>) -> Result<Vec<Record>> {
        let is_copied = self.flush(|copier| copier.copy(batch.iter().copied().collect()))?;
        Ok(if is_copied { batch } else { Vec::new() })
    }

    /// Copies the oldest of the `pending` extents, and returns the rest.
    fn flush_extents(&self, pending: Range<u64>) -> Result<Range<u64>> {
        let batch = self.node.spilled(|extents| extents.batch(pending.start))?;
        let is_copied = self.flush(|copier| copier.copy_loaded(persist(|| self.node.spill.load(&batch))?))?;
        Ok(if is_copied { pending.start + batch.len() as u64..pending.end } else { pending })
    }

    /// False if the `copy` has given way to a joint flush or to the spill.
    fn flush(&self, copy: impl FnOnce(&Copier) -> Result<Option<u64>>) -> Result<bool> {
        let (mut flushing, failures) = (self.node.stats.span(Phase::Flush), self.global.failures());
        let copied = copy(&self.copier)?;
        if self.node.slot().is_overtaken.get() {
            return Err(holding::overtaken());
        }
        if syncs_every_batch(&*self.global) || self.node.slot().is_durable.get() {
            self.global.sync_since(failures).map_err(briefly)?;
        }
        flushing.moves(copied.unwrap_or(0));
        self.node.stats.count(Event::FlushedByte, copied.unwrap_or(0));
        Ok(copied.is_some())
    }

    /// The bytes of a batch. Space comes back a batch at a time, and a writer may be waiting for it.
    fn room(&self, largest: u64) -> u64 {
        (self.node.slot().limit.get() / 4).clamp(1, largest)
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
}
