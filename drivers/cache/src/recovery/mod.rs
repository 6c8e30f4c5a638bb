//! Finds, flushes and discards the caches that jobs have left on this node: the work of `adio cache`.

mod entry;
pub(crate) mod leftovers;
mod orphan;
mod replay;

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};

use adio_core::{Error, Result};
pub use entry::{Entry, Progress, Status};
pub use orphan::DriverAccess;
use orphan::Orphan;

pub use crate::advice::host;
use crate::journal::format::{Journal, JournalKind, Unreadable, VERSION};
use crate::journal::index::Index;
use crate::journal::stamp;
use crate::keeping::staging::Staging;
use crate::root::Root;
use crate::storage::folder::{self, CacheDir, Folder, JournalFile};
use crate::storage::local_file::FaultHook;
use crate::storage::watch::FileWatch;

/// The folder that a value of the hint `adio_cache_path`, or none, stands for on this node.
pub fn root(adio_cache_path: Option<&str>) -> Result<PathBuf> {
    folder::root(adio_cache_path).map_err(|cause| Error::system("find the caches", cause))
}

/// The work on this user's caches in one place.
pub struct Recovery {
    drivers: DriverAccess,
    root: PathBuf,
    folder: Option<Folder>,
    only: Vec<PathBuf>,
    faults: FaultHook,
}

impl Recovery {
    /// The caches under `root`. If `only` names any global files or caches, just those.
    pub fn new(root: &Path, only: &[PathBuf], drivers: DriverAccess) -> Result<Self> {
        Self::through(&FaultHook::default(), root, only, drivers)
    }

    pub(crate) fn through(faults: &FaultHook, root: &Path, only: &[PathBuf], drivers: DriverAccess) -> Result<Self> {
        let mut root = std::path::absolute(root).map_err(|cause| Error::system("find the caches", cause))?;
        if root.ends_with(folder::private_name()) && !root.join(folder::private_name()).exists() {
            root.pop();
        }
        let folder = root.metadata().and_then(|_| Folder::open(&root, faults));
        let folder = folder.map_err(|cause| Error::system("look for caches", cause).at(&root))?;
        Ok(Self { drivers, root, folder, only: only.to_vec(), faults: faults.clone() })
    }

    /// Describes each cache, and changes nothing. The data's checksums are not read.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let describe = |Found { mut entry, dir, content, .. }| {
            if let Some(staleness) = content.and_then(|journal| orphan::staleness(&dir, &journal, self.drivers)) {
                entry.blame(Status::Stale, staleness);
            }
            entry
        };
        Ok(self.survey(Purpose::Look)?.into_iter().map(describe).collect())
    }

    /// Copies orphaned data to its global files and removes it. Only with `force` is that done to a file that has
    /// been changed or replaced since. Damaged bytes are never copied: their cache stays.
    pub fn flush(&self, force: bool, progress: Progress) -> Result<Vec<Entry>> {
        let (mut entries, mut orphans) = (Vec::new(), Vec::new());
        for mut found in self.survey(Purpose::Change)? {
            match found {
                Found { entry, dir, journal: Some(file), content: Some(journal) } => {
                    orphans.push((entries.len(), Orphan::new(dir, file, journal, self.drivers)));
                    entries.push(entry);
                }
                _ => {
                    if found.entry.status == Status::Empty {
                        found.discard();
                    }
                    entries.push(found.entry);
                }
            }
        }
        replay::recover(orphans, &mut entries, force, &progress);
        self.tidy();
        Ok(entries)
    }

    /// Removes each cache that is not in use, with whatever it holds. One of an unknown version needs `force`.
    pub fn discard(&self, force: bool) -> Result<Vec<Entry>> {
        let discard = |mut found: Found| {
            match found.entry.status {
                Status::Live | Status::Failed => {}
                Status::Unknown if !force => {}
                _ => found.discard(),
            }
            found.entry
        };
        let entries = self.survey(Purpose::Change)?.into_iter().map(discard).collect();
        self.tidy();
        Ok(entries)
    }

    /// Copies the file at `path` to a kept cache, as far as `adio_cache_size` allows, in place of any that it has.
    pub fn stage(&self, path: &Path, adio_cache_size: Option<u64>, progress: Progress) -> Result<Entry> {
        let stage = || {
            let (watch, root) = (FileWatch::new(path)?, Root::open(&self.root)?);
            if !watch.found.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            folder::check_node_local(&self.root)?;
            let (size, copied) = (watch.found.len(), Cell::new(0));
            let earlier = Self::through(&self.faults, &self.root, std::slice::from_ref(&watch.path), self.drivers);
            for mut found in earlier.and_then(|earlier| earlier.survey(Purpose::Change)).map_err(io::Error::other)? {
                match found.entry.status {
                    Status::Kept | Status::Empty => found.discard(),
                    status => return Err(io::Error::other(format!("it has a cache that is {}", status.name()))),
                }
            }
            self.tidy();
            let (table, limit) = (&*root.table, root.table.limit(&self.root, adio_cache_size)?);
            let observer = &|bytes| progress(copied.replace(copied.get() + bytes) + bytes, size);
            let staging = Staging { table, root: &self.root, faults: &self.faults, watch: &watch, limit, observer };
            let (dir, bytes) = staging.run()?;
            let mut entry = Found::new(dir, Purpose::Look).entry;
            entry
                .problems
                .extend((bytes < size).then(|| format!("there is room for only {bytes} of its {size} bytes")));
            Ok(entry)
        };
        stage().map_err(|cause: io::Error| Error::system("prefetch", cause).at(path))
    }

    /// The chosen caches, oldest first.
    fn survey(&self, purpose: Purpose) -> Result<Vec<Found>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let dirs = folder.caches().map_err(|cause| Error::system("look for caches", cause).at(&self.root))?;
        let chosen = dirs.into_iter().filter(|dir| self.is_chosen(dir));
        let mut found: Vec<_> = chosen.map(|dir| Found::new(dir, purpose)).collect();
        found.sort_by(|a, b| (a.entry.created, &a.dir.name).cmp(&(b.entry.created, &b.dir.name)));
        Ok(found)
    }

    fn is_chosen(&self, dir: &CacheDir) -> bool {
        let file = || {
            let (header, state) = dir.open_journal().ok()?.read_front().ok()?.ok()?;
            Some(stamp::new_name(&header.path, &state.seen).unwrap_or(header.path))
        };
        let names = |name: &PathBuf| {
            let resolved = name.canonicalize().or_else(|_| std::path::absolute(name)).ok();
            name.file_name() == Some(dir.name.as_ref()) || (resolved.is_some() && resolved == file())
        };
        self.only.is_empty() || self.only.iter().any(names)
    }

    /// Removes what a dead job left beside its caches, unless a live one uses it.
    fn tidy(&self) {
        if let Ok(root) = Root::open(&self.root) {
            root.remove_abandoned_copies();
            root.table.prune(|name| self.folder.as_ref().is_none_or(|folder| folder.cache(name).exists()));
        }
        self.folder.iter().for_each(Folder::tidy);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Look,
    /// Whatever is not live is locked.
    Change,
}

