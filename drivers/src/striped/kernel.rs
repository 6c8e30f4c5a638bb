//! The seam between the striping drivers and a mount that tests do not have.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::ioctl::ioctl_num_type;

use crate::posix::FileSystem;

/// The world outside a striping driver.
pub(super) trait Kernel: Send + Sync {
    /// Where `path` is, or would be created.
    fn file_system(&self, path: &Path) -> FileSystem;

    /// # Safety
    /// `argument` has room for all that `request` may read or write, and any pointer in it is valid.
    unsafe fn ioctl(&self, file: &File, request: ioctl_num_type, argument: &mut [u8]) -> io::Result<()>;

    fn warn(&self, message: String);

    fn note(&self, message: String);
}

pub(super) struct Linux;

impl Kernel for Linux {
    fn file_system(&self, path: &Path) -> FileSystem {
        FileSystem::at(path)
    }

    unsafe fn ioctl(&self, file: &File, request: ioctl_num_type, argument: &mut [u8]) -> io::Result<()> {
        loop {
            // SAFETY: the caller vouches for the argument.
            match Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), request, argument.as_mut_ptr()) }) {
                Err(Errno::EINTR) => {}
                answer => return Ok(answer.map(drop)?),
            }
        }
    }

    fn warn(&self, message: String) {
        adio_core::log::warn(message);
    }

    fn note(&self, message: String) {
        adio_core::log::note(message);
    }
}
