//! The file in `/dev/shm` that holds a table, from its first user to its last.

use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use adio_core::posix::Uninherited;
use adio_core::sync::EventCount;
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::cells::{Counter, Flag};
use super::mutex::{Held, RobustMutex};
use super::slot::CacheSlot;
use crate::storage::folder::{check_private, private_name};
use crate::storage::limits;
use crate::storage::local_file::LifeLock;

const SLOTS: usize = 1 << 14;
/// How long another process may take to fill or remove the table.
const PATIENCE: Duration = Duration::from_secs(5);

/// The start of the file. Slots follow, and take memory only once they have been used.
#[repr(C)]
pub struct TableHead {
    /// Guards the labels, and the stage and the pins of each slot.
    pub lock: RobustMutex,
    is_filled: Flag,
    /// No slot from this one on exists yet.
    reach: Counter,
    /// How many caches have become live.
    pub starts: Counter,
    /// The space of all slots. It rises after a slot's and falls before, so a death cannot leave it too high.
    pub bytes: Counter,
    /// When the slots of the dead were last looked for.
    pub swept: Counter,
    /// Wakes the monitor of every process.
    pub events: EventCount,
    /// What a search compares, side by side. A free slot has 0.
    labels: [Counter; SLOTS],
}

pub struct TableMemory {
    path: PathBuf,
    file: Uninherited,
    map: MmapRaw,
}

impl TableMemory {
    /// Where the table of the caches under `root` lies.
    pub fn path(root: &Path) -> io::Result<PathBuf> {
        let root = root.metadata()?;
        // Builds whose slots differ must not meet.
        Ok(format!("/dev/shm/{}-v3.{}-{:x}-{:x}", private_name(), size_of::<CacheSlot>(), root.dev(), root.ino())
            .into())
    }

    /// The first user starts afresh, whatever dead processes have left, and runs `fill` before others get in.
    pub fn open(path: &Path, fill: impl FnOnce(&Self)) -> io::Result<Self> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let mut options = File::options();
            options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
            let file = Uninherited::from(options.open(path)?);
            check_private(&file, "it")?;
            let map = MmapOptions::new().len(end_of(SLOTS)).map_raw(&*file)?;
            // A mapping holds the file's locks as a descriptor does.
            map.advise(Advice::DontFork)?;
            let memory = Self { path: path.to_owned(), file, map };
            let is_first = memory.users().seize()?;
            if is_first || memory.users().share()? {
                let metadata = memory.file.metadata()?;
                match (metadata.nlink() > 0, is_first, metadata.len()) {
                    (true, true, 0) => return memory.start(fill).inspect_err(|_| memory.leave()).map(|()| memory),
                    (true, true, _) => std::fs::remove_file(path)?,
                    (true, false, len) if len >= end_of(0) as u64 && memory.head().is_filled.get() => {
                        return Ok(memory);
                    }
                    _ => {}
                }
            }
            drop(memory);
            std::thread::sleep(Duration::from_micros(100).max(began.elapsed() / 8));
        }
        Err(io::Error::other("it stays locked"))
    }

    fn start(&self, fill: impl FnOnce(&Self)) -> io::Result<()> {
        self.allocate(0, end_of(0))?;
        // SAFETY: this process is the only user.
        unsafe { self.head().lock.initialize() };
        fill(self);
        self.head().is_filled.set(true);
        self.users().share().map(drop)
    }

    /// Removes the file unless another process uses it. The memory stays valid.
    pub fn leave(&self) {
        self.users().release();
        if self.users().seize().unwrap_or(false) && self.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0) {
            let _ = std::fs::remove_file(&self.path);
        }
        self.users().release();
    }

    pub fn head(&self) -> &TableHead {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and `open` has seen the head's bytes in the
        // file. Any content is valid for atomics and mutexes, and others may change it.
        unsafe { &*self.map.as_ptr().cast() }
    }

    pub fn labels(&self) -> &[Counter] {
        &self.head().labels[..self.head().reach.get() as usize]
    }

    pub fn slots(&self) -> &[CacheSlot] {
        // SAFETY: as for the head. The file holds a slot for each label.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().add(end_of(0)).cast(), self.labels().len()) }
    }

    /// Adds a free slot, and returns its number.
    pub fn grow(&self, _: &Held<'_>) -> io::Result<usize> {
        let index = self.labels().len();
        if index == SLOTS {
            return Err(io::Error::other(format!("there are {SLOTS} caches already")));
        }
        self.allocate(end_of(index), end_of(index + 1))?;
        // SAFETY: the slot lies in the file now, and nobody reaches it before `reach` has risen.
        unsafe {
            let slot = &*self.map.as_ptr().add(end_of(index)).cast::<CacheSlot>();
            slot.mutexes().for_each(|mutex| mutex.initialize());
        }
        self.head().reach.increment();
        Ok(index)
    }

    /// The lock that a process shares while it uses a slot.
    pub fn pin(&self, index: usize) -> LifeLock<'_> {
        LifeLock { file: &self.file, byte: 1 + index }
    }

    fn users(&self) -> LifeLock<'_> {
        LifeLock { file: &self.file, byte: 0 }
    }

    /// Reserved now, so that a full `/dev/shm` is an error here and not a signal later.
    fn allocate(&self, start: usize, end: usize) -> io::Result<()> {
        if end as u64 > limits::longest_file() {
            return Err(io::Error::other("the limit on file sizes is too low"));
        }
        Ok(nix::fcntl::posix_fallocate(&*self.file, start as i64, (end - start) as i64)?)
    }
}

fn end_of(slots: usize) -> usize {
    size_of::<TableHead>() + slots * size_of::<CacheSlot>()
}
