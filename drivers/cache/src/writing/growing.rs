//! The record of a handle's last small write, which takes the writes that continue it.

use std::ops::Range;

use super::intake::Intake;
use crate::journal::pattern::Pattern;
use crate::journal::record::Record;
use crate::node::NodeCache;
use crate::storage::mapped_record::MappedRecord;
use crate::table::mutex::Held;

/// Beyond so many new records, or so many rivals, a record of its own costs a write less than the look at them.
const MOST_NEWS: u64 = 512;
const MOST_RIVALS: usize = 64;
/// Fewer are cheaper as plain calls.
const FEWEST_PREPARED_WRITES: u64 = 15;
/// From this length on, a call costs less than mapping as many pages.
const LONG_WRITE: u64 = 32 << 10;

pub struct GrowingRecord {
    record: Record,
    /// The later records below this number have been looked at.
    seen: u64,
    /// The reach of those that may get some of the same bytes, where their older ones would win.
    rivals: Vec<Pattern>,
    mapped: Option<MappedRecord>,
}

impl GrowingRecord {
    /// For a `record` that the caller has just put in the journal, with one write.
    pub fn new(node: &NodeCache, record: Record) -> Self {
        let pays = u64::from(record.slack.bytes) >= FEWEST_PREPARED_WRITES * record.pattern.len();
        let mut growing = Self { record, seen: record.sequence + 1, rivals: Vec::new(), mapped: None };
        if pays
            && let Some(_appending) = growing.hold_log(node)
            && node.logs.take_slack(&record)
            && record.pattern.len() < LONG_WRITE
        {
            growing.mapped = MappedRecord::new(&node.journal, node.header.capacity, &node.logs, &record);
        }
        growing
    }

    /// The bytes that it has.
    pub fn len(&self) -> u64 {
        self.record.pattern.len()
    }

    /// Adds a write of `data` to `run`, if it can. Otherwise the journal is as it was.
    pub fn extend(&mut self, intake: &Intake, run: &Range<u64>, data: &[u8]) -> Option<()> {
        let (node, longer) = (intake.node(), self.record.grown(run, data)?);
        self.mapped.take_if(|mapped| !mapped.serves_this_thread());
        if self.mapped.is_none() {
            let _appending = self.hold_log(node)?;
            node.logs.get(longer.log).ok()?.write_at(longer.place + self.len(), data).ok()?;
        }
        let held = node.slot().lock.hold_soon();
        (self.is_open(node) && intake.takes_writes()).then_some(())?;
        intake.count_promised(&held).ok()?;
        self.look_for_rivals(node, &held)?;
        self.rivals.iter().all(|rival| rival.data_in(run).is_empty()).then_some(())?;
        node.update(&held, |state| intake.vouched(state, false)).ok()?;
        match &mut self.mapped {
            Some(mapped) => mapped.append(&held, &longer, data).ok()?,
            None => node.write_ring(&held, &[longer]).ok()?,
        }
        drop(held);
        self.record = longer;
        intake.announce(longer.sequence, data.len() as u64);
        Some(())
    }

    fn is_open(&self, node: &NodeCache) -> bool {
        node.slot().closed.get() <= self.record.sequence
    }

    /// The data file starts afresh only under its lock, and only after the record has been closed.
    fn hold_log<'a>(&self, node: &'a NodeCache) -> Option<Held<'a>> {
        Some(node.slot().logs[self.record.log].lock.hold()).filter(|_| self.is_open(node))
    }

    fn look_for_rivals(&mut self, node: &NodeCache, _: &Held<'_>) -> Option<()> {
        let head = node.slot().head.get();
        if self.seen < head {
            (head - self.seen <= MOST_NEWS).then_some(())?;
            let later: Vec<_> = node.read_ring(self.seen..head).ok()?.into_iter().collect::<Option<_>>()?;
            let own = self.record.reach();
            self.rivals.extend(later.iter().map(Record::reach).filter(|reach| reach.may_meet(&own)));
            self.seen = head;
        }
        (self.rivals.len() <= MOST_RIVALS).then_some(())
    }
}
