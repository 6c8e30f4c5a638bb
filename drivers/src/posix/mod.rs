//! Files behind a descriptor: the `ufs` driver, and the base of every driver for a mounted file system.

mod aio;
mod allocate;
mod direct;
mod file;
mod file_system;
mod page_gate;
mod reader;
mod rewrite;
mod write_lease;
mod writeback;

use std::path::Path;
use std::sync::Arc;

use adio_core::driver::{Driver, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Error, Result};

pub(crate) use adio_core::posix::{FileSystem, client, folder_of, follow_links};
pub use aio::AioFile;
pub use file::PosixFile;
pub(crate) use write_lease::FIRST_LEASE_BYTE;

/// Plain POSIX calls, which work on any mounted file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ufs;

impl Driver for Ufs {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        Ok(Arc::new(PosixFile::open("ufs", path, options)?))
    }

    fn delete(&self, path: &Path, _hints: &Hints) -> Result<()> {
        std::fs::remove_file(path).map_err(|cause| Error::system("delete the file", cause))
    }
}
