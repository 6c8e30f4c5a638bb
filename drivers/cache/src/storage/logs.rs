//! The data files of a cache.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use adio_core::memory::room;
use adio_core::posix::FileSystem;
use adio_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::folder::CacheDir;
use super::local_file::{LocalFile, damage_shown_by};
use super::pool::PooledFile;
use crate::journal::index::Fragment;
use crate::journal::record::{MAX_LOGS, MAX_RECORD_LEN, Record};

/// From this length on, a call for each run costs less than a second copy.
const RUN_WORTH_A_READ: u64 = 16 << 10;

/// In place of a data file's number: the record stands for a part of an extent that has been loaded.
pub const SPILLED: usize = MAX_LOGS;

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

    /// Takes the space for `record`'s slack in one call, and so in large pages: short writes and faults would take small
    /// ones. False on a file system that gains nothing by it, or cannot be mapped.
    pub fn take_slack(&self, record: &Record) -> bool {
        static ZEROS: LazyLock<Vec<u8>> = LazyLock::new(|| vec![0; MAX_RECORD_LEN as usize]);
        let log = self.get(record.log).ok().filter(|log| FileSystem::of(&log.file) == FileSystem::Mappable);
        let (place, zeros) = (record.place + record.pattern.len(), &ZEROS[..record.slack.bytes as usize]);
        log.is_some_and(|log| log.write_at(place, zeros).is_ok())
    }

    /// Copies each run of `fragment` to the place in `into` that `place_of` gives for its offset.
    pub fn overlay(
        &self,
        fragment: &Fragment,
        into: &mut [u8],
        place_of: impl FnMut(u64) -> usize,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let mut skipped = fragment.data().start;
        let read = |into: &mut [u8]| {
            skipped += into.len() as u64;
            self.read(&fragment.record, skipped - into.len() as u64, into)
        };
        spread(fragment, into, place_of, scratch, fragment.record.pattern.run >= RUN_WORTH_A_READ, read)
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
        read.map_err(|cause| match damage_shown_by(&cause) {
            Some(how) => damaged(record, how),
            None => Error::system(format_args!("read cached bytes {:?}", record.pattern.bounds()), cause),
        })
    }
}

/// Data files that give out nothing of a record before all of it has passed its checksum.
pub struct CheckedLogs {
    logs: Arc<Logs>,
    checked: Mutex<HashSet<u64>>,
    /// The data of the records that are [`SPILLED`].
    pub spilled: Vec<u8>,
}

impl CheckedLogs {
    pub fn new(logs: Arc<Logs>) -> Self {
        Self { logs, checked: Mutex::default(), spilled: Vec::new() }
    }

    /// As [`Logs::overlay`].
    pub fn overlay(
        &self,
        fragment: &Fragment,
        into: &mut [u8],
        place_of: impl FnMut(u64) -> usize,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let record = &fragment.record;
        if record.log == SPILLED {
            overlay_spilled(&self.spilled, fragment, into, place_of);
            return Ok(());
        }
        if fragment.range == record.pattern.bounds() {
            return spread(fragment, into, place_of, scratch, false, |into| self.logs.read_checked(record, into));
        }
        if !self.checked.lock().contains(&record.sequence) {
            self.logs.check(record, scratch)?;
            self.checked.lock().insert(record.sequence);
        }
        self.logs.overlay(fragment, into, place_of, scratch)
    }
}

/// As [`Logs::overlay`], for a record that is [`SPILLED`] and has its place in `data`.
pub fn overlay_spilled(data: &[u8], fragment: &Fragment, into: &mut [u8], place_of: impl FnMut(u64) -> usize) {
    unpack(&data[(fragment.record.place + fragment.data().start) as usize..], places(fragment, place_of), into);
}

/// The places in a window that holds the file's bytes from `origin` on.
pub fn from_origin(origin: u64) -> impl Fn(u64) -> usize {
    move |offset| (offset - origin) as usize
}

/// Puts the data of `fragment` in its places. `read` delivers it packed: all at once, or `by_runs`.
fn spread(
    fragment: &Fragment,
    into: &mut [u8],
    place_of: impl FnMut(u64) -> usize,
    scratch: &mut Vec<u8>,
    by_runs: bool,
    mut read: impl FnMut(&mut [u8]) -> Result<()>,
) -> Result<()> {
    let (mut places, data) = (places(fragment, place_of), fragment.data());
    if by_runs || places.len() == 1 {
        return places.try_for_each(|place| read(&mut into[place]));
    }
    let packed = room(scratch, data.end - data.start);
    read(packed)?;
    unpack(packed, places, into);
    Ok(())
}

fn places(fragment: &Fragment, mut place_of: impl FnMut(u64) -> usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    fragment.runs().map(move |Range { start, end }| {
        let place = place_of(start);
        place..place + (end - start) as usize
    })
}

fn unpack(packed: &[u8], places: impl Iterator<Item = Range<usize>>, into: &mut [u8]) {
    places.fold(packed, |packed, place| {
        let (own, rest) = packed.split_at(place.len());
        into[place].copy_from_slice(own);
        rest
    });
}

fn damaged(record: &Record, how: &str) -> Error {
    let bytes = record.pattern.bounds();
    Error::new(ErrorKind::Io, format_args!("cached bytes {bytes:?} are {how} in data.{}", record.log))
}
