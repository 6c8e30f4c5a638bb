//! What tells one global file, and one version of it, from another.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use adio_core::posix::client;

use crate::keyed;

use nix::time::ClockId;

const SECOND: u64 = 1_000_000_000;
/// What FUSE lists for an entry whose number it has not been told.
const UNKNOWN_INODE: u64 = u32::MAX as u64;

/// A file's identity and version. Times count nanoseconds since 1970. The device is left out: a network file system
/// gets another number with each mount.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub inode: u64,
    /// 0 where the file system does not say.
    pub born: u64,
    pub size: u64,
    pub modified: u64,
    pub changed: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let time =
            |seconds: i64, nanoseconds: i64| (seconds as u64).wrapping_mul(SECOND).wrapping_add(nanoseconds as u64);
        Self {
            inode: metadata.ino(),
            born: metadata.created().map_or(0, nanoseconds),
            size: metadata.len(),
            modified: time(metadata.mtime(), metadata.mtime_nsec()),
            changed: time(metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        file.metadata().map(|metadata| Self::of(&metadata))
    }

    /// The stamp that the server has, whatever this node's client remembers.
    pub fn fresh(file: &File) -> io::Result<Self> {
        // Any real trouble shows in the next call too.
        let _ = client::refresh_attributes(file);
        Self::of_file(file)
    }

    /// That of a file which has only a name, if `path` stands for one.
    pub fn of_keyed(path: &Path) -> Option<Self> {
        keyed::number_in(path).map(|inode| Self { inode, ..Self::default() })
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        if let Some(stamp) = Self::of_keyed(path) {
            return Ok(stamp);
        }
        // Opening makes a network file system ask its server.
        let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path);
        Self::fresh(&opened.or_else(|_| watch(path))?)
    }

    /// Inode numbers are reused at once, so the time of birth counts too.
    pub fn is_same_file(&self, other: &Self) -> bool {
        self.inode == other.inode && (self.born == other.born || self.born == 0 || other.born == 0)
    }

    /// Whether the file is `now` as it was at this stamp. A rename moves the time of change.
    pub fn still_holds(&self, now: &Self, was_renamed: bool) -> bool {
        *self == Self { changed: if was_renamed { self.changed } else { now.changed }, ..*now }
    }

    /// How long after a change a second one may still get the same times.
    pub fn granularity(&self) -> Duration {
        if self.changed.is_multiple_of(SECOND) { Duration::from_secs(2) } else { Duration::from_millis(20) }
    }
}

/// Where the file that was `seen` at `path` is now, if it was renamed within its folder, as checkpoints often are.
/// One with its inode number must prove that by its times, unless `is_known` says so.
pub fn new_name(path: &Path, seen: &Stamp, is_known: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    if Stamp::at(path).is_ok_and(|now| now.is_same_file(seen)) {
        return None;
    }
    // The inode number alone may have passed to an unrelated file.
    let is_proven = |now: &Stamp| {
        (seen.born != 0 && now.born == seen.born) || (now.modified, now.size) == (seen.modified, seen.size)
    };
    let is_it = |path: &Path| {
        path.is_file() && Stamp::at(path).is_ok_and(|now| now.is_same_file(seen) && (is_proven(&now) || is_known(path)))
    };
    let neighbours = path.parent()?.read_dir().ok()?.flatten();
    let candidates = neighbours.filter(|entry| [seen.inode, UNKNOWN_INODE].contains(&entry.ino()));
    candidates.map(|entry| entry.path()).find(|path| is_it(path))
}

/// A descriptor that serves only to take stamps. It follows the file through a rename, and needs no permission.
pub fn watch(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path)
}

/// The time, as stamps count it.
pub fn now() -> u64 {
    nanoseconds(SystemTime::now())
}

/// [`now`], or up to a tick of the kernel before it, from a clock that is cheaper to read.
pub fn about_now() -> u64 {
    let time = ClockId::CLOCK_REALTIME_COARSE.now();
    time.map_or_else(|_| now(), |time| Duration::from(time).as_nanos() as u64)
}

/// A number that changes when this node starts anew.
pub fn boot() -> u64 {
    std::fs::read("/proc/sys/kernel/random/boot_id").map_or(0, |id| crc32fast::hash(&id).into())
}

/// The inverse of [`now`].
pub fn system_time(time: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_nanos(time)
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |age| age.as_nanos() as u64)
}
