//! An open file descriptor as a [`Handle`].

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use adio_core::driver::{Create, Facts, Handle, Mapping, OpenOptions};
use adio_core::{Direction, Error, Result};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statfs;

use super::mapping::Window;

/// File systems whose shared mappings are coherent, and whose reserved blocks cannot run out later. Those that
/// copy on write, and all that cross a network, are not among them.
const MAPPABLE: [statfs::FsType; 3] = [statfs::EXT4_SUPER_MAGIC, statfs::XFS_SUPER_MAGIC, statfs::TMPFS_MAGIC];

/// A file that is read with `pread` and written with `pwrite`.
pub struct PosixFile {
    file: File,
    facts: Facts,
    is_regular: bool,
    is_writable: bool,
}

impl PosixFile {
    /// Opens `path` on behalf of the named `driver`.
    pub fn open(driver: &str, path: &Path, options: &OpenOptions<'_>) -> Result<Self> {
        let open = |read: bool| {
            File::options()
                .read(read)
                .write(options.write)
                .create(options.create == Create::IfMissing)
                .create_new(options.create == Create::Exclusive)
                .mode(options.hints.file_perm.0)
                .custom_flags(libc::O_NOCTTY)
                .open(path)
        };
        // Mapping and sieving read even a file that the program only writes, if they may.
        let file = match open(true) {
            Err(refusal) if !options.read && refusal.kind() == io::ErrorKind::PermissionDenied => open(false),
            opened => opened,
        };
        file.and_then(|file| Self::adopt(driver, file, options.write))
            .map_err(|cause| Error::system("open the file", cause))
    }

    fn adopt(driver: &str, file: File, is_writable: bool) -> io::Result<Self> {
        let kind = file.metadata()?.file_type();
        if kind.is_dir() {
            return Err(Errno::EISDIR.into());
        }
        let local = kind.is_file() && statfs::fstatfs(&file).is_ok_and(|fs| MAPPABLE.contains(&fs.filesystem_type()));
        let facts = Facts { driver: driver.to_owned(), local, ..Facts::default() };
        Ok(Self { file, facts, is_regular: kind.is_file(), is_writable })
    }
}

impl Handle for PosixFile {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < into.len() {
            let at = offset + filled as u64;
            match self.file.read_at(&mut into[filled..], at) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::system(format_args!("read at byte {at}"), cause)),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        let failure = |cause| Error::system(format_args!("write {} bytes at byte {offset}", from.len()), cause);
        self.file.write_all_at(from, offset).map_err(failure)
    }

    fn sync(&self) -> Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to make durable.
            Err(cause) if !self.is_regular && cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            synced => synced.map_err(|cause| Error::system("sync the file", cause)),
        }
    }

    fn size(&self) -> Result<u64> {
        self.file.metadata().map(|metadata| metadata.len()).map_err(|cause| Error::system("get the size", cause))
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.file.set_len(size).map_err(|cause| Error::system(format_args!("set the size to {size} bytes"), cause))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        // glibc falls back to touching every block where the file system cannot reserve.
        nix::fcntl::posix_fallocate(&self.file, 0, size as i64)
            .map_err(|cause| Error::system(format_args!("allocate {size} bytes"), cause))
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        if !self.facts.local {
            return None;
        }
        if intent == Direction::Write {
            fallocate(&self.file, FallocateFlags::empty(), range.start as i64, (range.end - range.start) as i64)
                .ok()?;
        }
        Some(Box::new(Window::new(&self.file, range, intent)?))
    }

    fn close(&self) -> Result<()> {
        if self.facts.local || !self.is_writable {
            return Ok(());
        }
        // A network file system flushes, and reports late write errors, whenever a descriptor is closed.
        let closed = self.file.try_clone().and_then(|twin| Ok(nix::unistd::close(twin)?));
        closed.map_err(|cause| Error::system("close the file", cause))
    }
}
