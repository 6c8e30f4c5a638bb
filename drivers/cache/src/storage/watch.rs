//! Looks at a global file without holding a descriptor of its own.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::pool::PooledFile;
use crate::journal::stamp::{self, Stamp};

/// Follows its file through a rename for as long as it keeps its place in the pool.
pub struct FileWatch {
    /// Absolute, and free of links.
    pub path: PathBuf,
    /// The file as it was at first.
    pub found: Metadata,
    file: PooledFile,
}

impl FileWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        let watch = Self { path: path.canonicalize()?, found: path.metadata()?, file: PooledFile::default() };
        // Without a descriptor to spare, the file is known by its name alone.
        drop(watch.file());
        Ok(watch)
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        Stamp::of_file(&*self.file()?)
    }

    pub fn fresh_stamp(&self) -> io::Result<Stamp> {
        Stamp::fresh(&*self.file()?)
    }

    /// Opens the file for reading, whatever its name is now.
    pub fn open(&self) -> io::Result<File> {
        self.with_link(|link| File::open(link))
    }

    /// Runs `call` on a link to the file, whatever its name is now.
    pub fn with_link<T>(&self, call: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let watched = self.file()?;
        call(format!("/proc/self/fd/{}", watched.as_raw_fd()).as_ref())
    }

    /// The folder that the file was in, under that folder's present name.
    pub fn folder(&self) -> PathBuf {
        let first = self.path.parent().unwrap_or(&self.path);
        let present = self.with_link(Path::read_link).ok().and_then(|path| Some(path.parent()?.to_owned()));
        present.filter(|present| present != first && !first.is_dir()).unwrap_or_else(|| first.to_owned())
    }

    /// Whether the file is known to have been deleted.
    pub fn is_deleted(&self) -> bool {
        self.file().is_ok_and(|file| match file.metadata() {
            Ok(metadata) => metadata.nlink() == 0,
            // Deleted on another node. A server in trouble would not show the folder either.
            Err(cause) => {
                matches!(cause.raw_os_error(), Some(libc::ESTALE | libc::ENOENT))
                    && self.path.try_exists().is_ok_and(|exists| !exists)
                    && self.path.parent().is_some_and(Path::is_dir)
            }
        })
    }

    fn file(&self) -> io::Result<Arc<File>> {
        self.file.get_or_open(|| {
            let seen = Stamp::of(&self.found);
            let at = |path: &Path| {
                let file = stamp::watch(path)?;
                let is_same = Stamp::of_file(&file)?.is_same_file(&seen);
                if is_same { Ok(file) } else { Err(io::Error::other("the name has passed to another file")) }
            };
            // The file is open, so its inode number is its own.
            at(&self.path).or_else(|cause| at(&stamp::new_name(&self.path, &seen, |_| true).ok_or(cause)?))
        })
    }
}

pub fn device_and_inode(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}
