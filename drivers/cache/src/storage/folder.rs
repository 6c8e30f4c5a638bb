//! Where caches lie: `ROOT/adio-cache-UID/NAME/`, with a journal and data files in each.
//!
//! `ROOT` may be shared with other users. The user's folder is never reached through a link, and every name in it is
//! looked up through a descriptor of it, once it has been found private.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use adio_core::Direction;
use adio_core::hints::expand_variables;
use adio_core::posix::{FileSystem, Uninherited};
use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, open, openat, renameat};
use nix::sys::stat::{Mode, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, geteuid, unlinkat};
use parking_lot::Mutex;

use super::local_file::{FaultHook, LifeLock, LocalFile};
use crate::journal::format::{self, Header, Journal, JournalKind, JournalState, Unreadable};
use crate::journal::record::MAX_LOGS;

const JOURNAL: &str = "journal";
const NEXT_JOURNAL: &str = "journal.next";
const SUPERSEDED: &str = "superseded";
const SYNCED: &str = "synced";
const EXTENTS: &str = "extents";
const COPY_PREFIX: &str = ".fetched-";
const LOGS: [&str; MAX_LOGS] = ["data.0", "data.1", "data.2", "data.3"];

const SAFELY: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC);
const AS_FOLDER: OFlag = SAFELY.union(OFlag::O_DIRECTORY);

/// The root that `adio_cache_path` names, with this node's `$VARIABLES` expanded.
pub fn root(adio_cache_path: Option<&str>) -> io::Result<PathBuf> {
    std::path::absolute(match adio_cache_path {
        Some(path) => expand_variables(path).map_err(io::Error::other)?.into(),
        None => std::env::var_os("TMPDIR").filter(|path| !path.is_empty()).unwrap_or_else(|| "/tmp".into()),
    })
}

/// On a shared file system, another node's live cache would look like an orphan.
pub fn check_node_local(root: &Path) -> io::Result<()> {
    match root.metadata().map(|_| FileSystem::at(root).is_node_local())? {
        true => Ok(()),
        false => Err(io::Error::other("it is not on this node's own storage, so other nodes may be using it too")),
    }
}

/// The name of the user's folder in a root.
pub fn private_name() -> String {
    format!("adio-cache-{}", geteuid())
}

