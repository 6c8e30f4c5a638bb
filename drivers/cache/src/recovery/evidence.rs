//! What the global file's own bytes say of an orphan, where times cannot.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use adio_core::MIB;
use adio_core::posix::client;

use crate::flushing::copier::assemble;
use crate::journal::format::Journal;
use crate::journal::index::{Fragment, Index, Window, within};
use crate::journal::record::Record;
use crate::storage::folder::CacheDir;
use crate::storage::logs::{CheckedLogs, Logs, from_origin};

/// What a replay would overwrite. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overwritten {
    Zeros,
    /// Some version of the pending data.
    OwnBytes,
    ForeignBytes,
}

/// An orphan beside its global file.
pub struct Comparison<'a> {
    records: &'a [Record],
    index: Index,
    logs: CheckedLogs,
    global: File,
    size: u64,
}

impl<'a> Comparison<'a> {
    pub fn new(dir: &CacheDir, journal: &'a Journal) -> io::Result<Self> {
        if !journal.state.extents().is_empty() {
            return Err(io::Error::other("spilled bytes are not compared"));
        }
        let (global, records) = (File::open(&journal.header.path)?, &journal.records[..]);
        // Whatever this node still remembers of the file may be older than another node's writes.
        let _ = client::refresh(&global);
        let (index, logs) = (records.iter().copied().collect(), CheckedLogs::new(Logs::of(dir)));
        Ok(Self { records, index, logs, size: global.metadata()?.len(), global })
    }

    /// Whether a replay would change nothing.
    pub fn is_all_stored(&self) -> bool {
        let (mut ours, mut scratch) = (Vec::new(), Vec::new());
        self.index.windows(0, MIB).all(|window| {
            let Ok(stored) = self.read(&window.range) else { return false };
            ours.clone_from(&stored);
            assemble(&self.logs, &window, &mut ours, &mut scratch).is_ok() && ours == stored
        })
    }

    /// The worst that a replay would do from the offset `from` on.
    pub fn overwritten(&self, from: u64) -> io::Result<Overwritten> {
        let mut worst = Overwritten::Zeros;
        let mut windows = self.index.windows(from.min(self.size), MIB);
        while let Some(window) =
            windows.next().filter(|it| it.range.start < self.size && worst < Overwritten::ForeignBytes)
        {
            worst = worst.max(self.overwritten_in(&window)?);
        }
        Ok(worst)
    }

    fn overwritten_in(&self, window: &Window) -> io::Result<Overwritten> {
        let (range, origin) = (window.range.start..window.range.end.min(self.size), window.range.start);
        let mut stored = self.read(&range)?;
        let (mut unexplained, mut ours, mut scratch) = (vec![0; stored.len()], vec![0; stored.len()], Vec::new());
        for run in window.runs_in(range.clone()) {
            within(&mut unexplained, origin, &run).copy_from_slice(within(&mut stored, origin, &run));
        }
        let is_explained = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
        if is_explained(&unexplained) {
            return Ok(Overwritten::Zeros);
        }
        let mut explain = |record: &Record, unexplained: &mut [u8]| {
            let Some(range) = record.pattern.clip(&range) else { return };
            let version = Fragment { range, record: *record };
            // A damaged version proves nothing, and is reported when it is copied.
            let is_damaged = self.logs.overlay(&version, &mut ours, from_origin(origin), &mut scratch).is_err();
            for run in version.runs() {
                let pairs = within(unexplained, origin, &run).iter_mut().zip(&*within(&mut ours, origin, &run));
                pairs.for_each(|(their, our)| *their *= u8::from(!is_damaged && their != our));
            }
        };
        window.fragments.iter().for_each(|newest| explain(&newest.record, &mut unexplained));
        if !is_explained(&unexplained) {
            self.records.iter().for_each(|any| explain(any, &mut unexplained));
        }
        Ok(if is_explained(&unexplained) { Overwritten::OwnBytes } else { Overwritten::ForeignBytes })
    }

    fn read(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut stored = vec![0; (range.end - range.start) as usize];
        self.global.read_exact_at(&mut stored, range.start).map(|()| stored)
    }
}
