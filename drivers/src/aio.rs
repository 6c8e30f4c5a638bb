//! The `aio` driver: `ufs`, with every transfer made by POSIX asynchronous I/O.

use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::{Capabilities, Driver, Facts, Handle, OpenOptions};
use adio_core::forward;
use adio_core::hints::Hints;
use adio_core::queue::{Pump, Queue};

use crate::posix::{AioFile, PosixFile, Ufs};

/// `aio_read` and `aio_write`, on any mounted file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct Aio;

impl Driver for Aio {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let file = PosixFile::open("aio", path, options)?;
        // A local file would be mapped, past the queue.
        let facts = Facts { local: false, ..file.facts().clone() };
        let aio = AioFile::new(file.descriptor().clone());
        Ok(Arc::new(AioHandle { blocking: Pump::new(aio.queue()), aio, file, facts }))
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        Ufs.delete(path, hints)
    }
}

struct AioHandle {
    file: PosixFile,
    facts: Facts,
    aio: Arc<AioFile>,
    blocking: Pump,
}

impl Handle for AioHandle {
    forward!(file: sync, publish, refresh, size, resize, allocate, with_lock, is_locked, close);

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.file.capabilities();
        capabilities.mappable = false;
        capabilities
    }

    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.blocking.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.blocking.write_at(offset, from)
    }

    fn queue(&self) -> Option<Arc<dyn Queue>> {
        Some(self.aio.queue())
    }
}
