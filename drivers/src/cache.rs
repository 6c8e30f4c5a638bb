//! The write-back cache, where it needs the drivers.

/// Finds, flushes and discards the caches that jobs have left on this node: the work of `adio cache`.
pub mod recovery {
    use std::path::{Path, PathBuf};

    use adio_cache::recovery::{DriverAccess, Recovery};
    pub use adio_cache::recovery::{Entry, Progress, Status, host, root};
    use adio_core::Result;

    use crate::choice::{BUILT_IN, Choice};

    const DRIVERS: DriverAccess = DriverAccess {
        open: |path, options| Choice::new(path, options.hints)?.driver.open(path, options),
        is_built_in: |driver| BUILT_IN.iter().any(|(name, _)| *name == driver),
    };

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
            self.0.flush(force, progress)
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