/// Fails unless `file` is this user's and nobody else's.
pub fn check_private(file: &File, name: &str) -> io::Result<()> {
    let metadata = file.metadata()?;
    let flaw = if metadata.uid() != geteuid().as_raw() {
        "belongs to another user"
    } else if metadata.mode() & 0o077 != 0 {
        "is open to other users"
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{name} {flaw}")))
}

/// This user's caches under one root.
#[derive(Clone)]
pub struct Folder {
    pub root: Arc<Path>,
    private: Arc<File>,
    faults: FaultHook,
}

impl Folder {
    /// `None` where there are no caches.
    pub fn open(root: &Path, faults: &FaultHook) -> io::Result<Option<Self>> {
        let name = private_name();
        let private = match open(&root.join(&name), AS_FOLDER, Mode::empty()) {
            Err(Errno::ENOENT) => return Ok(None),
            Err(Errno::ENOTDIR | Errno::ELOOP) if root.is_dir() => {
                return Err(io::Error::other(format!("{name} is a link or a file, not a folder")));
            }
            opened => File::from(opened?),
        };
        check_private(&private, &name)?;
        Ok(Some(Self { root: root.into(), private: shared(private)?, faults: faults.clone() }))
    }

    /// Makes an empty cache.
    pub fn create_cache(root: &Path, name: &str, faults: &FaultHook) -> io::Result<CacheDir> {
        // Whoever removes the last cache removes the folder, at any moment.
        for _ in 0..100 {
            faults.check(Direction::Write)?;
            match mkdirat(AT_FDCWD, &root.join(private_name()), Mode::S_IRWXU) {
                Ok(()) | Err(Errno::EEXIST) => {}
                Err(cause) => return Err(cause.into()),
            }
            let Some(folder) = Self::open(root, faults)? else { continue };
            match mkdirat(&folder.private, name, Mode::S_IRWXU) {
                Ok(()) => return Ok(folder.cache(name)),
                Err(Errno::ENOENT) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Err(io::Error::other("the folder keeps vanishing"))
    }

    pub fn faults(&self) -> &FaultHook {
        &self.faults
    }

    pub fn cache(&self, name: &str) -> CacheDir {
        CacheDir { folder: self.clone(), name: name.to_owned() }
    }

    pub fn caches(&self) -> io::Result<Vec<CacheDir>> {
        self.entries(|name| !name.starts_with('.'))
    }

    pub fn cache_with_token(&self, token: u64) -> Option<CacheDir> {
        self.entries(|name| token_of(name) == token).ok()?.pop()
    }

    /// Removes all copies for reading ahead. Nobody uses any that the table does not list.
    pub fn remove_copies(&self) {
        self.entries(is_copy_name).iter().flatten().for_each(CacheDir::remove_copy);
    }

    fn entries(&self, suits: impl Fn(&str) -> bool) -> io::Result<Vec<CacheDir>> {
        let mut caches = Vec::new();
        for entry in Dir::openat(&self.private, ".", AS_FOLDER, Mode::empty())?.iter() {
            caches.extend(entry?.file_name().to_str().ok().filter(|name| suits(name)).map(|name| self.cache(name)));
        }
        Ok(caches)
    }

    /// Removes the user's folder if it is empty.
    pub fn tidy(&self) {
        let _ = std::fs::remove_dir(self.root.join(private_name()));
    }
}

/// One descriptor of a folder serves all its caches.
fn shared(folder: File) -> io::Result<Arc<File>> {
    type DeviceAndInode = (u64, u64);
    static OPEN: Mutex<Vec<(DeviceAndInode, Weak<File>)>> = Mutex::new(Vec::new());
    let id = folder.metadata().map(|metadata| (metadata.dev(), metadata.ino()))?;
    let mut open = OPEN.lock();
    open.retain(|(_, folder)| folder.strong_count() > 0);
    let known = open.iter().filter(|(known, _)| *known == id).find_map(|(_, folder)| folder.upgrade());
    Ok(known.unwrap_or_else(|| {
        let folder = Arc::new(folder);
        open.push((id, Arc::downgrade(&folder)));
        folder
    }))
}

/// A name for a new cache of the global file with that `inode` and `path`.
pub fn new_cache_name(inode: u64, path: &Path) -> String {
    let by_name = crc32fast::hash(path.file_name().unwrap_or_default().as_bytes());
    format!("{inode:x}-{by_name:08x}-{:012x}", RandomState::new().hash_one(std::process::id()) >> 16 | 1)
}

/// The random part of a cache's name, which is never 0.
pub fn token_of(name: &str) -> u64 {
    name.rsplit('-').next().and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or(0)
}

/// The same for a copy for reading ahead. It has no journal, and recovery does not see it.
pub fn new_copy_name(inode: u64, path: &Path) -> String {
    COPY_PREFIX.to_owned() + &new_cache_name(inode, path)
}

pub fn is_copy_name(name: &str) -> bool {
    name.starts_with(COPY_PREFIX)
}

/// The files of one cache.
#[derive(Clone)]
pub struct CacheDir {
    pub folder: Folder,
    pub name: String,
}

impl CacheDir {
    pub fn path(&self) -> PathBuf {
        self.folder.root.join(private_name()).join(&self.name)
    }

    pub fn create_journal(&self) -> io::Result<JournalFile> {
        self.open(JOURNAL, OFlag::O_CREAT | OFlag::O_EXCL).map(|file| JournalFile(self.local(file.into())))
    }

    pub fn open_journal(&self) -> io::Result<JournalFile> {
        self.open(JOURNAL, OFlag::empty()).map(|file| JournalFile(self.local(file.into())))
    }

    /// Puts `bytes` in the journal's place, in one step.
    pub fn replace_journal(&self, bytes: &[u8]) -> io::Result<()> {
        self.local(&self.open(NEXT_JOURNAL, OFlag::O_CREAT | OFlag::O_EXCL)?).write_at(0, bytes)?;
        let private = &self.folder.private;
        Ok(renameat(private, &self.entry(NEXT_JOURNAL), private, &self.entry(JOURNAL))?)
    }

    pub fn open_log(&self, log: usize, creates: bool) -> io::Result<File> {
        self.open(LOGS[log], if creates { OFlag::O_CREAT } else { OFlag::empty() })
    }

    /// The list of the spill's extents.
    pub fn open_extents(&self, creates: bool) -> io::Result<File> {
        self.open(EXTENTS, if creates { OFlag::O_CREAT } else { OFlag::empty() })
    }

    pub fn has_extents(&self) -> bool {
        self.status(EXTENTS).is_some()
    }

    /// For its holder, and ahead of all else, so that nothing is replayed.
    pub fn remove_journal(&self) -> io::Result<()> {
        self.unlink(&self.entry(JOURNAL), UnlinkatFlags::NoRemoveDir)
    }

    pub fn remove_extents(&self) -> io::Result<()> {
        self.unlink(&self.entry(EXTENTS), UnlinkatFlags::NoRemoveDir)
    }

    pub fn local<F>(&self, file: F) -> LocalFile<F> {
        LocalFile { file, faults: self.folder.faults.clone() }
    }

    pub fn exists(&self) -> bool {
        self.status(".").is_some()
    }

    /// The space that the data files take.
    pub fn data_bytes(&self) -> u64 {
        LOGS.iter().filter_map(|name| self.status(name)).map(|status| status.st_blocks as u64 * 512).sum()
    }

    /// Reads this cache's `journal`. Before the first write it may be cut short, by a death while it was made.
    pub fn read(&self, journal: &JournalFile) -> io::Result<Result<Journal, Unreadable>> {
        let mut read = journal.read()?;
        if let Ok(Journal { header, records, damage, .. }) = &mut read
            && header.kind != JournalKind::Partner
            && records.is_empty()
            && self.status(LOGS[0]).is_none()
        {
            damage.clear();
        }
        Ok(read)
    }

    /// Notes that another writer has opened the global file since this cache was orphaned.
    pub fn mark_superseded(&self) -> io::Result<()> {
        self.open(SUPERSEDED, OFlag::O_CREAT).map(drop)
    }

    pub fn is_superseded(&self) -> bool {
        self.status(SUPERSEDED).is_some()
    }

    /// Notes that the records below `end` are on the disk, with their data.
    pub fn note_synced(&self, end: u64) -> io::Result<()> {
        let file = self.open(SYNCED, OFlag::O_CREAT)?;
        self.local(&file).write_at(0, &end.to_le_bytes()).and_then(|()| self.local(&file).sync())
    }

    /// What was last noted so, or 0.
    pub fn synced(&self) -> u64 {
        let mut end = [0; 8];
        let read = self.open(SYNCED, OFlag::empty()).and_then(|file| self.local(&file).read_at(0, &mut end));
        read.map_or(0, |()| u64::from_le_bytes(end))
    }

    /// Removes as much of the cache as it can. Its files go only for the holder of its `journal`, and that goes last.
    pub fn remove(&self, journal: Option<&JournalFile>) -> io::Result<()> {
        let mut outcome = Ok(());
        for name in
            LOGS.iter().chain(&[EXTENTS, SUPERSEDED, SYNCED, NEXT_JOURNAL, JOURNAL]).filter(|_| journal.is_some())
        {
            outcome = outcome.and(self.unlink(&self.entry(name), UnlinkatFlags::NoRemoveDir));
        }
        outcome.and_then(|()| self.unlink(Path::new(&self.name), UnlinkatFlags::RemoveDir))?;
        self.folder.tidy();
        Ok(())
    }

    /// What stays of a copy goes when the table is next built.
    pub fn remove_copy(&self) {
        let _ = self.unlink(&self.entry(LOGS[0]), UnlinkatFlags::NoRemoveDir).and_then(|()| self.remove(None));
    }

    fn unlink(&self, entry: &Path, what: UnlinkatFlags) -> io::Result<()> {
        self.folder.faults.check(Direction::Write)?;
        match unlinkat(&self.folder.private, entry, what) {
            Err(Errno::ENOENT) => Ok(()),
            unlinked => Ok(unlinked?),
        }
    }

    fn open(&self, name: &str, how: OFlag) -> io::Result<File> {
        self.folder.faults.check(Direction::Write)?;
        let how = how | SAFELY | OFlag::O_RDWR;
        let file = openat(&self.folder.private, &self.entry(name), how, Mode::S_IRUSR | Mode::S_IWUSR)?;
        Ok(file.into())
    }

    fn status(&self, name: &str) -> Option<libc::stat> {
        fstatat(&self.folder.private, &self.entry(name), AtFlags::AT_SYMLINK_NOFOLLOW).ok()
    }

    fn entry(&self, name: &str) -> PathBuf {
        Path::new(&self.name).join(name)
    }
}

/// An open journal. The processes that use a cache share its lock; one that recovers or removes it seizes the lock.
pub struct JournalFile(pub LocalFile<Uninherited>);

impl JournalFile {
    pub fn lock(&self) -> LifeLock<'_> {
        LifeLock { file: &self.0.file, byte: 0 }
    }

    /// Whether the cache was removed while this process was opening it.
    pub fn is_unlinked(&self) -> io::Result<bool> {
        Ok(self.0.file.metadata()?.nlink() == 0)
    }

    pub fn read_front(&self) -> io::Result<Result<(Header, JournalState), Unreadable>> {
        Ok(format::decode_front(&self.0.read_start(format::RING_AT)?))
    }

    pub fn read(&self) -> io::Result<Result<Journal, Unreadable>> {
        match self.read_front()? {
            Ok((header, _)) => Ok(Journal::decode(&self.0.read_start(header.journal_len())?)),
            Err(unreadable) => Ok(Err(unreadable)),
        }
    }

    pub fn write_state(&self, state: JournalState) -> io::Result<()> {
        self.0.write_at(format::STATE_AT, &state.encode())
    }
}

impl Drop for JournalFile {
    fn drop(&mut self) {
        self.lock().release();
    }
}
