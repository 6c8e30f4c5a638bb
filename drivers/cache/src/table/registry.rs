//! Which caches there are, and who uses them.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use adio_core::sync::EventCount;
use parking_lot::Mutex;

use super::key::{FileKey, label};
use super::memory::TableMemory;
use super::mutex::Held;
use super::slot::CacheSlot;
use crate::journal::format::JournalKind;
use crate::storage::folder::{CacheDir, is_copy_name};

/// This process's access to a table.
pub struct CacheTable {
    pub(super) memory: TableMemory,
    /// How many of this process's opens pin each slot. The kernel counts them as one.
    pins: Mutex<HashMap<usize, usize>>,
}

/// What became of a member that wanted to leave.
pub enum Departure {
    Left,
    /// It is the last, and records are pending.
    Needed,
    /// It was the last. Nobody can join any more, and the slot stays its own until it tells the cache's [`Fate`].
    Last,
}

pub enum Fate {
    Removed,
    Orphaned,
    Kept { sealed: u64, bytes: u64 },
}

impl CacheTable {
    /// The table's first user enters the `existing` caches.
    pub fn open(path: &Path, existing: impl FnOnce() -> Vec<CacheDir>) -> io::Result<Self> {
        let fill = |memory: &TableMemory| existing().iter().for_each(|dir| _ = enter(memory, dir));
        let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()));
        Ok(Self { memory: TableMemory::open(path, fill).map_err(named)?, pins: Mutex::default() })
    }

    /// Ends this process's use of the table.
    pub fn close(&self) {
        self.memory.leave();
    }

    pub fn slot(&self, index: usize) -> &CacheSlot {
        &self.memory.slots()[index]
    }

    pub fn events(&self) -> &EventCount {
        &self.memory.head().events
    }

    /// Changes whenever a cache becomes live.
    pub fn starts(&self) -> u64 {
        self.memory.head().starts.get()
    }

    /// Whether at least `count` caches have no members.
    pub fn has_leftovers(&self, count: usize) -> bool {
        self.indices(|label| label != 0).filter(|&index| self.slot(index).epoch.get() == 0).nth(count - 1).is_some()
    }

    /// The slot and the epoch of the file's live cache.
    pub fn find_live(&self, key: FileKey) -> Option<(usize, u64)> {
        self.live(&self.hold(), key).map(|index| (index, self.slot(index).epoch.get()))
    }

    /// Pins the slot of the file's live cache. If there is none, one of that `name` becomes live.
    pub fn join(&self, key: FileKey, name: &str) -> io::Result<usize> {
        let held = self.hold();
        let live = self.live(&held, key);
        let index = match live.or_else(|| self.indices(|label| label == 0).next()) {
            Some(index) => index,
            None => self.memory.grow(&held)?,
        };
        self.memory.pin(index).share()?;
        *self.pins.lock().entry(index).or_default() += 1;
        if live.is_none() {
            let slot = self.slot(index);
            slot.clear();
            slot.name.set(name.as_bytes());
            slot.file.set(key.identity);
            self.memory.labels()[index].set(key.label);
            slot.epoch.set(self.memory.head().starts.increment() + 1);
        }
        Ok(index)
    }

    /// Only a member that `may_strand` pending records leaves them behind as the last.
    pub fn leave(&self, index: usize, may_strand: bool) -> Departure {
        let held = self.hold();
        let has_siblings = self.pins.lock().get(&index).is_some_and(|&count| count > 1);
        if has_siblings || self.is_pinned_elsewhere(index) {
            self.unpin(&held, index);
            return Departure::Left;
        }
        if self.slot(index).is_dirty() && !may_strand {
            return Departure::Needed;
        }
        self.slot(index).epoch.set(0);
        Departure::Last
    }

    /// The last member's last step.
    pub fn conclude(&self, index: usize, fate: Fate) {
        let held = self.hold();
        self.write_off(index);
        match fate {
            Fate::Removed => self.free(&held, index),
            Fate::Orphaned => {}
            Fate::Kept { sealed, bytes } => keep(&self.memory, index, sealed, bytes),
        }
        self.unpin(&held, index);
    }

    /// The orphaned and kept caches that may be of the file, or of one that had its path.
    pub fn leftovers(&self, key: FileKey) -> Vec<(usize, String)> {
        let held = self.hold();
        let alike = self.indices(|label| key.shares_inode(label) || key.shares_path(label));
        alike.filter(|&index| self.reap(&held, index)).map(|index| (index, self.slot(index).name())).collect()
    }

    /// Frees the slot of a leftover that has been removed.
    pub fn forget(&self, index: usize, name: &str) {
        let held = self.hold();
        if self.slot(index).name() == name && self.reap(&held, index) {
            self.free(&held, index);
        }
    }

    /// Frees the slots of all leftovers that have been removed.
    pub fn prune(&self, exists: impl Fn(&str) -> bool) {
        let named = self.indices(|label| label != 0).map(|index| (index, self.slot(index).name()));
        named.filter(|(_, name)| !exists(name)).for_each(|(index, name)| self.forget(index, &name));
    }

    /// Frees the slot of the oldest kept cache, for the caller to remove it.
    pub fn take_oldest_kept(&self) -> Option<String> {
        let kept = self.indices(|label| label != 0).map(|index| (self.slot(index).sealed.get(), index));
        let (sealed, index) = kept.filter(|&(sealed, _)| sealed != 0).min()?;
        let held = self.hold();
        if self.slot(index).sealed.get() != sealed {
            drop(held);
            return self.take_oldest_kept();
        }
        self.free(&held, index);
        Some(self.slot(index).name())
    }

    /// The slots of the copies for reading ahead that take any space.
    pub fn filled_copies(&self) -> impl Iterator<Item = usize> {
        self.indices(|label| label != 0).filter(|&index| self.slot(index).copy.stored.get() > 0)
    }

    /// Frees the slots of the copies whose readers have died, for the caller to remove them.
    pub fn take_abandoned_copies(&self) -> Vec<String> {
        let held = self.hold();
        let copies = self.indices(|label| label != 0).filter(|&index| is_copy_name(&self.slot(index).name()));
        let abandoned = copies.filter(|&index| self.reap(&held, index)).inspect(|&index| self.free(&held, index));
        abandoned.map(|index| self.slot(index).name()).collect()
    }

    /// Whether nobody pins the slot. If its members have died, it becomes an orphan's.
    pub(super) fn reap(&self, _: &Held<'_>, index: usize) -> bool {
        if self.pins.lock().contains_key(&index) || self.is_pinned_elsewhere(index) {
            return false;
        }
        self.slot(index).epoch.set(0);
        if self.slot(index).sealed.get() == 0 {
            self.write_off(index);
        }
        true
    }

    pub(super) fn hold(&self) -> Held<'_> {
        self.memory.head().lock.hold()
    }

    pub(super) fn indices(&self, suits: impl Fn(u64) -> bool) -> impl Iterator<Item = usize> {
        self.memory.labels().iter().enumerate().filter(move |(_, label)| suits(label.get())).map(|(index, _)| index)
    }

    fn live(&self, held: &Held<'_>, key: FileKey) -> Option<usize> {
        self.indices(|label| key.shares_inode(label)).find(|&index| {
            let slot = self.slot(index);
            slot.epoch.get() != 0
                && slot.file.get() == key.identity
                && !slot.is_overtaken.get()
                && !self.reap(held, index)
        })
    }

    fn is_pinned_elsewhere(&self, index: usize) -> bool {
        !matches!(self.memory.pin(index).holder(), Ok(None))
    }

    fn unpin(&self, _: &Held<'_>, index: usize) {
        let mut pins = self.pins.lock();
        match pins.remove(&index) {
            Some(count) if count > 1 => _ = pins.insert(index, count - 1),
            _ => self.memory.pin(index).release(),
        }
    }

    fn free(&self, _: &Held<'_>, index: usize) {
        self.write_off(index);
        self.slot(index).sealed.set(0);
        self.memory.labels()[index].set(0);
    }

    fn write_off(&self, index: usize) {
        self.memory.head().bytes.subtract(self.slot(index).bytes.get());
        self.slot(index).bytes.set(0);
    }
}

