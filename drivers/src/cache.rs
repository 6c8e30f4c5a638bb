//! The write-back cache, where it needs the drivers.

#[doc(hidden)]
pub use adio_cache::before_rename;
use adio_cache::recovery::DriverAccess;

use crate::choice::{BUILT_IN, Choice};

pub(crate) const DRIVERS: DriverAccess = DriverAccess {
    open: |path, options| Choice::new(path, options.hints)?.driver.open(path, options),
    is_built_in: |driver| BUILT_IN.iter().any(|(name, _)| *name == driver),
};

/// Finds, flushes and discards the caches that jobs have left on this node: the work of `adio cache`.
pub mod recovery {
    use std::path::{Path, PathBuf};

    pub use adio_cache::recovery::{Entry, Progress, Status, host, root};
    use adio_cache::recovery::{Incomplete, Recovery, Request};
    use adio_core::Result;
    use adio_core::driver::Marks;
    use adio_core::hints::Hints;

    use super::DRIVERS;

    /// The marks by which a file says that caches hold data of it.
    pub struct FileMarks(Incomplete);

    impl FileMarks {
        /// Those of the file at `path`.
        pub fn at(path: &Path) -> Result<Self> {
            Incomplete::at(path, &Hints::default(), DRIVERS).map(Self)
        }

        /// Fails, naming the nodes, unless the file is whole.
        pub fn check_whole(&self) -> Result<()> {
            self.0.check_whole()
        }

        /// Waits for the nodes that are flushing the file.
        pub fn await_flushes(&self) -> Result<()> {
            self.0.await_holders().map(drop)
        }

        /// Gives up the data that nobody is flushing, so that the file counts as whole.
        pub fn give_up(&self) -> Result<()> {
            self.0.take_over(&self.0.await_holders()?)
        }
    }

    /// This user's caches in one place.
    pub struct Caches(Recovery);

    impl Caches {
        /// The caches under `root`. If `only` names any global files or caches, just those.
        pub fn open(root: &Path, only: &[PathBuf]) -> Result<Self> {
            Recovery::new(root, only, DRIVERS).map(Self)
        }

        /// As [`Recovery::list`].
        pub fn list(&self) -> Result<Vec<Entry>> {
            self.0.list()
        }

        /// As [`Recovery::flush`].
        pub fn flush(&self, force: bool, progress: Progress) -> Result<Vec<Entry>> {
            self.0.flush(&Request { force, ..Request::default() }, progress)
        }

        /// The same for the caches of one file, whose data goes to `path`.
        pub fn flush_to(&self, path: &Path, force: bool, progress: Progress) -> Result<Vec<Entry>> {
            self.0.flush(&Request { force, to: Some(path.to_owned()), ..Request::default() }, progress)
        }

        /// As [`Recovery::stage`].
        pub fn stage(&self, path: &Path, adio_cache_size: Option<u64>, progress: Progress) -> Result<Entry> {
            self.0.stage(path, adio_cache_size, progress)
        }

        /// As [`Recovery::discard`].
        pub fn discard(&self, force: bool) -> Result<Vec<Entry>> {
            self.0.discard(force)
        }
    }
}
