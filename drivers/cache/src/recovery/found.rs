//! One cache, as its files describe it.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use super::entry::{Entry, Status};
use super::{marked, relocation};
use crate::journal::format::{Journal, JournalKind, Unreadable, VERSION};
use crate::journal::index::Index;
use crate::journal::stamp;
use crate::marking::site::MarkSite;
use crate::spilling::file::Spill;
use crate::storage::folder::{CacheDir, JournalFile};
use crate::storage::local_file::Hold;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Look,
    /// Whatever is not live is locked.
    Change,
}

pub struct Found {
    pub entry: Entry,
    pub dir: CacheDir,
    pub journal: Option<JournalFile>,
    /// For an orphan, with the present path of its file.
    pub content: Option<Journal>,
    /// Where its spill would be, if the journal can be read.
    pub spill: Option<Spill>,
}

impl Found {
    /// Its file may have moved to one of the `named` paths.
    pub fn new(dir: CacheDir, purpose: Purpose, named: &[PathBuf]) -> Self {
        let (folder, status) = (dir.path(), Status::Empty);
        let entry = Entry { folder, file: None, created: None, bytes: 0, status, problems: Vec::new() };
        let mut found = Self { entry, dir, journal: None, content: None, spill: None };
        match found.examine(purpose, named) {
            Ok(()) => {}
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                found.entry.blame(Status::Failed, format_args!("cannot read the journal: {cause}"));
            }
            Err(_) if found.dir.data_bytes() > 0 => found.entry.blame(Status::Damaged, "the journal is missing"),
            Err(_) => {}
        }
        found
    }

    fn examine(&mut self, purpose: Purpose, named: &[PathBuf]) -> io::Result<()> {
        let (entry, file) = (&mut self.entry, self.journal.insert(self.dir.open_journal()?));
        let is_live = if purpose == Purpose::Change { !seize(file)? } else { file.lock().holder()?.is_some() };
        let mut read = match self.dir.read(file) {
            // A live journal changes under the reader.
            Err(_) if is_live => Err(Unreadable::Blank),
            read => read?,
        };
        if let Ok(Journal { header, state, records, .. }) = &mut read {
            let spill = Spill::new(&self.dir, header, state.seen.inode);
            header.path = relocation::present_path(header, &state.seen, named);
            let spill = self.spill.insert(spill.following(&header.path));
            entry.file = Some(header.file_name());
            entry.created = Some(stamp::system_time(header.created));
            entry.bytes = records.iter().copied().collect::<Index>().bytes();
            let extents = spill.list(state.extents()).unwrap_or_default();
            entry.bytes += extents.iter().flatten().map(|extent| u64::from(extent.bytes)).sum::<u64>();
        }
        match read {
            Ok(journal) if is_live && journal.header.kind == JournalKind::Kept => entry.status = Status::Live,
            _ if is_live && purpose == Purpose::Look => entry.status = Status::Live,
            _ if is_live => entry.blame(Status::Live, "a job is using it"),
            Err(Unreadable::Blank) if self.dir.data_bytes() > 0 => entry.blame(Status::Damaged, "the journal is empty"),
            Err(Unreadable::Blank) => {}
            Err(Unreadable::Version(version)) => {
                let problem =
                    format!("the journal has version {version}, and this adio reads only those up to {VERSION}");
                entry.blame(Status::Unknown, problem);
            }
            Err(Unreadable::Damaged(part)) => {
                entry.blame(Status::Damaged, format_args!("the journal's {part} is damaged"))
            }
            Ok(journal) if journal.header.kind == JournalKind::Kept => entry.status = Status::Kept,
            // Its making was cut short, so the close has not returned.
            Ok(Journal { header, records, damage, .. })
                if header.kind == JournalKind::Partner && records.is_empty() && !damage.is_empty() => {}
            Ok(journal) => {
                entry.status = match journal.header.kind {
                    _ if journal.is_empty() => Status::Empty,
                    JournalKind::Partner => Status::Copy,
                    _ => Status::Orphaned,
                };
                for bytes in &journal.damage {
                    let problem =
                        format!("the journal's bytes {bytes:?} are damaged: any writes recorded there are lost");
                    entry.blame(Status::Damaged, problem);
                }
                self.content = Some(journal);
            }
        }
        Ok(())
    }

    /// Removes the cache. Unless it was empty, the file stays marked as one that lacks data.
    pub fn discard(&mut self) {
        match &self.content {
            Some(journal) if self.entry.status == Status::Empty => {
                if let Err(cause) = marked::unmark_empty(&self.dir, journal) {
                    return self.entry.blame(Status::Failed, format_args!("cannot remove the file's mark: {cause}"));
                }
            }
            Some(Journal { header, .. }) if header.kind == JournalKind::Pending => {
                let _ = MarkSite::at(&header.path).and_then(|site| site.leave(header.token, 0));
            }
            _ => {}
        }
        // A damaged cache may lack its journal. Making one keeps others away while the rest goes.
        if self.journal.is_none() && self.entry.status == Status::Damaged {
            self.journal = self.dir.create_journal().ok();
        }
        match self.spill.iter().try_for_each(Spill::remove).and_then(|()| self.dir.remove(self.journal.as_ref())) {
            Ok(()) => (self.entry.status, self.entry.problems) = (Status::Discarded, Vec::new()),
            Err(cause) => self.entry.blame(Status::Failed, format_args!("cannot remove the cache: {cause}")),
        }
    }
}

/// Takes a journal that no job is using, after any other recovery that has it.
fn seize(journal: &JournalFile) -> io::Result<bool> {
    while !journal.lock().seize()? {
        if journal.lock().holder()? == Some(Hold::Shared) {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(true)
}
