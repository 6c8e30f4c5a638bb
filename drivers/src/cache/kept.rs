//! Flushed data that stays on the node for a later job's reads.
//!
//! A kept cache is sealed with the global file's stamp, and is served only while the file still has that stamp.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use adio_core::driver::{Facts, Handle};
use adio_core::stats::{Event, Recorder};
use adio_core::{Direction, Result, log};
use parking_lot::Mutex;

use super::folder::{CacheDir, Folder, JournalFile};
use super::index::{Fragment, Index};
use super::journal::{Header, Kind, MAX_CAPACITY, Record, State};
use super::ledger::Ledger;
use super::node::NodeCache;
use super::stamp::{self, Stamp};
use super::storage::Logs;
use crate::forward::forward;

/// Other nodes may still be flushing when this one has finished.
const PEERS_STILLNESS: Duration = Duration::from_secs(1);
const SEALING_ATTEMPTS: usize = 50;

/// Turns a drained cache into a kept one that holds those `flushed` bytes which the global file still has.
pub fn seal(node: &NodeCache, header: &Header, flushed: &Index) -> io::Result<()> {
    let pressure = node.slot().pressure();
    let yield_to_pressure = || match node.slot().pressure() == pressure {
        true => Ok(()),
        false => Err(io::Error::other("its space is needed")),
    };
    let global = File::open(&header.path)?;
    let seen = lasting_stamp(header)?;
    let (mut records, mut ours, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for Fragment { range, record } in flushed.all().take(MAX_CAPACITY as usize) {
        yield_to_pressure()?;
        let len = range.end - range.start;
        ours.resize(len as usize, 0);
        theirs.resize(len as usize, 0);
        node.logs.read(&record, range.start, &mut ours).map_err(io::Error::other)?;
        // Another node, or a write past the cache, may have come later.
        if global.read_exact_at(&mut theirs, range.start).is_ok() && ours == theirs {
            let (sequence, place, checksum) =
                (records.len() as u64, record.place_of(range.start), crc32fast::hash(&ours));
            records.push(Record { sequence, offset: range.start, len, log: record.log, place, checksum });
        }
    }
    if records.is_empty() || Stamp::of_file(&global)? != seen {
        return Err(io::Error::other("the file has changed"));
    }
    let header = Header { kind: Kind::Kept, capacity: records.len() as u64, created: stamp::now(), ..header.clone() };
    if header.journal_len() > node.longest_log {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut journal = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
    journal.extend(State::at_rest(0, seen).encode());
    journal.extend(records.into_iter().flat_map(Record::encode));
    node.dir.replace_journal(&journal)?;
    recount(&node.dir.folder, &node.ledger);
    node.ledger.vacate(node.slot_index());
    Ok(())
}

/// A stamp so old that any further change gives the file another.
fn lasting_stamp(header: &Header) -> io::Result<Stamp> {
    let mut seen = Stamp::at(&header.path)?;
    for _ in 0..SEALING_ATTEMPTS {
        std::thread::sleep(seen.granularity().max(if header.nodes > 1 { PEERS_STILLNESS } else { Duration::ZERO }));
        if std::mem::replace(&mut seen, Stamp::at(&header.path)?) == seen {
            return Ok(seen);
        }
    }
    Err(io::Error::other("the file keeps changing"))
}

/// Brings the ledger's figure for kept caches up to date.
pub fn recount(folder: &Folder, ledger: &Ledger) {
    ledger.kept().store(all(folder).map(|(dir, ..)| dir.data_bytes()).sum(), SeqCst);
}

/// Removes the oldest kept cache, and returns whether there was one.
pub fn evict_oldest(folder: &Folder, ledger: &Ledger) -> bool {
    let oldest = all(folder).min_by_key(|&(.., created)| created);
    let evicted = oldest.is_some_and(|(dir, journal, _)| evict(&dir, &journal).is_ok());
    recount(folder, ledger);
    evicted
}

/// Removes a kept cache. Its space is free at once: whoever is reading it turns to the global file.
pub fn evict(dir: &CacheDir, journal: &JournalFile) -> io::Result<()> {
    let logs = dir.open_logs()?;
    dir.remove(Some(journal))?;
    logs.0.iter().try_for_each(|log| log.resize(0))
}

fn all(folder: &Folder) -> impl Iterator<Item = (CacheDir, JournalFile, u64)> {
    folder.caches().unwrap_or_default().into_iter().filter_map(|dir| {
        let journal = dir.open_journal().ok()?;
        let (header, _) = journal.read_front().ok()?.ok()?;
        (header.kind == Kind::Kept).then_some((dir, journal, header.created))
    })
}

/// A global file with a kept cache in front of its reads.
pub struct KeptFile {
    global: Arc<dyn Handle>,
    facts: Facts,
    stats: Recorder,
    watch: File,
    seal: Stamp,
    is_stale: AtomicBool,
    /// A job may have had several caches of the file on this node.
    copies: Vec<KeptCopy>,
}

struct KeptCopy {
    index: Index,
    logs: Logs,
    checked: Mutex<HashSet<u64>>,
}

impl KeptFile {
    /// `global`, with whatever `folder` keeps of the file at the absolute `path`.
    pub fn layer(
        global: Arc<dyn Handle>,
        folder: &Folder,
        path: &Path,
        seal: Stamp,
        stats: &Recorder,
    ) -> Arc<dyn Handle> {
        let load = |dir: CacheDir| {
            let file = dir.open_journal().ok()?;
            let (header, state) = file.read_front().ok()?.ok()?;
            (header.kind == Kind::Kept && header.path == path && state.seen == seal).then_some(())?;
            let index = file.read().ok()?.ok()?.records.into_iter().collect();
            Some(KeptCopy { index, logs: dir.open_logs().ok()?, checked: Mutex::default() })
        };
        let copies: Vec<_> =
            folder.caches_like(seal.inode, path).unwrap_or_default().into_iter().filter_map(load).collect();
        let Some(Ok(watch)) = (!copies.is_empty()).then(|| stamp::watch(path)) else { return global };
        log::note(format_args!("{}: reading from a kept cache", path.display()));
        let facts = Facts { local: false, ..global.facts().clone() };
        Arc::new(Self { global, facts, stats: stats.clone(), watch, seal, is_stale: AtomicBool::new(false), copies })
    }

    fn is_current(&self) -> bool {
        if !self.is_stale.load(SeqCst) && Stamp::of_file(&self.watch).ok() != Some(self.seal) {
            self.is_stale.store(true, SeqCst);
        }
        !self.is_stale.load(SeqCst)
    }

    fn changing(&self) -> &dyn Handle {
        self.is_stale.store(true, SeqCst);
        &*self.global
    }

    /// Fills `into`, which lies inside the file.
    fn serve(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let range = offset..offset + into.len() as u64;
        let mut missing: rangemap::RangeSet<_> = [range.clone()].into();
        for copy in &self.copies {
            for fragment in copy.index.fragments(range.clone()) {
                copy.read(&fragment, fragment.within(into, offset))?;
                missing.remove(fragment.range);
            }
        }
        missing.into_iter().try_for_each(|gap| {
            self.global
                .read_at(gap.start, &mut into[(gap.start - offset) as usize..(gap.end - offset) as usize])
                .map(drop)
        })
    }
}

impl KeptCopy {
    fn read(&self, fragment: &Fragment, into: &mut [u8]) -> Result<()> {
        let record = &fragment.record;
        if fragment.is_whole_record() {
            return self.logs.read_checked(record, into);
        }
        if !self.checked.lock().contains(&record.sequence) {
            self.logs.check(record, &mut Vec::new())?;
            self.checked.lock().insert(record.sequence);
        }
        self.logs.read(record, fragment.range.start, into)
    }
}

impl Handle for KeptFile {
    forward!(global: size, close);

    fn sync(&self) -> Result<()> {
        self.changing().sync()
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let count = self.seal.size.saturating_sub(offset).min(into.len() as u64) as usize;
        if count > 0 && self.is_current() {
            match self.serve(offset, &mut into[..count]) {
                Ok(()) => {
                    self.stats.count(Event::CacheHit, 1);
                    return Ok(count);
                }
                Err(error) => log::note(format_args!("leaving the kept cache: {error}")),
            }
            self.is_stale.store(true, SeqCst);
        }
        self.global.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.changing().write_at(offset, from)
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.changing().resize(size)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.changing().allocate(size)
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // Whoever locks expects other writers, whose changes a network file system's stamps may show late.
        self.changing().with_lock(range, intent, guarded)
    }
}
