//! Whether an orphan's data may still go to its global file.

use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use adio_core::MIB;
use adio_core::driver::{Handle, OpenOptions};
use adio_core::posix::client;
use parking_lot::Mutex;

use crate::journal::format::{Journal, JournalState, Record};
use crate::journal::index::{Fragment, Index, within};
use crate::journal::lease::{self, FileChange};
use crate::journal::stamp::Stamp;
use crate::storage::folder::{CacheDir, JournalFile};
use crate::storage::logs::{CheckedLogs, Logs};

/// Another node's recovery shows as a change until it puts the old time back. It is taken to be under way while
/// the file has moved within `STILLNESS`, for at most `PATIENCE`.
const STILLNESS: Duration = Duration::from_millis(2500);
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

/// What recovery needs of the drivers.
#[derive(Clone, Copy)]
pub struct DriverAccess {
    /// Opens a global file with the driver that the hints name, and without a cache.
    pub open: fn(&Path, &OpenOptions<'_>) -> adio_core::Result<Arc<dyn Handle>>,
    /// Whether the driver of that name is no plugin.
    pub is_built_in: fn(&str) -> bool,
}

/// Why only `--force` flushes an orphan.
#[derive(Debug)]
pub enum Staleness {
    Unreachable(io::Error),
    Replaced,
    Changed,
    Superseded,
    Opaque,
}

impl fmt::Display for Staleness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => write!(f, "cannot find the file: {cause}; if it was moved, move it back"),
            Self::Replaced => f.write_str("the file was replaced after its job ended"),
            Self::Changed => f.write_str("the file was changed after its job ended"),
            Self::Opaque => f.write_str("a plugin stores the file, so a change after its job ended would not show"),
            Self::Superseded => f.write_str("the file was opened for writing, or deleted, after its job ended"),
        }
    }
}

pub fn staleness(dir: &CacheDir, journal: &Journal, drivers: DriverAccess) -> Option<Staleness> {
    let now = match Stamp::at(&journal.header.path) {
        Ok(now) => now,
        Err(cause) => return Some(Staleness::Unreachable(cause)),
    };
    match lease::judge(&journal.state, &now) {
        FileChange::Replaced => Some(Staleness::Replaced),
        _ if dir.is_superseded() => Some(Staleness::Superseded),
        FileChange::Changed => Some(Staleness::Changed),
        FileChange::Leased if has_foreign_bytes(dir, journal, now.size) => Some(Staleness::Changed),
        _ if !(drivers.is_built_in)(&journal.header.driver) => Some(Staleness::Opaque),
        FileChange::Leased | FileChange::Untouched => None,
    }
}

