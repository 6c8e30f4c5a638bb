//! The data files of a cache.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::Arc;

use adio_core::memory::room;
use adio_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::folder::CacheDir;
use super::local_file::LocalFile;
use super::pool::PooledFile;
use crate::journal::format::{MAX_LOGS, Record};
use crate::journal::index::{Fragment, within};

/// Each is only ever appended to, so an overwrite cannot tear older data.
pub struct Logs {
    dir: CacheDir,
    files: [PooledFile; MAX_LOGS],
}

impl Logs {
    pub fn of(dir: &CacheDir) -> Arc<Self> {
        Arc::new(Self { dir: dir.clone(), files: Default::default() })
    }

    pub fn get(&self, log: usize) -> io::Result<LocalFile<Arc<File>>> {
        self.open(log, false)
    }

    /// The data file, which is made if it is missing.
    pub fn create(&self, log: usize) -> io::Result<LocalFile<Arc<File>>> {
        self.open(log, true)
    }

    fn open(&self, log: usize, creates: bool) -> io::Result<LocalFile<Arc<File>>> {
        self.files[log].get_or_open(|| self.dir.open_log(log, creates)).map(|file| self.dir.local(file))
    }

    /// Copies `fragment` to its places in `window`, which holds the file's bytes from `origin` on.
    pub fn overlay(&self, fragment: &Fragment, window: &mut [u8], origin: u64, scratch: &mut Vec<u8>) -> Result<()> {
        spread(fragment, window, origin, scratch, |into| self.read(&fragment.record, fragment.data().start, into))
    }

    /// Checks `record`'s data, and returns it.
    pub fn check<'a>(&self, record: &Record, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let data = room(scratch, record.pattern.len());
        self.read_checked(record, data)?;
        Ok(data)
    }

    pub fn read_checked(&self, record: &Record, into: &mut [u8]) -> Result<()> {
        self.read(record, 0, into)?;
        if crc32fast::hash(into) == record.checksum { Ok(()) } else { Err(damaged(record, "damaged")) }
    }

    fn read(&self, record: &Record, skipped: u64, into: &mut [u8]) -> Result<()> {
        let read = self.get(record.log).and_then(|log| log.read_at(record.place + skipped, into));
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => damaged(record, "missing"),
            io::ErrorKind::UnexpectedEof => damaged(record, "cut short"),
            _ => Error::system(format_args!("read cached bytes {:?}", record.pattern.bounds()), cause),
        })
    }
}

/// Data files that give out nothing of a record before all of it has passed its checksum.
pub struct CheckedLogs {
    logs: Arc<Logs>,
    checked: Mutex<HashSet<u64>>,
}

impl CheckedLogs {
    pub fn new(logs: Arc<Logs>) -> Self {
        Self { logs, checked: Mutex::default() }
    }

    /// As [`Logs::overlay`].
    pub fn overlay(&self, fragment: &Fragment, window: &mut [u8], origin: u64, scratch: &mut Vec<u8>) -> Result<()> {
        let record = &fragment.record;
        if fragment.range == record.pattern.bounds() {
            return spread(fragment, window, origin, scratch, |into| self.logs.read_checked(record, into));
        }
        if !self.checked.lock().contains(&record.sequence) {
            self.logs.check(record, scratch)?;
            self.checked.lock().insert(record.sequence);
        }
        self.logs.overlay(fragment, window, origin, scratch)
    }
}

/// Puts the data of `fragment`, which `read` delivers packed, in its places.
fn spread(
    fragment: &Fragment,
    window: &mut [u8],
    origin: u64,
    scratch: &mut Vec<u8>,
    read: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<()> {
    let (runs, data) = (fragment.runs(), fragment.data());
    if runs.len() == 1 {
        return read(within(window, origin, &fragment.range));
    }
    let packed = room(scratch, data.end - data.start);
    read(packed)?;
    runs.fold(&*packed, |packed, run| {
        let (own, rest) = packed.split_at((run.end - run.start) as usize);
        within(window, origin, &run).copy_from_slice(own);
        rest
    });
    Ok(())
}

fn damaged(record: &Record, how: &str) -> Error {
    let bytes = record.pattern.bounds();
    Error::new(ErrorKind::Io, format_args!("cached bytes {bytes:?} are {how} in data.{}", record.log))
}
