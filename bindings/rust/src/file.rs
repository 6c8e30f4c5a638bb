//! An open file, and the calls that need no view of it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use adio_core::stats::Statistics;
use adio_core::{Direction, Error, ErrorKind, Result};
use adio_drivers::Stack;
use adio_engine::{Call, Position, ffi};

use crate::{Flush, Prefetch, signed, thread_level};

/// A file that the ranks of a communicator have opened together. Data moves through a [`View`](crate::View) of it.
///
/// End it with [`close`](Self::close), which reports late errors. Closing is collective, and one rank may drop its
/// `File` while the others keep theirs, so a drop does not close: the file then stays open, with nothing lost, until
/// MPI is finalised. A `File` that outlives MPI has been closed, and its calls fail.
#[must_use = "a file stays open until `close` is called or MPI is finalised"]
pub struct File {
    engine: Arc<adio_engine::File>,
    pub(crate) representation: &'static str,
    pub(crate) appends: bool,
}

impl File {
    pub(crate) fn new(engine: Arc<adio_engine::File>, representation: &'static str, appends: bool) -> Self {
        Self { engine, representation, appends }
    }

    /// The engine's file, if this thread may use it now.
    pub(crate) fn engine(&self) -> Result<&adio_engine::File> {
        thread_level::check().map_err(|error| error.at(self.path()))?;
        Ok(&self.engine)
    }

    /// Deletes a file that is not open. One rank calls this.
    pub fn delete(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        thread_level::check().map_err(|error| error.at(path))?;
        adio_engine::File::delete(path, &[], &Stack)
    }

    /// Waits for the file's requests and closes it. Collective. Returns any error that no call has reported yet.
    pub fn close(self) -> Result<()> {
        self.engine()?.close()
    }

    /// The name with which the file was opened.
    pub fn path(&self) -> &Path {
        self.engine.name()
    }

    /// The value in effect of every hint.
    pub fn hints(&self) -> BTreeMap<String, String> {
        self.engine.info().into_iter().collect()
    }

    /// Changes a hint, if it is one that can change on an open file. Collective.
    pub fn set_hint(&mut self, key: impl Into<String>, value: impl Into<String>) -> Result<()> {
        self.engine()?.set_info(&[(key.into(), value.into())])
    }

