//! A cache that this process has taken over, and the copying of its data.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::{Create, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Error, Result};
use parking_lot::Mutex;

use super::driver_name::DriverName;
use super::entry::{Entry, Status};
use super::validity::{self, Staleness};
use crate::flushing::copier::{Copier, CopyOptions, Observer, persist};
use crate::journal::extent::Extent;
use crate::journal::format::{Journal, JournalState};
use crate::journal::index::Index;
use crate::journal::lease;
use crate::journal::record::Record;
use crate::spilling::extents::first_load;
use crate::spilling::file::{Loaded, Spill};
use crate::storage::folder::{CacheDir, JournalFile};
use crate::storage::local_file::damage_shown_by;
use crate::storage::logs::Logs;

/// Nothing says whether the file's other writers take leases.
const COPYING: CopyOptions = CopyOptions { threads: 4, sieves: false };

/// What recovery needs of the drivers.
#[derive(Clone, Copy)]
pub struct DriverAccess {
    /// Opens a global file with the driver that the hints name, and without a cache.
    pub open: fn(&Path, &OpenOptions<'_>) -> Result<Arc<dyn Handle>>,
    /// Whether the driver of that name is no plugin.
    pub is_built_in: fn(&str) -> bool,
    /// Whether nothing else in this process depends on its working folder.
    pub may_change_folder: bool,
}

/// A cache with pending records, which this process has locked. None is retired on the way, so a replay can be
/// repeated at any point.
pub struct Orphan {
    pub dir: CacheDir,
    pub file: JournalFile,
    /// As it was found, but with the path that the data is to go to.
    pub journal: Journal,
    spill: Spill,
    drivers: DriverAccess,
    state: Mutex<JournalState>,
}

impl Orphan {
    pub fn new(dir: CacheDir, file: JournalFile, journal: Journal, spill: Spill, drivers: DriverAccess) -> Self {
        Self { dir, file, state: Mutex::new(journal.state), journal, spill, drivers }
    }

    pub fn staleness(&self) -> Option<Staleness> {
        validity::staleness(&self.dir, &self.journal, self.drivers.is_built_in)
    }

    pub fn state(&self) -> JournalState {
        *self.state.lock()
    }

    pub fn set_state(&self, state: JournalState) -> Result<()> {
        self.file.write_state(state).map_err(|cause| Error::system("write the journal", cause))?;
        *self.state.lock() = state;
        Ok(())
    }

    /// For a replay of some `age`, `now` on the server's clock.
    pub fn renew_lease(&self, now: u64, age: Duration) {
        let mut state = self.state.lock();
        // Without the lease a repeated recovery may ask for `--force`.
        if let Some(renewed) = lease::renewed(*state, self.journal.header.nodes, now, age)
            && self.file.write_state(renewed).is_ok()
        {
            *state = renewed;
        }
    }

    /// Copies what is intact, and blames `entry` for the rest. Returns whether the file now has it all.
    pub fn replay(&self, entry: &mut Entry, observer: Observer) -> Result<bool> {
        let (logs, header) = (Logs::of(&self.dir), &self.journal.header);
        let index = self.intact_bytes(&logs, entry);
        let mut hints = Hints::default();
        hints.adio_driver = Some(header.driver.clone());
        hints.others.extend(header.plugin.iter().flat_map(|open| open.hints.clone()));
        let name = DriverName::of(header, self.drivers.may_change_folder);
        let options = OpenOptions { read: false, ..OpenOptions::new(Create::Never, &hints) };
        let global = (self.drivers.open)(&name.name, &options)?;
        let copier = Copier::new(logs, global.clone(), COPYING, observer);
        let copied = self.replay_spill(&copier, entry).and_then(|spilled| match spilled {
            Some(spilled) => Ok(copier.copy(index)?.map(|bytes| spilled + bytes)),
            None => Ok(None),
        });
        let (synced, closed) = (copied.and_then(|bytes| global.sync().map(|()| bytes)), global.close());
        let bytes = synced?;
        closed?;
        if entry.status == Status::Damaged {
            entry.problems.push(format!("the other {} bytes were flushed, and the cache stays", bytes.unwrap_or(0)));
        }
        Ok(bytes.is_some() && entry.status != Status::Damaged)
    }

    /// Retires all records in one step, so that they cannot outlive their data. Then, after `unmark`, removes the cache.
    pub fn remove(&self, unmark: impl FnOnce() -> io::Result<()>) -> Result<()> {
        let tail = self.journal.records.last().map_or(self.journal.state.tail, |record| record.sequence + 1);
        self.set_state(JournalState { tail, spilled: [0; 2], ..self.state() })?;
        unmark().map_err(|cause| Error::system("remove the file's mark", cause))?;
        self.spill.remove_with_cache(&self.file).map_err(|cause| Error::system("remove the flushed cache", cause))
    }

    /// Copies the intact extents, as [`Copier::copy`] does records.
    fn replay_spill(&self, copier: &Copier, entry: &mut Entry) -> Result<Option<u64>> {
        let numbers = self.journal.state.extents();
        let extents: Vec<_> = match self.spill.list(numbers.clone()) {
            Err(cause) if damage_shown_by(&cause).is_some() => Vec::new(),
            listed => listed
                .map_err(|cause| Error::system("read the list of extents", cause))?
                .into_iter()
                .flatten()
                .collect(),
        };
        if extents.len() < numbers.count() {
            entry.blame(Status::Damaged, "the list of extents is damaged: any writes recorded there are lost");
        }
        let (mut rest, mut bytes) = (&extents[..], 0);
        while let Some(batch) = rest.split_off(..first_load(rest.iter()).count()).filter(|batch| !batch.is_empty()) {
            let Some(copied) = copier.copy_loaded(self.load_intact(batch, entry)?)? else { return Ok(None) };
            bytes += copied;
        }
        Ok(Some(bytes))
    }

    fn load_intact(&self, extents: &[Extent], entry: &mut Entry) -> Result<Loaded> {
        let load = |extents: &[Extent]| persist(|| self.spill.load(extents));
        load(extents).or_else(|_| {
            let mut intact = Vec::new();
            for extent in extents.chunks(1) {
                match load(extent) {
                    Ok(_) => intact.extend_from_slice(extent),
                    Err(damage) if damage.errno().is_none() => entry.blame(Status::Damaged, damage),
                    Err(failure) => return Err(failure),
                }
            }
            load(&intact)
        })
    }

    /// The newest version of each byte, unless that is damaged. An older version must not stand in for it.
    fn intact_bytes(&self, logs: &Logs, entry: &mut Entry) -> Index {
        let (mut index, mut scratch) = (self.journal.records.iter().copied().collect::<Index>(), Vec::new());
        let damage = |record: Record| Some((record, logs.check(&record, &mut scratch).err()?));
        let damaged: Vec<_> = index.records().into_iter().filter_map(damage).collect();
        if damaged.is_empty() {
            return index;
        }
        let missed = index.withhold(damaged.iter().map(|(record, _)| record.sequence).collect());
        for (_, error) in damaged.into_iter().filter(|(record, _)| missed.contains(&record.sequence)) {
            entry.blame(Status::Damaged, error);
        }
        index
    }
}