/// Whether a replay would overwrite bytes that the job cannot have written. Beyond the frontier, it has left only
/// holes and some version of its pending data. For a file that grows, this closes the lease's window.
fn has_foreign_bytes(dir: &CacheDir, journal: &Journal, size: u64) -> bool {
    let (Ok(global), logs) = (File::open(&journal.header.path), CheckedLogs::new(Logs::of(dir))) else { return false };
    // Whatever this node still remembers of the file may be older than another node's writes.
    let _ = client::refresh(&global);
    let index: Index = journal.records.iter().copied().collect();
    let (mut stored, mut ours, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    index.windows(journal.state.frontier.min(size), MIB).take_while(|window| window.range.start < size).any(|window| {
        let (range, origin) = (window.range.start..window.range.end.min(size), window.range.start);
        [&mut stored, &mut ours].into_iter().for_each(|bytes| bytes.resize((range.end - origin) as usize, 0));
        if global.read_exact_at(&mut stored, origin).is_err() {
            return false;
        }
        let mut unexplained = vec![0; stored.len()];
        for run in window.runs_in(range.clone()) {
            within(&mut unexplained, origin, &run).copy_from_slice(within(&mut stored, origin, &run));
        }
        let mut explain = |record: &Record, unexplained: &mut [u8]| {
            let Some(range) = record.pattern.clip(&range) else { return };
            let version = Fragment { range, record: *record };
            // A damaged version proves nothing, and is reported when it is copied.
            let is_damaged = logs.overlay(&version, &mut ours, origin, &mut scratch).is_err();
            for run in version.runs() {
                let pairs = within(unexplained, origin, &run).iter_mut().zip(&*within(&mut ours, origin, &run));
                pairs.for_each(|(their, our)| *their *= u8::from(!is_damaged && their != our));
            }
        };
        let is_explained = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        window.fragments.iter().for_each(|newest| explain(&newest.record, &mut unexplained));
        if !is_explained(&unexplained) {
            journal.records.iter().for_each(|any| explain(any, &mut unexplained));
        }
        !is_explained(&unexplained)
    })
}

/// A cache with pending records, which this process has locked.
pub struct Orphan {
    pub dir: CacheDir,
    pub file: JournalFile,
    pub journal: Journal,
    pub drivers: DriverAccess,
    state: Mutex<JournalState>,
}

impl Orphan {
    pub fn new(dir: CacheDir, file: JournalFile, journal: Journal, drivers: DriverAccess) -> Self {
        Self { dir, file, state: Mutex::new(journal.state), journal, drivers }
    }

    /// Whether other nodes may hold data of the same file.
    pub fn has_peers(&self) -> bool {
        self.journal.header.nodes > 1
    }

    /// The staleness that remains once the other nodes' recoveries have ended. `since` is when this one began.
    pub fn lasting_staleness(&self, since: Instant) -> Option<Staleness> {
        let stamp = || Stamp::at(&self.journal.header.path).ok();
        let (mut seen, mut moved) = (stamp(), Instant::now());
        loop {
            match staleness(&self.dir, &self.journal, self.drivers) {
                Some(Staleness::Changed)
                    if self.has_peers() && moved.elapsed() < STILLNESS && since.elapsed() < PATIENCE => {}
                verdict => return verdict,
            }
            std::thread::sleep(POLL);
            if std::mem::replace(&mut seen, stamp()) != seen {
                moved = Instant::now();
            }
        }
    }

    /// Records that the global file may be written as it is `now`, so that a recovery that is killed can be repeated.
    pub fn accept(&self, now: Stamp, is_forced: bool, is_alone: bool) -> io::Result<()> {
        let before = *self.state.lock();
        let mut state = JournalState::at_rest(before.tail, now);
        if self.has_peers() {
            // Not before this job began: the orphans of earlier jobs must still see a change.
            let restore = now.modified.max(self.journal.header.created);
            let is_resumed = before.restore != 0 && !is_forced;
            state = if is_resumed { before } else { JournalState { restore, lease: before.lease, ..state } };
        }
        if self.has_peers() || !is_alone {
            state.frontier = JournalState::NO_FRONTIER;
        }
        self.file.write_state(state)?;
        *self.state.lock() = state;
        Ok(())
    }

    /// Whether somebody else has changed the file since [`accept`](Self::accept). Other nodes' recoveries may.
    pub fn is_overtaken(&self) -> bool {
        let verdict = Stamp::at(&self.journal.header.path).map(|now| lease::judge(&self.state.lock(), &now));
        match verdict {
            Ok(FileChange::Untouched | FileChange::Leased) => false,
            Ok(FileChange::Changed) => !self.has_peers(),
            Ok(FileChange::Replaced) | Err(_) => true,
        }
    }

    pub fn renew_lease(&self) {
        let mut state = self.state.lock();
        // Without the lease a repeated recovery asks for `--force`.
        if let Some(renewed) = lease::renewed(*state, self.journal.header.nodes)
            && self.file.write_state(renewed).is_ok()
        {
            *state = renewed;
        }
    }

    pub fn retire(&self) -> io::Result<()> {
        let tail = self.journal.records.last().map_or(self.journal.state.tail, |record| record.sequence + 1);
        self.file.write_state(JournalState { tail, ..*self.state.lock() })
    }

    /// The time of modification that the other nodes expect to find.
    pub fn time_to_restore(&self) -> Option<u64> {
        Some(self.state.lock().restore).filter(|&time| time != 0)
    }
}