    /// Writes `bytes` from that `offset` of the file on, whatever the view, on this rank alone. No pointer moves.
    ///
    /// ```
    /// # let universe = adio::mpi::initialize().unwrap();
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let mut file = adio::File::create(&universe.world(), folder.path().join("series"))?;
    /// let samples = file.view::<f64>(8)?;
    /// let count = samples.write(0, &[0.5; 100])? as u64;
    /// samples.file().write_at(0, &count.to_le_bytes())?;
    ///
    /// let mut header = [0; 8];
    /// assert_eq!(file.read_at(0, &mut header)?, 8);
    /// assert_eq!(u64::from_le_bytes(header), 100);
    /// # file.close()?;
    /// # Ok::<(), adio::Error>(())
    /// ```
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the bytes stay borrowed, and a write only reads them.
        unsafe { self.transfer_bytes(Direction::Write, offset, std::ptr::from_ref(bytes).cast_mut()) }.map(drop)
    }

    /// Reads likewise. Returns the number of bytes, which falls short only at the end of the file.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<usize> {
        // SAFETY: the bytes stay borrowed, exclusively.
        unsafe { self.transfer_bytes(Direction::Read, offset, bytes) }
    }

    /// # Safety
    /// `bytes` are lent, in this direction, until the return.
    unsafe fn transfer_bytes(&self, direction: Direction, offset: u64, bytes: *mut [u8]) -> Result<usize> {
        let (position, base, count) = (Position::Byte(signed(offset)), bytes.cast(), bytes.len() as i64);
        let call = Call { direction, position, collective: false, base, count, datatype: ffi::BYTE };
        // SAFETY: the call stays within the bytes, and ends before this returns.
        Ok(unsafe { self.engine()?.transfer(call) }? as usize)
    }

    /// What all ranks have done with the file so far. Collective; it first waits for the file's collective requests.
    ///
    /// Fails unless the file was opened with [`statistics`](crate::OpenOptions::statistics), or under `ADIO_STATS`.
    ///
    /// ```
    /// # let universe = adio::mpi::initialize().unwrap();
    /// # let world = universe.world();
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("state");
    /// let mut file = adio::File::options().write(true).create(true).statistics(true).open(&world, &path)?;
    /// file.view::<f64>(0)?.write_all(0, &[0.5; 100])?;
    /// let statistics = file.statistics()?;
    /// assert_eq!(statistics.written.bytes, 800);
    /// println!("a rank spent {:?} in adio", statistics.blocked);
    /// # file.close()?;
    /// # Ok::<(), adio::Error>(())
    /// ```
    pub fn statistics(&mut self) -> Result<Statistics> {
        self.engine()?.statistics()?.ok_or_else(|| {
            let cause = "the file keeps no statistics: open it with `statistics(true)`";
            Error::new(ErrorKind::Unsupported, cause).at(self.path())
        })
    }

    /// The size in bytes, cached writes included.
    pub fn size(&self) -> Result<u64> {
        self.engine()?.size()
    }

    /// Cuts or extends the file to `size` bytes. Collective.
    pub fn set_size(&mut self, size: u64) -> Result<()> {
        self.engine()?.set_size(signed(size))
    }

    /// Reserves storage for the first `size` bytes. Collective.
    pub fn preallocate(&mut self, size: u64) -> Result<()> {
        self.engine()?.preallocate(signed(size))
    }

    /// In atomic mode, accesses that overlap take effect one after the other, each as a whole. Collective.
    pub fn set_atomic(&mut self, atomic: bool) -> Result<()> {
        self.engine()?.set_atomic(atomic)
    }

    /// Returns when all writes are durable. Collective. Returns any error that no call has reported yet.
    pub fn sync(&mut self) -> Result<()> {
        self.engine()?.sync()
    }

    /// Starts to copy the cached writes within these bytes of the file to the global file.
    ///
    /// Without a cache there is nothing to copy.
    ///
    /// ```
    /// # let universe = adio::mpi::initialize().unwrap();
    /// # let world = universe.world();
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("log");
    /// let cached = adio::File::options().hint("adio_cache", "enable").hint("adio_cache_flush", "onclose");
    /// let mut file = cached.write(true).create(true).open(&world, &path)?;
    /// file.view::<u8>(0)?.write(0, b"step 1")?;
    /// file.flush_range(..6)?.wait()?;
    /// assert_eq!(std::fs::read(&path).unwrap(), b"step 1");
    /// file.close()?;
    /// # Ok::<(), adio::Error>(())
    /// ```
    pub fn flush_range(&self, bytes: impl RangeBounds<u64>) -> Result<Flush> {
        self.start_for(bytes, adio_engine::File::flush_range).map(Flush)
    }

    /// Starts to copy these bytes of the global file to the node's cache, for the reads of all its ranks.
    ///
    /// Without a cache, and on a local file system, there is nothing to copy. A [sync](Self::sync) drops the bytes.
    ///
    /// ```
    /// # let universe = adio::mpi::initialize().unwrap();
    /// # let world = universe.world();
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("restart");
    /// # std::fs::write(&path, b"step 1").unwrap();
    /// let file = adio::File::options().hint("adio_cache", "enable").read(true).open(&world, &path)?;
    /// let prefetch = file.prefetch_range(..)?;
    /// // Set up the simulation here.
    /// prefetch.wait()?;
    /// file.close()?;
    /// # Ok::<(), adio::Error>(())
    /// ```
    pub fn prefetch_range(&self, bytes: impl RangeBounds<u64>) -> Result<Prefetch> {
        self.start_for(bytes, adio_engine::File::prefetch_range).map(Prefetch::new)
    }

    /// The request for `bytes`, unless there are none.
    fn start_for(
        &self,
        bytes: impl RangeBounds<u64>,
        start_request: fn(&adio_engine::File, i64, i64) -> Result<adio_engine::Request>,
    ) -> Result<Option<adio_engine::Request>> {
        let engine = self.engine()?;
        let start = signed(match bytes.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        });
        let end = signed(match bytes.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        });
        match end - start {
            ..0 => {
                let cause = format!("the range starts at byte {start}, after its end at {end}");
                Err(Error::new(ErrorKind::Argument, cause).at(self.path()))
            }
            // To the engine, a length of 0 means "to the end".
            0 => Ok(None),
            length => start_request(engine, start, length).map(Some),
        }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("File").field("path", &self.path()).finish_non_exhaustive()
    }
}
