//! The data files of a cache.

use std::fs::File;
use std::io;
use std::sync::Arc;

use adio_core::{Error, ErrorKind, Result};

use super::folder::CacheDir;
use super::local_file::LocalFile;
use super::pool::PooledFile;
use crate::journal::format::{MAX_LOGS, Record};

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

    /// Fills `into` with what `record` holds for the global file's bytes from `offset` on.
    pub fn read(&self, record: &Record, offset: u64, into: &mut [u8]) -> Result<()> {
        let read = self.get(record.log).and_then(|log| log.read_at(record.place_of(offset), into));
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => damaged(record, "missing"),
            io::ErrorKind::UnexpectedEof => damaged(record, "cut short"),
            _ => Error::system(format_args!("read cached bytes {:?}", record.range()), cause),
        })
    }

    /// Fills `into` with all of `record`'s data, and checks it.
    pub fn read_checked(&self, record: &Record, into: &mut [u8]) -> Result<()> {
        self.read(record, record.offset, into)?;
        if crc32fast::hash(into) == record.checksum { Ok(()) } else { Err(damaged(record, "damaged")) }
    }

    /// Checks `record`'s data, and leaves it in `scratch`.
    pub fn check(&self, record: &Record, scratch: &mut Vec<u8>) -> Result<()> {
        scratch.resize(record.len as usize, 0);
        self.read_checked(record, scratch)
    }
}

fn damaged(record: &Record, how: &str) -> Error {
    Error::new(ErrorKind::Io, format_args!("cached bytes {:?} are {how} in data.{}", record.range(), record.log))
}
