//! A global file's sparse copy in the library's cache.
//!
//! The copy is named for the file's inode, so that it stays with the file through a rename within its folder. It gets the
//! file's name too, which is the one that the daemon reads.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use adio_core::driver::Handle;
use adio_core::posix::link_to;
use adio_core::{Error, ErrorKind, Result};
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::geteuid;

use super::library::Library;
use crate::posix::{FileSystem, folder_of, follow_links};

pub(super) const PAGE: u64 = 4 << 10;

/// The absolute path, free of links, of a file that need not exist. The library compares paths as text.
pub(super) fn resolve(path: &Path) -> Result<PathBuf> {
    let path = follow_links(path);
    let name = path.file_name().ok_or(io::Error::from_raw_os_error(libc::EISDIR));
    let resolved = name.and_then(|name| Ok(folder_of(&path).canonicalize()?.join(name)));
    resolved.map_err(|cause| Error::system("find the file's folder", cause))
}

/// The cache's folder for a global one.
#[derive(Clone)]
pub(super) struct CacheFolder {
    path: PathBuf,
    /// Other nodes may be using the same copies, so none may be removed or freed.
    is_shared: bool,
}

impl CacheFolder {
    /// That of the global `file`. The outer error is the path's fault, and the inner one the cache's.
    pub(super) fn of(library: &'static Library, file: &Path) -> Result<Result<Self>> {
        let found = open_folder(library, folder_of(file)).and_then(|folder| {
            let path = fs::read_link(link_to(&folder))?;
            Ok(Self { path, is_shared: !FileSystem::of(&folder).is_node_local() })
        });
        match found {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => Err(Error::new(
                ErrorKind::BadFile,
                format_args!(
                    "{} is outside the global folder of BeeGFS's cache, sysMountPointGlobal",
                    folder_of(file).display()
                ),
            )),
            found => Ok(found.map_err(|cause| Error::system("open the cache's folder", cause))),
        }
    }

    /// Where this node has its journal of the file with that `inode`.
    pub(super) fn journal(&self, inode: u64) -> PathBuf {
        let node = if self.is_shared { format!("-{}", adio_cache::recovery::host()) } else { String::new() };
        self.path.join(format!(".adio-{inode:x}.journal{node}"))
    }

    /// Removes the copy of the global `file`, which nobody on this node uses.
    pub(super) fn remove_copy(&self, file: &Path, inode: u64) {
        let (own, named) = (self.path.join(copy_name(inode)), self.named(file));
        // What stays only takes space.
        if !self.is_shared {
            _ = own.metadata().is_ok_and(|copy| is_at(&copy, &named)).then(|| fs::remove_file(named));
            _ = fs::remove_file(own);
        }
    }

    fn named(&self, file: &Path) -> PathBuf {
        self.path.join(file.file_name().unwrap_or_default())
    }
}

/// Makes it and its parents if need be, with the permissions and groups of the global ones.
fn open_folder(library: &'static Library, global: &Path) -> io::Result<File> {
    let open = || library.open(global, libc::O_RDONLY | libc::O_DIRECTORY);
    match open() {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            // The cache's root is not for adio to make.
            global.parent().and_then(|parent| open_folder(library, parent).ok()).ok_or(cause)?;
        }
        opened => return opened,
    }
    match library.make_folder(global) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return open(),
        made => made?,
    }
    let (folder, model) = (open()?, global.metadata()?);
    // Where this fails, the daemon is not asked.
    _ = fchown(&folder, None, Some(model.gid())).and(fchown(&folder, Some(model.uid()), None));
    folder.set_permissions(Permissions::from_mode(model.mode())).map(|()| folder)
}

fn copy_name(inode: u64) -> String {
    format!(".adio-{inode:x}.copy")
}

fn is_at(file: &Metadata, path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| (found.dev(), found.ino()) == (file.dev(), file.ino()))
}

/// Fails for a file that somebody else has put in a folder which all may write to.
pub(super) fn check_own(file: &File) -> io::Result<()> {
    if file.metadata()?.uid() == geteuid().as_raw() { Ok(()) } else { Err(io::Error::other("it is another user's")) }
}

pub(super) struct SparseCopy {
    file: File,
    folder: CacheFolder,
    /// The global file's path and identity at the open.
    pub(super) global_path: PathBuf,
    global: Metadata,
}

impl SparseCopy {
    pub(super) fn open(
        library: &'static Library,
        folder: CacheFolder,
        global_path: &Path,
        global: Metadata,
    ) -> Result<Self> {
        let flags = libc::O_RDWR | libc::O_CREAT | libc::O_NOFOLLOW;
        let file = library.open(&global_path.with_file_name(copy_name(global.ino())), flags);
        let file = file.and_then(|file| check_own(&file).map(|()| file));
        let file = file.map_err(|cause| Error::system("open the file's copy", cause))?;
        // Where this fails, the daemon is not asked.
        _ = fchown(&file, None, Some(global.gid()));
        Ok(Self { file, folder, global_path: global_path.to_owned(), global })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.folder.path.join(copy_name(self.global.ino()))
    }

    pub(super) fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let read = self.file.read_exact_at(into, offset);
        read.map_err(|cause| Error::system(format_args!("read cached bytes at byte {offset}"), cause))
    }

    pub(super) fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.file.write_all_at(from, offset).map_err(|cause| Error::system("write the file's copy", cause))
    }

    /// Whether the `global` file has the same page at `offset`.
    pub(super) fn has_page_in(&self, global: &dyn Handle, offset: u64) -> Result<bool> {
        let [mut ours, mut theirs] = [[0; PAGE as usize]; 2];
        self.read_at(offset, &mut ours)?;
        Ok(global.read_at(offset, &mut theirs).is_ok_and(|count| theirs[..count] == ours))
    }

    /// Gives the space of `range` back, where that can be done.
    pub(super) fn free(&self, range: Range<u64>) {
        if !self.folder.is_shared {
            let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
            _ = fallocate(&self.file, punch, range.start as i64, (range.end - range.start) as i64);
        }
    }

    /// The daemon goes by the name, and would make a file where there is none.
    pub(super) fn has_kept_its_name(&self) -> bool {
        is_at(&self.global, &self.global_path)
    }

    /// Lets the daemon find the copy. Fails if it would do harm: it gives the global file and each of its folders the
    /// owner and group that they have in the cache, and the last folder the permissions too.
    pub(super) fn offer_to_daemon(&self) -> io::Result<()> {
        let (own, named, copy) = (self.path(), self.folder.named(&self.global_path), self.file.metadata()?);
        if !is_at(&copy, &named) {
            let draft = own.with_added_extension(format!("{:x}", fastrand::u64(..)));
            let linked = fs::hard_link(&own, &draft).and_then(|()| fs::rename(&draft, &named));
            _ = fs::remove_file(draft);
            linked?;
        }
        let pairs = named.ancestors().zip(self.global_path.ancestors());
        for (depth, (ours, theirs)) in
            pairs.take_while(|(ours, theirs)| ours.file_name() == theirs.file_name()).enumerate()
        {
            let rights = |path: &Path| path.metadata().map(|it| (it.uid(), it.gid(), (depth == 1).then(|| it.mode())));
            if rights(ours)? != rights(theirs)? {
                let what = if depth == 0 { "a file".into() } else { theirs.display().to_string() };
                return Err(io::Error::other(format!(
                    "it would give {what} the owner, group or mode that it has in the cache"
                )));
            }
        }
        Ok(())
    }

    pub(super) fn remove(&self) {
        self.folder.remove_copy(&self.global_path, self.global.ino());
    }
}
