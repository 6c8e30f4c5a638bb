//! An open file descriptor as a [`Handle`].

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use adio_core::driver::{Capabilities, Create, Facts, Handle, Mapping, OpenOptions};
use adio_core::posix::{FileSystem, client};
use adio_core::{Direction, Error, Result};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::file_system::{flush_publishes, is_exported, lock_scope};
use super::mapping::MappedWindow;
use super::reader::Reader;
use crate::range_lock::{RangeLocks, is_contested};

/// A file that is read with `pread` and written with `pwrite`.
pub struct PosixFile {
    file: Arc<File>,
    facts: Facts,
    file_system: FileSystem,
    block_size: u64,
    /// Where nothing is known of the client.
    pub(super) reader: Option<Arc<Reader>>,
    flush_publishes: OnceLock<bool>,
    locks: RangeLocks,
    is_regular: bool,
    is_readable: bool,
    is_writable: bool,
}

impl PosixFile {
    /// Opens `path` on behalf of the named `driver`.
    pub fn open(driver: &str, path: &Path, options: &OpenOptions<'_>) -> Result<Self> {
        Self::open_with_flags(driver, path, options, 0)
    }

    /// Opens `path` with more `flags` for `open(2)`.
    pub(crate) fn open_with_flags(driver: &str, path: &Path, options: &OpenOptions<'_>, flags: i32) -> Result<Self> {
        let creation = match options.create {
            Create::Never => 0,
            Create::IfMissing => libc::O_CREAT,
            Create::Exclusive => libc::O_CREAT | libc::O_EXCL,
        };
        let open = |read: bool| {
            let file = File::options()
                .read(read)
                .write(options.write)
                .mode(options.hints.file_perm.0)
                .custom_flags(libc::O_NOCTTY | creation | flags)
                .open(path)?;
            Self::adopt(driver, file, read, options.write)
        };
        // Mapping and sieving read even a file that the program only writes, if they may.
        match open(true) {
            Err(refusal) if !options.read && refusal.kind() == io::ErrorKind::PermissionDenied => open(false),
            opened => opened,
        }
        .map_err(|cause| Error::system("open the file", cause))
    }

    fn adopt(driver: &str, file: File, is_readable: bool, is_writable: bool) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Errno::EISDIR.into());
        }
        let (is_regular, file_system) = (metadata.is_file(), FileSystem::of(&file));
        let facts = Facts {
            driver: driver.to_owned(),
            inode: Some((metadata.dev(), metadata.ino())),
            local: is_regular && file_system == FileSystem::Mappable,
            locks: lock_scope(file_system, &file, metadata.dev()),
            ..Facts::default()
        };
        let (file, locks) = (Arc::new(file), RangeLocks::default());
        let reader =
            (file_system == FileSystem::Unknown && is_regular).then(|| Reader::new(file.clone(), metadata.dev()));
        Ok(Self {
            file,
            facts,
            file_system,
            block_size: metadata.blksize().max(1),
            reader,
            flush_publishes: OnceLock::new(),
            locks,
            is_regular,
            is_readable,
            is_writable,
        })
    }

    /// For a driver that knows more of the file than POSIX tells.
    pub(crate) fn facts_mut(&mut self) -> &mut Facts {
        &mut self.facts
    }

    /// The open file, for calls that only one file system knows.
    pub fn descriptor(&self) -> &Arc<File> {
        &self.file
    }
}

impl Handle for PosixFile {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::implied_by(&self.facts);
        capabilities.node_local = self.file_system.is_node_local();
        capabilities.block_size = self.block_size;
        // No client keeps the bytes of a device.
        capabilities.coherent = self.file_system.is_coherent() || !self.is_regular;
        // The server's own writes must keep out of its clients' read-modify-writes too.
        let is_served = capabilities.node_local && self.facts.inode.is_some_and(|(device, _)| is_exported(device));
        capabilities.needs_locks = self.file_system == FileSystem::Nfs || is_served;
        capabilities
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let reader = self.reader.as_ref().map(|reader| reader.descriptor());
        let (file, mut filled) = (reader.as_ref().unwrap_or(&self.file), 0);
        while filled < into.len() {
            let at = offset + filled as u64;
            match file.read_at(&mut into[filled..], at) {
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

    fn publish(&self) -> Result<()> {
        let device = self.facts.inode.unwrap_or_default().0;
        if !self.flush_publishes.get_or_init(|| flush_publishes(self.file_system, device)) {
            return self.sync();
        }
        client::flush(&self.file).map_err(|cause| Error::system("send the writes to the server", cause))
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        // BeeGFS reads into a buffer of its own, which it drops when it is flushed.
        if self.file_system == FileSystem::BeeGfs {
            self.publish()?;
        }
        self.reader.iter().for_each(|reader| reader.forget());
        client::refresh(&self.file, range).map_err(|cause| Error::system("drop what this node has read", cause))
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
        nix::fcntl::posix_fallocate(&*self.file, 0, size as i64)
            .map_err(|cause| Error::system(format_args!("allocate {size} bytes"), cause))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        // The kernel grants a reader's lock only to a descriptor that may read.
        let intent = if self.is_readable { intent } else { Direction::Write };
        self.locks.with_lock(&*self.file, range, intent, guarded)
    }

    fn is_locked(&self, range: Range<u64>) -> bool {
        is_contested(&self.file, range, Direction::Write).unwrap_or(false)
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        if !self.capabilities().mappable {
            return None;
        }
        if intent == Direction::Write {
            fallocate(&*self.file, FallocateFlags::empty(), range.start as i64, (range.end - range.start) as i64)
                .ok()?;
        }
        Some(Box::new(MappedWindow::new(&self.file, range, intent)?))
    }

    fn close(&self) -> Result<()> {
        if !self.capabilities().late_errors || !self.is_writable {
            return Ok(());
        }
        client::flush(&self.file).map_err(|cause| Error::system("close the file", cause))
    }
}
