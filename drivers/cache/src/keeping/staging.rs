//! Makes a kept cache of a whole file, ahead of the job that will read it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use adio_core::memory::room;
use adio_core::posix::client;

use super::eviction::evict_oldest;
use super::sealing::{Sighting, lasting_stamp};
use crate::journal::format::{Header, JournalKind, JournalState, MAX_CAPACITY, slot_at};
use crate::journal::pattern::{Pattern, cut};
use crate::journal::record::{MAX_RECORD_LEN, Record};
use crate::journal::stamp::{self, Stamp};
use crate::storage::folder::{CacheDir, Folder, JournalFile, new_cache_name};
use crate::storage::limits;
use crate::storage::local_file::FaultHook;
use crate::storage::logs::Logs;
use crate::storage::watch::FileWatch;
use crate::table::{CacheTable, Fate, FileKey};

pub struct Staging<'a> {
    pub table: &'a CacheTable,
    pub root: &'a Path,
    pub faults: &'a FaultHook,
    pub watch: &'a FileWatch,
    /// The bound on the space of all caches.
    pub limit: u64,
    /// Is told the length of each piece that has been copied.
    pub observer: &'a dyn Fn(u64),
}

impl Staging<'_> {
    /// Copies as much of the start of the file as there is room for. Returns the new cache, and its bytes.
    pub fn run(&self) -> io::Result<(CacheDir, u64)> {
        let name = new_cache_name(self.watch.found.inode, &self.watch.path);
        let index = self.table.join(FileKey::of_staging(self.watch), &name)?;
        let staged = Folder::create_cache(self.root, &name, self.faults).and_then(|dir| {
            let journal = dir.create_journal().inspect_err(|_| drop(dir.remove(None)))?;
            let bytes = self.fill(&dir, &journal, index).inspect_err(|_| drop(dir.remove(Some(&journal))))?;
            Ok((dir, bytes))
        });
        self.table.leave(index, true);
        let kept = |&(_, bytes): &(_, u64)| Fate::Kept { sealed: stamp::now(), bytes };
        self.table.conclude(index, staged.as_ref().map_or(Fate::Removed, kept));
        staged
    }

    /// The cache is a true one of fewer bytes after each step.
    fn fill(&self, dir: &CacheDir, journal: &JournalFile, index: usize) -> io::Result<u64> {
        journal.lock().share()?;
        let (global, seen): (File, _) = (self.watch.open()?, lasting_stamp(self.watch, 1, Sighting::of(self.watch)?)?);
        client::refresh(&global)?;
        let capacity = seen.size.div_ceil(MAX_RECORD_LEN).clamp(1, MAX_CAPACITY);
        let (path, created) = (self.watch.path.clone(), stamp::now());
        let (kind, driver) = (JournalKind::Kept, String::new());
        let header =
            Header { kind, capacity, nodes: 1, created, token: 0, copied: 0, boot: 0, driver, path, plugin: None };
        let mut front = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
        front.extend(JournalState::new(seen).encode());
        journal.0.write_at(0, &front)?;

        let (log, mut buffer, mut bytes) = (Logs::of(dir).create(0)?, Vec::new(), 0);
        let pieces = cut(0..seen.size.min(limits::longest_file()), MAX_RECORD_LEN);
        for (sequence, piece) in (0..capacity).zip(pieces) {
            if !self.reserve(&dir.folder, index, piece.end - piece.start) {
                break;
            }
            let data = room(&mut buffer, piece.end - piece.start);
            global.read_exact_at(data, piece.start)?;
            log.write_at(piece.start, data)?;
            let (pattern, checksum) = (Pattern::run(piece.clone()), crc32fast::hash(data));
            let record = Record { sequence, pattern, log: 0, place: piece.start, slack: Default::default(), checksum };
            journal.0.write_at(slot_at(record.sequence, capacity), &record.encode())?;
            (self.observer)(pattern.len());
            bytes = piece.end;
        }
        if Stamp::fresh(&global)? == seen { Ok(bytes) } else { Err(io::Error::other("the file has changed meanwhile")) }
    }

    fn reserve(&self, folder: &Folder, index: usize, bytes: u64) -> bool {
        while !self.table.reserve(index, bytes, self.limit) {
            if !evict_oldest(folder, self.table) {
                return false;
            }
        }
        true
    }
}
