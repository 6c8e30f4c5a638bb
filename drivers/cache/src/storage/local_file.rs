//! Calls to the files that a cache keeps on the node.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use adio_core::Direction;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, fallocate, fcntl};

/// Is asked before each call to the node's storage, and may fail it. Tests put their faults here.
#[derive(Clone, Default)]
pub struct FaultHook(pub Option<Arc<dyn Fn(Direction) -> io::Result<()> + Send + Sync>>);

impl FaultHook {
    pub fn check(&self, direction: Direction) -> io::Result<()> {
        self.0.as_ref().map_or(Ok(()), |gate| gate(direction))
    }
}

/// A journal or a data file.
pub struct LocalFile<F> {
    pub file: F,
    pub faults: FaultHook,
}

impl<F: Deref<Target = File>> LocalFile<F> {
    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.faults.check(Direction::Read)?;
        self.file.read_exact_at(into, offset)
    }

    /// The first `limit` bytes, or as many as there are.
    pub fn read_start(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.file.metadata()?.len().min(limit) as usize];
        self.read_at(0, &mut bytes).map(|()| bytes)
    }

    pub fn write_at(&self, offset: u64, from: &[u8]) -> io::Result<()> {
        self.faults.check(Direction::Write)?;
        self.file.write_all_at(from, offset)
    }

    pub fn resize(&self, len: u64) -> io::Result<()> {
        self.faults.check(Direction::Write)?;
        self.file.set_len(len)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.faults.check(Direction::Write)?;
        self.file.sync_data()
    }

    /// Gives the space of `range` back to the file system.
    pub fn punch(&self, range: Range<u64>) -> io::Result<()> {
        self.faults.check(Direction::Write)?;
        let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        Ok(fallocate(&*self.file, hole, range.start as i64, (range.end - range.start) as i64)?)
    }
}

/// What has become of the bytes, if a read's failure means that they are gone.
pub fn damage_shown_by(cause: &io::Error) -> Option<&'static str> {
    match cause.kind() {
        io::ErrorKind::NotFound => Some("missing"),
        io::ErrorKind::UnexpectedEof => Some("cut short"),
        _ => None,
    }
}

/// A lock on one byte of a file, which shows that its holder is alive: the kernel drops it however the process ends.
#[derive(Clone, Copy)]
pub struct LifeLock<'a> {
    pub file: &'a File,
    pub byte: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Shared,
    Seized,
}

impl LifeLock<'_> {
    /// Joins the holders, unless one is exclusive.
    pub fn share(self) -> io::Result<bool> {
        self.set(libc::F_RDLCK)
    }

    /// Becomes the only holder, unless there is another.
    pub fn seize(self) -> io::Result<bool> {
        self.set(libc::F_WRLCK)
    }

    /// Closing the descriptor is not enough while a forked child has a copy of it.
    pub fn release(self) {
        // A lock that cannot be released goes with the descriptor.
        let _ = self.set(libc::F_UNLCK);
    }

    /// How the lock is held through other descriptors, if it is.
    pub fn holder(self) -> io::Result<Option<Hold>> {
        let mut request = self.request(libc::F_WRLCK);
        fcntl(self.file, FcntlArg::F_OFD_GETLK(&mut request))?;
        Ok(match request.l_type.into() {
            libc::F_UNLCK => None,
            libc::F_RDLCK => Some(Hold::Shared),
            _ => Some(Hold::Seized),
        })
    }

    fn set(self, kind: libc::c_int) -> io::Result<bool> {
        match fcntl(self.file, FcntlArg::F_OFD_SETLK(&self.request(kind))) {
            Ok(_) => Ok(true),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }

    fn request(self, kind: libc::c_int) -> libc::flock {
        libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start: self.byte as _, l_len: 1, l_pid: 0 }
    }
}
