//! How a file is opened.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use adio_core::Result;
use adio_core::hints::Setting;
use adio_drivers::Stack;
use adio_engine::Mode;
use mpi::traits::Communicator;

use crate::{File, thread_level};

impl File {
    /// Opens a file for reading. Collective.
    pub fn open(communicator: &(impl Communicator + ?Sized), path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).open(communicator, path)
    }

    /// Opens a file for reading and writing, creating it or emptying it. Collective.
    pub fn create(communicator: &(impl Communicator + ?Sized), path: impl AsRef<Path>) -> Result<Self> {
        let mut file = Self::options().read(true).write(true).create(true).open(communicator, path)?;
        match file.set_size(0) {
            Ok(()) => Ok(file),
            // All ranks are here: they agree on the errors of a collective call.
            Err(error) => file.close().and(Err(error)),
        }
    }

    /// Options with nothing allowed yet, for any other way of opening a file.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }
}

/// One for all files: the engine remembers each driver until MPI is finalised.
static DRIVERS: LazyLock<Arc<Stack>> = LazyLock::new(|| Arc::new(Stack));

/// The mode and hints with which to open a [`File`]. All ranks give the same.
///
/// ```
/// # let universe = adio::mpi::initialize().unwrap();
/// # let world = universe.world();
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("checkpoint");
/// let file = adio::File::options().write(true).create_new(true).hint("cb_buffer_size", "8M").open(&world, &path)?;
/// assert_eq!(file.hints()["cb_buffer_size"], "8388608");
/// file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    read: bool,
    write: bool,
    append: bool,
    create: bool,
    create_new: bool,
    delete_on_close: bool,
    external32: bool,
    statistics: bool,
    hints: Vec<Setting>,
}

impl OpenOptions {
    /// Allows reading.
    pub fn read(self, read: bool) -> Self {
        Self { read, ..self }
    }

    /// Allows writing.
    pub fn write(self, write: bool) -> Self {
        Self { write, ..self }
    }

    /// Allows writing, and makes both file pointers of each new view start at the end of the file.
    ///
    /// That is the same byte for all ranks, past all that any of them has written. They add to the file one after the
    /// other at [`Shared`](crate::Position::Shared), or side by side at [`Next`](crate::Position::Next) if their views
    /// do not overlap. Unlike `O_APPEND`, this leaves other positions as they are, and knows nothing of other opens.
    ///
    /// ```
    /// # let universe = adio::mpi::initialize().unwrap();
    /// # let world = universe.world();
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("log");
    /// for line in ["started\n", "ended\n"] {
    ///     let mut log = adio::File::options().append(true).create(true).open(&world, &path)?;
    ///     log.view::<u8>(0)?.write_all(adio::Position::Shared, line)?;
    ///     log.close()?;
    /// }
    /// assert_eq!(std::fs::read(&path).unwrap(), b"started\nended\n");
    /// # Ok::<(), adio::Error>(())
    /// ```
    pub fn append(self, append: bool) -> Self {
        Self { append, ..self }
    }

    /// Creates the file if it is missing. One that exists keeps its contents.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Creates the file, and fails if it exists.
    pub fn create_new(self, create_new: bool) -> Self {
        Self { create_new, ..self }
    }

    /// Deletes the file when it is closed.
    pub fn delete_on_close(self, delete_on_close: bool) -> Self {
        Self { delete_on_close, ..self }
    }

    /// Stores elements in MPI's portable, big-endian `external32` form, not as they lie in memory.
    pub fn external32(self, external32: bool) -> Self {
        Self { external32, ..self }
    }

    /// Counts and times the calls, for [`File::statistics`].
    pub fn statistics(self, statistics: bool) -> Self {
        Self { statistics, ..self }
    }

    /// Adds a hint, such as `adio_cache` = `enable`. [`File::hints`] shows what took effect.
    pub fn hint(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.hints.push((key.into(), value.into()));
        self
    }

    /// Opens `path` on all ranks of `communicator`. Collective. A prefix such as `lustre:` chooses the driver.
    pub fn open(&self, communicator: &(impl Communicator + ?Sized), path: impl AsRef<Path>) -> Result<File> {
        let path = path.as_ref();
        thread_level::check().map_err(|error| error.at(path))?;
        let (handle, mode, drivers) = (communicator.as_raw(), self.mode(), DRIVERS.clone());
        // SAFETY: this thread may call MPI, and the borrow keeps the communicator alive.
        let engine =
            unsafe { adio_engine::File::open_recording(handle, path, mode, &self.hints, drivers, self.statistics) }?;
        Ok(File::new(engine, if self.external32 { "external32" } else { "native" }, self.append))
    }

    fn mode(&self) -> Mode {
        let (mut mode, write) = (Mode::empty(), self.write || self.append);
        mode.set(Mode::RDONLY, self.read && !write);
        mode.set(Mode::WRONLY, write && !self.read);
        mode.set(Mode::RDWR, self.read && write);
        mode.set(Mode::CREATE, self.create || self.create_new);
        mode.set(Mode::EXCL, self.create_new);
        mode.set(Mode::DELETE_ON_CLOSE, self.delete_on_close);
        mode
    }
}
