//! Makes a cache of what a partner sends.

use std::io;
use std::sync::Arc;

use super::holding::HeldCopy;
use super::sending::Prologue;
use crate::journal::format::{Header, JournalKind, JournalState, RING_AT, VACANT};
use crate::journal::record::{RECORD_BYTES, Record};
use crate::journal::stamp;
use crate::node::NodeCache;
use crate::root::Root;
use crate::storage::folder::{Folder, new_cache_name};
use crate::storage::logs::Logs;
use crate::table::{Fate, FileKey};
use crate::writing::intake::reserve;

/// If it is dropped before its end, the copy goes.
pub struct Receiver {
    node: Arc<NodeCache>,
    copy: HeldCopy,
    logs: Arc<Logs>,
    /// With the original's numbers, and the copy's places.
    records: Vec<Record>,
}

impl Receiver {
    /// `node` is this node's own cache of the file.
    pub fn start(node: Arc<NodeCache>, root: Arc<Root>, prologue: &Prologue) -> io::Result<Self> {
        let (&Prologue { token, first, end }, seen) = (prologue, node.watch.found);
        let (kind, capacity, created) = (JournalKind::Partner, end.saturating_sub(first) + 1, stamp::now());
        let header = Header { kind, capacity, created, token, copied: end, ..node.header.clone() };
        if header.journal_len() > node.longest_log {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut front = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
        // The marks alone say until when the job has changed the file.
        front.extend(JournalState { frontier: JournalState::NO_FRONTIER, ..JournalState::new(seen) }.encode());

        let (name, folder) = (new_cache_name(seen.inode, &node.watch.path), &node.dir.folder);
        let index = root.table.join(FileKey::of_staging(&node.watch), &name)?;
        let made = Folder::create_cache(&folder.root, &name, folder.faults()).and_then(|dir| {
            let journal = dir.create_journal().inspect_err(|_| drop(dir.remove(None)))?;
            Ok((dir, journal))
        });
        let (dir, journal) = made.inspect_err(|_| {
            root.table.leave(index, true);
            root.table.conclude(index, Fate::Removed);
        })?;
        let copy = HeldCopy { root, index, dir, journal, header, marks: node.marks.clone(), stays: false };
        copy.journal.lock().share()?;
        copy.journal.0.write_at(0, &front)?;
        Ok(Self { node, logs: Logs::of(&copy.dir), copy, records: Vec::new() })
    }

    /// Takes `encoded` records, whose `data` lies packed.
    pub fn store(&mut self, encoded: &[u8], data: &[u8]) -> io::Result<()> {
        let start = self.records.last().map_or(0, Record::place_after);
        let mut place = start;
        for block in encoded.chunks(RECORD_BYTES) {
            let record = Record::decode(block).ok_or(io::ErrorKind::InvalidData)?;
            self.records.push(Record { log: 0, place, slack: Default::default(), ..record });
            place += record.pattern.len();
        }
        if place - start != data.len() as u64 || self.records.len() as u64 >= self.copy.header.capacity {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if place > self.node.longest_log || !reserve(&self.node, self.copy.index, place - start) {
            return Err(io::Error::other("the cache has no room for it"));
        }
        self.logs.create(0)?.write_at(start, data)
    }

    /// Leaves out the records below `tail`: a later one that the original has left out may have overwritten them.
    pub fn finish(self, tail: u64) -> io::Result<HeldCopy> {
        let pending = self.records.iter().filter(|record| record.sequence >= tail);
        let blocks = (0..).zip(pending).map(|(sequence, record)| Record { sequence, ..*record }.encode());
        let ring: Vec<_> = blocks.chain(std::iter::repeat(VACANT)).take(self.copy.header.capacity as usize).collect();
        self.copy.journal.0.write_at(RING_AT, ring.as_flattened()).map(|()| self.copy)
    }
}
