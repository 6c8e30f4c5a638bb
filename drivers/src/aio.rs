//! The `aio` driver: `ufs`, with every transfer made by POSIX asynchronous I/O.

use std::path::Path;
use std::sync::Arc;

use adio_core::driver::{Capabilities, Driver, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::queue::{Pump, Queue};
use adio_core::{Direction, Result, forward};

use crate::posix::{AioFile, PosixFile, Ufs};

/// `aio_read` and `aio_write`, on any mounted file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aio;

impl Driver for Aio {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let file = PosixFile::open("aio", path, options)?;
        let aio = AioFile::of(&file);
        Ok(Arc::new(AioHandle { blocking: Pump::new(aio.queue()), aio, file }))
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}

struct AioHandle {
    file: PosixFile,
    aio: Arc<AioFile>,
    blocking: Pump,
}

impl Handle for AioHandle {
    forward!(file: facts, sync, publish, refresh, size, resize, allocate, with_lock, is_locked, close);

    /// A mapping would pass the queue by.
    fn capabilities(&self) -> Capabilities {
        self.file.capabilities().by_slow_calls()
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.file.transferring(Direction::Read, || self.blocking.read_at(offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.file.transferring(Direction::Write, || self.blocking.write_at(offset, from))
    }

    /// A refresh cannot wait for a transfer that ends only in a later poll.
    fn queue(&self) -> Option<Arc<dyn Queue>> {
        (!self.file.keeps_pages()).then(|| self.aio.queue())
    }
}
