//! Looks at a global file without holding a descriptor of its own.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::posix::link_to;

use super::pool::PooledFile;
use crate::journal::stamp::{self, Stamp};

/// Follows its file through a rename for as long as it keeps its place in the pool.
pub struct FileWatch {
    /// Absolute, and free of links.
    pub path: PathBuf,
    /// The file as it was at first.
    pub found: Stamp,
    pub device: u64,
    /// Whether it is a regular file, or has only a name.
    pub is_file: bool,
    /// `None` if it has only a name.
    file: Option<PooledFile>,
}

impl FileWatch {
    pub fn new(path: &Path) -> io::Result<Self> {
        if let Some(found) = Stamp::of_keyed(path) {
            return Ok(Self { path: path.to_owned(), found, device: found.inode, is_file: true, file: None });
        }
        let (path, metadata) = (path.canonicalize()?, path.metadata()?);
        let (found, device, is_file) = (Stamp::of(&metadata), metadata.dev(), metadata.is_file());
        let watch = Self { path, found, device, is_file, file: Some(PooledFile::default()) };
        // Without a descriptor to spare, the file is known by its name alone.
        drop(watch.file());
        Ok(watch)
    }

    pub fn is_keyed(&self) -> bool {
        self.file.is_none()
    }

    pub fn device_and_inode(&self) -> (u64, u64) {
        (self.device, self.found.inode)
    }

    pub fn stamp(&self) -> io::Result<Stamp> {
        if self.is_keyed() { Ok(self.found) } else { Stamp::of_file(&*self.file()?) }
    }

    pub fn fresh_stamp(&self) -> io::Result<Stamp> {
        if self.is_keyed() { Ok(self.found) } else { Stamp::fresh(&*self.file()?) }
    }

    /// Opens the file for reading, whatever its name is now.
    pub fn open(&self) -> io::Result<File> {
        self.with_link(|link| File::open(link))
    }

    /// Runs `call` on a link to the file, whatever its name is now.
    pub fn with_link<T>(&self, call: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let watched = self.file()?;
        call(&link_to(&watched))
    }

    /// The folder that the file was in, under that folder's present name.
    pub fn folder(&self) -> PathBuf {
        let first = self.path.parent().unwrap_or(&self.path);
        self.present_folder().filter(|present| present != first && !first.is_dir()).unwrap_or_else(|| first.to_owned())
    }

    /// The folder that the file is in now.
    pub fn present_folder(&self) -> Option<PathBuf> {
        Some(self.with_link(Path::read_link).ok()?.parent()?.to_owned())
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
        let file = self.file.as_ref().ok_or_else(|| io::Error::other("the file is not on a mounted file system"))?;
        file.get_or_open(|| {
            let seen = self.found;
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

/// Those of the file that is at `path` now.
pub fn device_and_inode(path: &Path) -> Option<(u64, u64)> {
    let of_keyed = Stamp::of_keyed(path).map(|stamp| (stamp.inode, stamp.inode));
    of_keyed.or_else(|| path.metadata().ok().map(|file| (file.dev(), file.ino())))
}
