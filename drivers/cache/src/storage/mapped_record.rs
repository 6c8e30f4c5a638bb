//! A growing record and the room for its data, mapped, so that a small write takes no system call.

use std::fs::File;
use std::io;
use std::sync::atomic::{
    AtomicU64, AtomicUsize,
    Ordering::{Release, SeqCst},
};
use std::thread::{self, ThreadId};

use adio_core::Direction;
use adio_core::driver::Mapping;
use adio_core::posix::{MappedWindow, link_to};

use super::folder::JournalFile;
use super::local_file::FaultHook;
use super::logs::Logs;
use crate::journal::format::slot_at;
use crate::journal::record::{GROWTH_WORD, Record};
use crate::table::mutex::Held;

/// Of a process. It bounds their memory, and leaves guards for the mappings of transfers.
const MOST_AT_ONCE: usize = 8;

static IN_USE: AtomicUsize = AtomicUsize::new(0);

pub struct MappedRecord {
    /// From the record's place to the end of its slack.
    data: MappedWindow,
    word: MappedWindow,
    /// Another may block the signal of a fault.
    thread: ThreadId,
    faults: FaultHook,
}

impl MappedRecord {
    /// The caller has [taken the slack](Logs::take_slack), and keeps the data file from starting afresh. `None` leaves
    /// the writes to calls.
    pub fn new(journal: &JournalFile, capacity: u64, logs: &Logs, record: &Record) -> Option<Self> {
        let (log, room) = (logs.get(record.log).ok()?, record.place..record.place_after());
        (IN_USE.load(SeqCst) < MOST_AT_ONCE).then_some(())?;
        let map = |file, range| MappedWindow::new(file, range, Direction::Write).filter(MappedWindow::may_be_kept);
        let block = slot_at(record.sequence, capacity);
        // Through the first open, a child that is forked just now would keep the journal's lock.
        let reopened = File::options().read(true).write(true).open(link_to(&*journal.0.file)).ok()?;
        let word = map(&reopened, block + GROWTH_WORD.start as u64..block + GROWTH_WORD.end as u64)?;
        let data = map(&log.file, room)?;
        IN_USE.fetch_add(1, SeqCst);
        Some(Self { data, word, thread: thread::current().id(), faults: log.faults })
    }

    pub fn serves_this_thread(&self) -> bool {
        self.thread == thread::current().id()
    }

    /// Makes the record `longer`, whose last bytes are `data`. The caller has seen under the slot's lock that it is open.
    pub fn append(&mut self, _: &Held<'_>, longer: &Record, data: &[u8]) -> io::Result<()> {
        let end = longer.pattern.len() as usize;
        self.faults.check(Direction::Write)?;
        // SAFETY: mapped for writing. The slack of an open record is its writer's alone.
        unsafe { self.data.region().part(end - data.len()..end).as_mut_slice() }.copy_from_slice(data);
        check(&self.data)?;
        self.faults.check(Direction::Write)?;
        // SAFETY: mapped for writing, and aligned as the word is in its file. Nobody else changes it.
        unsafe { AtomicU64::from_ptr(self.word.region().as_ptr().cast()) }.store(longer.growth_word().to_le(), Release);
        check(&self.word)
    }
}

fn check(window: &MappedWindow) -> io::Result<()> {
    if window.is_intact() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EIO)) }
}

impl Drop for MappedRecord {
    fn drop(&mut self) {
        IN_USE.fetch_sub(1, SeqCst);
    }
}