struct Found {
    entry: Entry,
    dir: CacheDir,
    journal: Option<JournalFile>,
    /// For an orphan that has something to replay.
    content: Option<Journal>,
}

impl Found {
    fn new(dir: CacheDir, purpose: Purpose) -> Self {
        let (folder, status) = (dir.path(), Status::Empty);
        let entry = Entry { folder, file: None, created: None, bytes: 0, status, problems: Vec::new() };
        let mut found = Self { entry, dir, journal: None, content: None };
        match found.examine(purpose) {
            Ok(()) => {}
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                found.entry.blame(Status::Failed, format_args!("cannot read the journal: {cause}"));
            }
            Err(_) if found.dir.data_bytes() > 0 => found.entry.blame(Status::Damaged, "the journal is missing"),
            Err(_) => {}
        }
        found
    }

    fn examine(&mut self, purpose: Purpose) -> io::Result<()> {
        let (entry, file) = (&mut self.entry, self.journal.insert(self.dir.open_journal()?));
        let is_live = if purpose == Purpose::Change { !file.lock().seize()? } else { file.lock().holder()?.is_some() };
        let mut read = match file.read() {
            // A live journal changes under the reader.
            Err(_) if is_live => Err(Unreadable::Blank),
            read => read?,
        };
        if let Ok(Journal { header, state, records, .. }) = &mut read {
            if let Some(path) = stamp::new_name(&header.path, &state.seen) {
                header.path = path;
            }
            entry.file = Some(header.path.clone());
            entry.created = Some(stamp::system_time(header.created));
            entry.bytes = records.iter().copied().collect::<Index>().bytes();
        }
        match read {
            _ if is_live => entry.status = Status::Live,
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
            Ok(journal) => {
                entry.status = if journal.records.is_empty() { Status::Empty } else { Status::Orphaned };
                for bytes in &journal.damage {
                    let problem =
                        format!("the journal's bytes {bytes:?} are damaged: any writes recorded there are lost");
                    entry.blame(Status::Damaged, problem);
                }
                self.content = Some(journal).filter(|journal| !journal.records.is_empty());
            }
        }
        Ok(())
    }

    fn discard(&mut self) {
        // A damaged cache may lack its journal. Making one keeps others away while the rest goes.
        if self.journal.is_none() && self.entry.status == Status::Damaged {
            self.journal = self.dir.create_journal().ok();
        }
        match self.dir.remove(self.journal.as_ref()) {
            Ok(()) => (self.entry.status, self.entry.problems) = (Status::Discarded, Vec::new()),
            Err(cause) => self.entry.blame(Status::Failed, format_args!("cannot remove the cache: {cause}")),
        }
    }
}
