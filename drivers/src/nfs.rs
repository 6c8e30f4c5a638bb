//! The `nfs` driver. An NFS client writes back when it unlocks and forgets what it has cached when it locks, so a
//! lock around each access makes nodes see each other's writes.

use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Driver, Handle, LockScope, OpenOptions};
use adio_core::hints::Hints;

use crate::locking::{LockedCalls, Locking};
use crate::posix::{PosixFile, Ufs};

/// POSIX calls under byte-range locks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nfs;

impl Driver for Nfs {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let file = Arc::new(PosixFile::open("nfs", path, options)?);
        Ok(match file.facts().locks {
            // Only a file system that is not NFS has none.
            LockScope::None => file,
            locks => Arc::new(Locking::new(file, LockedCalls::Everything, locks.spans(options.place.nodes))),
        })
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}
