//! An open file descriptor as a [`Handle`].

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use adio_core::access::Access;
use adio_core::driver::{Capabilities, Create, Facts, Handle, LockScope, Mapping, OpenOptions};
use adio_core::posix::mounts::{FuseClient, fuse_client};
use adio_core::posix::{FileSystem, MappedWindow, client};
use adio_core::{Direction, Error, Result};
use nix::fcntl::{FallocateFlags, fallocate};

use super::allocate::allocate;
use super::direct::{DirectWriter, DirectWrites};
use super::file_system::{is_exported, lock_scope};
use super::page_gate::PageGate;
use super::reader::{Reader, fill};
use super::rewrite::{Rewriter, store};
use super::write_lease::WriteLease;
use super::writeback::{Publication, Writeback};
use crate::range_lock::{RangeLocks, is_contested};

/// A file that is read with `pread` and written with `pwrite`.
pub struct PosixFile {
    file: Arc<File>,
    facts: Facts,
    file_system: FileSystem,
    client: Option<FuseClient>,
    block_size: u64,
    /// Where nothing is known of the client.
    pub(super) reader: Option<Arc<Reader>>,
    pages: PageGate,
    /// Where the client is known, for an open of several nodes.
    direct: Option<DirectWrites>,
    /// Never where the job has one node.
    was_refreshed: AtomicBool,
    writeback: Writeback,
    /// Where locks may span nodes and the client is known well enough to read holes for certain.
    lease: Option<Arc<WriteLease>>,
    locks: RangeLocks,
    is_regular: bool,
    is_readable: bool,
    is_writable: bool,
    /// False if only its creator may have been let in.
    may_reopen: bool,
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
            Self::adopt(driver, file, read, options)
        };
        // Mapping and sieving read even a file that the program only writes, if they may.
        match open(true) {
            Err(refusal) if !options.read && refusal.kind() == io::ErrorKind::PermissionDenied => open(false),
            opened => opened,
        }
        .map_err(|cause| Error::system("open the file", cause))
    }

    fn adopt(driver: &str, file: File, is_readable: bool, options: &OpenOptions<'_>) -> io::Result<Self> {
        let (metadata, is_writable) = (file.metadata()?, options.write);
        let (is_regular, file_system) = (metadata.is_file(), FileSystem::of(&file));
        let facts = Facts {
            driver: driver.to_owned(),
            inode: Some((metadata.dev(), metadata.ino())),
            local: is_regular && file_system == FileSystem::Mappable,
            locks: lock_scope(file_system, &file, metadata.dev()),
            ..Facts::default()
        };
        let (file, locks) = (Arc::new(file), RangeLocks::default());
        let is_unknown = file_system == FileSystem::Unknown;
        let client = (is_unknown && is_regular).then(|| fuse_client(metadata.dev())).flatten();
        let reader = (is_unknown && is_regular).then(|| Reader::new(file.clone(), client == Some(FuseClient::MooseFs)));
        let reads_pages = reader.is_some() && client != Some(FuseClient::MooseFs);
        let pages = facts.inode.filter(|_| reads_pages).map(PageGate::of).unwrap_or_default();
        let publication = match client {
            Some(FuseClient::Gluster) => Publication::FlushAndStat,
            _ if is_unknown => Publication::Sync,
            _ => Publication::Flush,
        };
        let writeback = Writeback { file: file.clone(), is_regular, publication };
        // On NFS, every write takes a lock.
        let has_leases = client.is_some() || (facts.locks == LockScope::Global && file_system != FileSystem::Nfs);
        let lease = (has_leases && is_regular)
            .then(|| WriteLease::new(writeback.clone(), file_system.is_coherent(), is_readable));
        Ok(Self {
            file,
            facts,
            file_system,
            client,
            block_size: metadata.blksize().max(1),
            reader,
            pages,
            direct: (client.is_some() && options.place.nodes > 1).then(DirectWrites::default),
            was_refreshed: false.into(),
            writeback,
            lease,
            locks,
            is_regular,
            is_readable,
            is_writable,
            may_reopen: !is_writable || metadata.mode() & 0o600 == 0o600,
        })
    }

    /// For a driver that knows more of the file than POSIX tells.
    pub(crate) fn facts_mut(&mut self) -> &mut Facts {
        &mut self.facts
    }

    fn writing(&self, write: impl Fn(Option<&mut DirectWriter>) -> Result<()>) -> Result<()> {
        let write = || write(self.direct.as_ref().map(DirectWrites::turn).as_deref_mut());
        match &self.lease {
            Some(lease) => lease.cover(|| self.pages.using(write)),
            None => self.pages.using(write),
        }
    }

    /// Runs a transfer so that no refresh on this node skips its pages. A read of a cached page takes less time than
    /// that does, so reads are spared where the nodes do not write the file together.
    pub(crate) fn transferring<T>(&self, direction: Direction, mut transfer: impl FnMut() -> Result<T>) -> Result<T> {
        let is_gated = direction == Direction::Write || (self.is_writable && self.was_refreshed.load(Relaxed));
        if is_gated { self.pages.using(transfer) } else { transfer() }
    }

    /// Whether the client keeps the kernel's pages over a new open, so that only dropping them refreshes it.
    pub(crate) fn keeps_pages(&self) -> bool {
        self.client == Some(FuseClient::Gluster)
    }

    fn noting_publish(&self, publish: impl FnOnce() -> Result<()>) -> Result<()> {
        match &self.lease {
            Some(lease) => lease.note_publish(publish),
            None => publish(),
        }
    }

    /// The open file, for calls that write nothing.
    pub(crate) fn for_ioctls(&self) -> &File {
        &self.file
    }

    /// The open file, for calls that only one file system knows. They may write, so from now until the close nobody
    /// rewrites the holes of a strided write.
    pub fn descriptor(&self) -> &Arc<File> {
        self.lease.iter().filter(|_| self.is_writable).for_each(|lease| _ = lease.begin_write());
        self.direct.iter().for_each(|direct| direct.turn().is_forbidden = true);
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
        capabilities.leases_writes = self.lease.is_some();
        // FUSE lets one write into a file at a time.
        capabilities.parallel_calls =
            self.is_regular && !capabilities.node_local && self.file_system != FileSystem::Unknown;
        // The kernel writes back a file's pages, and reports their errors, whichever descriptor asks.
        capabilities.sync_covers_node =
            self.is_regular && !matches!(self.file_system, FileSystem::Unknown | FileSystem::BeeGfs);
        capabilities.alias_outlasts_name = self.client == Some(FuseClient::MooseFs);
        capabilities.sync_starts_writeback = self.client == Some(FuseClient::Gluster);
        // No client keeps the bytes of a device.
        capabilities.coherent = self.file_system.is_coherent() || !self.is_regular;
        // The server's own writes must keep out of its clients' read-modify-writes too.
        let is_served = capabilities.node_local && self.facts.inode.is_some_and(|(device, _)| is_exported(device));
        capabilities.needs_locks = self.file_system == FileSystem::Nfs || is_served;
        capabilities
    }

    fn alias(&self) -> Option<PathBuf> {
        let is_worth_it = self.is_regular && !self.file_system.is_node_local();
        (is_worth_it && self.may_reopen)
            .then(|| format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into())
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let reader = self.reader.as_ref().map(|reader| reader.descriptor());
        self.transferring(Direction::Read, || fill(reader.as_ref().unwrap_or(&self.file), offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.writing(|direct| match direct {
            Some(direct) => direct.store(&self.file, offset, from),
            None => store(&self.file, offset, from),
        })
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        match &self.lease {
            Some(lease) if self.is_readable && write.file.is_ordered() => {
                let is_coherent = self.file_system.is_coherent();
                Rewriter { file: &self.file, lease, pages: &self.pages, is_coherent }.run(&self.locks, write, scratch)
            }
            _ => Ok(false),
        }
    }

    fn sync(&self) -> Result<()> {
        self.noting_publish(|| self.writeback.sync())
    }

    fn publish(&self) -> Result<()> {
        self.noting_publish(|| self.writeback.publish())
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        // BeeGFS reads into a buffer of its own, which it drops when it is flushed.
        if self.file_system == FileSystem::BeeGfs {
            self.publish()?;
        }
        self.reader.iter().for_each(|reader| reader.forget());
        self.direct.iter().for_each(DirectWrites::forget_size);
        self.was_refreshed.store(true, Relaxed);
        let failure = |cause| Error::system("drop what this node has read", cause);
        client::refresh_attributes(&self.file).map_err(failure)?;
        if range.is_empty() {
            return Ok(());
        }
        self.pages.alone(|| client::drop_pages(&self.file, range.clone()).map_err(failure))
    }

    fn size(&self) -> Result<u64> {
        self.file.metadata().map(|metadata| metadata.len()).map_err(|cause| Error::system("get the size", cause))
    }

    fn resize(&self, size: u64) -> Result<()> {
        let failure = |cause| Error::system(format_args!("set the size to {size} bytes"), cause);
        self.direct.iter().for_each(DirectWrites::forget_size);
        self.writing(|_| self.file.set_len(size).map_err(failure))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        self.writing(|_| allocate(&self.file, size, self.is_readable))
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
        let ended = self.lease.as_ref().map_or(Ok(()), |lease| lease.close());
        ended.and(client::flush(&self.file).map_err(|cause| Error::system("close the file", cause)))
    }
}