/// Lists a cache that is older than the table. One whose journal cannot be read concerns no open.
fn enter(memory: &TableMemory, dir: &CacheDir) -> Option<()> {
    let (header, state) = dir.open_journal().ok()?.read_front().ok()?.ok()?;
    let index = memory.grow(&memory.head().lock.hold()).ok()?;
    memory.slots()[index].name.set(dir.name.as_bytes());
    memory.labels()[index].set(label(state.seen.inode, &header.path));
    (header.kind == JournalKind::Kept).then(|| keep(memory, index, header.created, dir.data_bytes()))
}

fn keep(memory: &TableMemory, index: usize, sealed: u64, bytes: u64) {
    memory.slots()[index].sealed.set(sealed);
    memory.slots()[index].bytes.set(bytes);
    memory.head().bytes.add(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inode_number_is_another_file_on_another_device_or_when_it_is_reused() {
        let folder = tempfile::tempdir().unwrap();
        let table = CacheTable::open(&folder.path().join("table"), Vec::new).unwrap();
        let join = |identity| table.join(FileKey { identity, label: label(7, Path::new("/file")) }, "cache").unwrap();
        assert_eq!([[1, 7, 100], [2, 7, 100], [1, 7, 200], [1, 7, 100]].map(join), [0, 1, 2, 0]);
    }
}
