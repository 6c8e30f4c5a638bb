//! What makes a network file system's client send what it holds back, and forget what it remembers.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use super::file_system::{folder_of, follow_links};

/// Has the client do what it does at a close, and reports late errors. Not every client then waits for its writes.
pub fn flush(file: &File) -> io::Result<()> {
    match file.try_clone() {
        Ok(duplicate) => Ok(nix::unistd::close(duplicate)?),
        // Slower, but it needs no descriptor.
        Err(_) => file.sync_data(),
    }
}

/// Fetches the size and the times anew, and drops all cached pages.
pub fn refresh(file: &File) -> io::Result<()> {
    refresh_attributes(file).and_then(|()| drop_pages(file, 0..u64::MAX))
}

/// Drops the cached pages that lie wholly in `range`, which is not empty, and are not in use.
pub fn drop_pages(file: &File, range: Range<u64>) -> io::Result<()> {
    const TO_THE_END: i64 = 0;
    let len = i64::try_from(range.end).map_or(TO_THE_END, |end| end - range.start as i64);
    match posix_fadvise(file, range.start as i64, len, PosixFadviseAdvice::POSIX_FADV_DONTNEED) {
        // A pipe or a device has no pages.
        Err(Errno::ESPIPE | Errno::EINVAL) => Ok(()),
        advised => Ok(advised?),
    }
}

/// Fetches the size and the times anew.
pub fn refresh_attributes(file: &File) -> io::Result<()> {
    fresh_size(file).map(drop)
}

/// The same, and returns the size.
pub fn fresh_size(file: &File) -> io::Result<u64> {
    size(file, libc::AT_STATX_FORCE_SYNC)
}

/// The size that the kernel goes by just now.
pub fn remembered_size(file: &File) -> io::Result<u64> {
    size(file, libc::AT_STATX_DONT_SYNC)
}

fn size(file: &File, freshness: libc::c_int) -> io::Result<u64> {
    const ITSELF: &CStr = c"";
    let (flags, mut status) = (libc::AT_EMPTY_PATH | freshness, MaybeUninit::zeroed());
    // SAFETY: the name is a C string, and `status` has room for the answer.
    let code =
        unsafe { libc::statx(file.as_raw_fd(), ITSELF.as_ptr(), flags, libc::STATX_BASIC_STATS, status.as_mut_ptr()) };
    // SAFETY: it consists of integers, which are zero where the call has not filled them in.
    Ok(Errno::result(code).map(|_| unsafe { status.assume_init() }.stx_size)?)
}

/// Makes the client ask its server what `path` names. The open that follows reports whatever is wrong.
pub fn refresh_name(path: &Path) {
    for name in [path, &follow_links(path)] {
        // NFS trusts what it knows of a name until it sees the folder change.
        let folder = File::options().read(true).custom_flags(libc::O_PATH).open(folder_of(name));
        let _ = folder.and_then(|folder| refresh_attributes(&folder));
        // FUSE trusts it for a time, except when the name is to be created. A link to a folder never is.
        let _ = fs::hard_link("/", name);
    }
}
