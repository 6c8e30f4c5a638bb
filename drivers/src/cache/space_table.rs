//! The account of the space that all of a user's caches under one root take, across files and jobs.
//!
//! It is a table in `/dev/shm`. No process ever waits for another here, and a slot counts only while its owner
//! holds that slot's lock, so a job that stops or dies cannot hold up the rest.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use adio_core::sync::EventCount;
use memmap2::{MmapOptions, MmapRaw};

use super::folder::{check_private, private_name};
use super::storage::LifeLock;

const SLOTS: usize = 1000;

#[repr(C)]
struct SpaceSlots {
    /// No slot from this one on has ever been taken.
    reach: AtomicU64,
    /// The space of kept caches, which have no owner.
    kept: AtomicU64,
    slots: [SpaceSlot; SLOTS],
}

/// One open file's entry.
#[repr(C)]
pub struct SpaceSlot {
    bytes: AtomicU64,
    /// How many times a writer has run out of room.
    pressure: AtomicU64,
    /// Wakes the file's flusher.
    pub events: EventCount,
}

impl SpaceSlot {
    pub fn pressure(&self) -> u64 {
        self.pressure.load(SeqCst)
    }

    pub fn give_back(&self, bytes: u64) {
        let _ = self.bytes.fetch_update(SeqCst, SeqCst, |held| Some(held.saturating_sub(bytes)));
    }

    fn press(&self) {
        self.pressure.fetch_add(1, SeqCst);
        self.events.notify();
    }
}

/// This process's access to the table. The last to drop it removes the table.
pub struct SpaceTable {
    path: PathBuf,
    file: File,
    memory: MmapRaw,
}

impl SpaceTable {
    pub fn open(root: &Path) -> io::Result<Self> {
        let root = root.metadata()?;
        let path = format!("/dev/shm/{}-v1-{:x}-{:x}", private_name(), root.dev(), root.ino());
        let named = |cause: io::Error| io::Error::new(cause.kind(), format!("{path}: {cause}"));
        for _ in 0..100 {
            let mut options = File::options();
            options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
            let file = options.open(&path).map_err(named)?;
            check_private(&file, &path)?;
            if users(&file).share()? && file.metadata()?.nlink() > 0 {
                // Reserved now, so that a full `/dev/shm` is an error here and not a signal later.
                nix::fcntl::posix_fallocate(&file, 0, size_of::<SpaceSlots>() as i64)
                    .map_err(|cause| named(cause.into()))?;
                let memory = MmapOptions::new().len(size_of::<SpaceSlots>()).map_raw(&file)?;
                return Ok(Self { path: path.into(), file, memory });
            }
            // Its last user is removing it.
            std::thread::sleep(Duration::from_millis(1));
        }
        Err(io::Error::other(format!("{path} stays locked")))
    }

    /// Tells this table from another of the same name: an earlier one, or one in another container.
    pub fn identity(&self) -> io::Result<[u64; 2]> {
        self.file.metadata().map(|metadata| [metadata.dev(), metadata.ino()])
    }

    /// Takes an empty slot, until this space table is dropped.
    pub fn claim(&self) -> io::Result<usize> {
        for index in 0..SLOTS {
            if self.owner(index).seize()? {
                self.table().reach.fetch_max(index as u64 + 1, SeqCst);
                self.slot(index).bytes.store(0, SeqCst);
                return Ok(index);
            }
        }
        Err(io::Error::other(format!("{SLOTS} files are cached already")))
    }

    /// Empties a slot that this space table has claimed.
    pub fn vacate(&self, index: usize) {
        self.slot(index).bytes.store(0, SeqCst);
        self.owner(index).release();
    }

    pub fn slot(&self, index: usize) -> &SpaceSlot {
        &self.table().slots[index]
    }

    /// The space of kept caches.
    pub fn kept(&self) -> &AtomicU64 {
        &self.table().kept
    }

    pub fn total(&self) -> u64 {
        self.slots().iter().fold(self.kept().load(SeqCst), |total, slot| total.saturating_add(slot.bytes.load(SeqCst)))
    }

    /// Charges `bytes` to a slot, unless that takes the total over `limit`.
    pub fn reserve(&self, index: usize, bytes: u64, limit: u64) -> bool {
        // Charging before looking keeps two writers from both taking the last room.
        self.slot(index).bytes.fetch_add(bytes, SeqCst);
        let fits = self.total() <= limit;
        if !fits {
            self.slot(index).give_back(bytes);
        }
        fits
    }

    /// Makes every flusher give back what it can, and writes off the slots of the dead. `own` is the caller's slot.
    pub fn press(&self, own: usize) {
        for (index, slot) in self.slots().iter().enumerate() {
            if index == own {
                slot.press();
            } else if slot.bytes.load(SeqCst) != 0 {
                if self.owner(index).seize().unwrap_or(false) { self.vacate(index) } else { slot.press() }
            }
        }
    }

    fn slots(&self) -> &[SpaceSlot] {
        &self.table().slots[..SLOTS.min(self.table().reach.load(SeqCst) as usize)]
    }

    fn owner(&self, index: usize) -> LifeLock<'_> {
        LifeLock { file: &self.file, byte: 1 + index }
    }

    fn table(&self) -> &SpaceSlots {
        // SAFETY: the mapping is page-aligned, as long as a table and lives as long as `self`. A table is made of
        // atomics alone, so any content is valid and other processes may change it.
        unsafe { &*self.memory.as_ptr().cast() }
    }
}

fn users(file: &File) -> LifeLock<'_> {
    LifeLock { file, byte: 0 }
}

impl Drop for SpaceTable {
    fn drop(&mut self) {
        let users = users(&self.file);
        users.release();
        if users.seize().unwrap_or(false) && self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
            let _ = std::fs::remove_file(&self.path);
        }
        users.release();
    }
}
