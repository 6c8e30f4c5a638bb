//! What the caches of a file are looked up by.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::journal::stamp::{self, Stamp};
use crate::storage::watch::FileWatch;

#[derive(Clone, Copy)]
pub struct FileKey {
    /// The device, the inode number and the time of birth, which guards against reuse of the number.
    pub(super) identity: [u64; 3],
    pub(super) label: u64,
}

impl FileKey {
    pub fn of(watch: &FileWatch) -> Self {
        let Stamp { inode, born, .. } = watch.found;
        Self { identity: [watch.device, inode, born], label: label(inode, &watch.path) }
    }

    /// That of the file's copy for reading ahead, which is nobody's leftover.
    pub fn of_copy(watch: &FileWatch) -> Self {
        let Self { identity: [device, inode, born], label } = Self::of(watch);
        Self { identity: [!device, inode, born], label: label ^ (u64::MAX >> 1) }
    }

    /// One that no open looks for, until its cache has become a leftover of the file.
    pub fn of_staging(watch: &FileWatch) -> Self {
        let Self { identity: [device, inode, _], label } = Self::of(watch);
        Self { identity: [device, !inode, stamp::now()], label }
    }

    /// Whether a cache with that `label` may be of this file, under any name.
    pub(super) fn shares_inode(self, label: u64) -> bool {
        label >> 32 == self.label >> 32
    }

    /// Whether a cache with that `label` may be of a file that had this one's name.
    pub(super) fn shares_path(self, label: u64) -> bool {
        label != 0 && label as u32 == self.label as u32
    }
}

/// Never 0.
pub(super) fn label(inode: u64, path: &Path) -> u64 {
    1 << 63 | inode << 32 | u64::from(crc32fast::hash(path.as_os_str().as_bytes()))
}
