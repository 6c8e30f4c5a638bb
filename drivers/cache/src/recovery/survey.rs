//! The work on all chosen caches in one place.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::{Error, ErrorKind, Result};

use super::entry::{Entry, Progress, Status, Tally};
use super::found::{Found, Purpose};
use super::marked::{self, Target};
use super::orphan::{DriverAccess, Orphan};
use super::{relocation, unmarked, validity};
use crate::journal::format::JournalKind;
use crate::journal::stamp::Stamp;
use crate::keeping::staging::Staging;
use crate::keyed;
use crate::root::Root;
use crate::storage::folder::{self, CacheDir, Folder};
use crate::storage::local_file::FaultHook;
use crate::storage::watch::FileWatch;

/// How to flush.
#[derive(Clone, Debug)]
pub struct Request {
    /// Write even to a file that has been changed or taken over since its job ended.
    pub force: bool,
    /// Where the data of one file is to go: that file under a new name, or another.
    pub to: Option<PathBuf>,
    /// Replay the copies of other nodes' caches too, where those nodes do not.
    pub takes_partners: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self { force: false, to: None, takes_partners: true }
    }
}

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
            let pending = content.filter(|it| !it.is_empty() && it.header.kind == JournalKind::Pending);
            if let Some(staleness) = pending.and_then(|it| validity::staleness(&dir, &it, self.drivers.is_built_in)) {
                entry.blame(Status::Stale, staleness);
            }
            entry
        };
        Ok(self.survey(Purpose::Look, &self.only)?.into_iter().map(describe).collect())
    }

    /// Copies orphaned data to its global files and removes it. Damaged bytes are never copied: their cache stays.
    pub fn flush(&self, request: &Request, progress: Progress) -> Result<Vec<Entry>> {
        let named: Vec<_> = self.only.iter().chain(&request.to).cloned().collect();
        let (mut entries, mut orphans) = (Vec::new(), Vec::new());
        for mut found in self.survey(Purpose::Change, &named)? {
            let is_partner = found.content.as_ref().is_some_and(|it| it.header.kind == JournalKind::Partner);
            match found {
                _ if is_partner && !request.takes_partners => continue,
                Found { entry, dir, journal: Some(file), content: Some(journal), spill: Some(spill) }
                    if !journal.is_empty() =>
                {
                    orphans.push((entries.len(), Orphan::new(dir, file, journal, spill, self.drivers)));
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
        let target = request
            .to
            .as_ref()
            .map_or(Ok(Target::Own), |to| redirect(&mut orphans, &mut entries, to).map_err(|error| error.at(to)))?;
        let tally = Arc::new(Tally::new(orphans.iter().map(|&(number, _)| entries[number].bytes).sum(), progress));
        let (older, mut orphans): (_, Vec<_>) =
            orphans.into_iter().partition(|(_, orphan)| orphan.journal.header.token == 0 && target == Target::Own);
        unmarked::recover(older, &mut entries, request.force, &tally);
        // By then the nodes that are left have shown that they are at work.
        orphans.sort_by_key(|(_, orphan)| orphan.journal.header.kind == JournalKind::Partner);
        for (number, orphan) in orphans {
            marked::recover(orphan, &mut entries[number], target, request.force, &tally);
        }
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
        let entries = self.survey(Purpose::Change, &self.only)?.into_iter().map(discard).collect();
        self.tidy();
        Ok(entries)
    }

    /// Copies the file at `path` to a kept cache, as far as `adio_cache_size` allows, in place of any that it has.
    pub fn stage(&self, path: &Path, adio_cache_size: Option<u64>, progress: Progress) -> Result<Entry> {
        let stage = || {
            let (watch, root) = (FileWatch::new(path)?, Root::open(&self.root)?);
            if !watch.is_file {
                return Err(io::Error::other("it is not a regular file"));
            }
            folder::check_node_local(&self.root)?;
            let (size, copied) = (watch.found.size, Cell::new(0));
            let earlier = Self::through(&self.faults, &self.root, std::slice::from_ref(&watch.path), self.drivers);
            for mut found in
                earlier.and_then(|earlier| earlier.survey(Purpose::Change, &earlier.only)).map_err(io::Error::other)?
            {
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
            let mut entry = Found::new(dir, Purpose::Look, &[]).entry;
            entry
                .problems
                .extend((bytes < size).then(|| format!("there is room for only {bytes} of its {size} bytes")));
            Ok(entry)
        };
        stage().map_err(|cause: io::Error| Error::system("prefetch", cause).at(path))
    }

    /// The chosen caches, oldest first. Their files may have moved to `named` paths.
    fn survey(&self, purpose: Purpose, named: &[PathBuf]) -> Result<Vec<Found>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let dirs = folder.caches().map_err(|cause| Error::system("look for caches", cause).at(&self.root))?;
        let mut chosen: Vec<_> = dirs.into_iter().filter(|dir| self.is_chosen(dir)).collect();
        // Recoveries that lock in one order cannot wait for each other in a circle.
        chosen.sort_by(|a, b| a.name.cmp(&b.name));
        let mut found: Vec<_> = chosen.into_iter().map(|dir| Found::new(dir, purpose, named)).collect();
        found.retain(|found| found.dir.exists());
        found.sort_by(|a, b| (a.entry.created, &a.dir.name).cmp(&(b.entry.created, &b.dir.name)));
        Ok(found)
    }

    fn is_chosen(&self, dir: &CacheDir) -> bool {
        let file = || {
            let (header, state) = dir.open_journal().ok()?.read_front().ok()?.ok()?;
            Some(relocation::present_path(&header, &state.seen, &self.only))
        };
        let names = |name: &PathBuf| {
            let resolved = name.canonicalize().or_else(|_| std::path::absolute(name)).ok();
            // The job may have had its marks in another folder.
            let has_key = |number| file().and_then(|file| keyed::number_in(&file)) == Some(number);
            name.file_name() == Some(dir.name.as_ref())
                || (resolved.is_some() && resolved == file())
                || keyed::number_in(name).is_some_and(has_key)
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

/// Sends `orphans`, all of one file, to `path`.
fn redirect(orphans: &mut [(usize, Orphan)], entries: &mut [Entry], path: &Path) -> Result<Target> {
    let Some(first) = orphans.first().map(|(_, orphan)| &orphan.journal) else { return Ok(Target::Own) };
    if !orphans.iter().all(|(_, orphan)| orphan.journal.state.seen.is_same_file(&first.state.seen)) {
        return Err(Error::new(
            ErrorKind::Argument,
            "the caches are of several files: name the one whose data goes here",
        ));
    }
    if keyed::number_in(&first.header.path).is_some() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "the data of a file that is not mounted can only go to its own name",
        ));
    }
    let prepared = std::path::absolute(path).and_then(|path| relocation::prepare(first, &path));
    let path = prepared.and_then(|()| path.canonicalize()).map_err(|cause| Error::system("prepare the file", cause))?;
    let is_own = path == first.header.path && Stamp::at(&path).is_ok_and(|now| now.is_same_file(&first.state.seen));
    for (number, orphan) in orphans {
        (orphan.journal.header.path, entries[*number].file) = (path.clone(), Some(path.clone()));
    }
    Ok(if is_own { Target::Own } else { Target::Chosen })
}
