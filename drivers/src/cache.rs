//! The write-back cache, where it needs the drivers.

#[doc(hidden)]
pub use adio_cache::before_rename;
use adio_cache::recovery::DriverAccess;

use crate::choice::{Choice, is_built_in};

pub(crate) const DRIVERS: DriverAccess = DriverAccess {
    // Whatever stands before a colon in `path` is part of it.
    open: |path, options| Choice::by_hint(path, options.hints)?.driver.open(path, options),
    is_built_in,
    may_change_folder: false,
};

/// Finds, flushes and discards the caches that jobs have left on this node: the work of `adio cache`.
pub mod recovery {
    use std::path::{Path, PathBuf};

    use adio_cache::recovery::{DriverAccess, Incomplete, Recovery, Request};
    pub use adio_cache::recovery::{Entry, Progress, Status, host, root};
    use adio_core::Result;
    use adio_core::driver::Marks;
    use adio_core::hints::{Hints, site};

    use super::DRIVERS;
    use crate::choice::Choice;

    /// The path by which the cache knows the file that a user calls `name`, with a driver's prefix or without.
    fn site_of(name: &Path) -> Result<PathBuf> {
        match if name.exists() { None } else { Choice::by_prefix(name)? } {
            Some(choice) => choice.site(&site::at_open(name, &[])),
            None => Ok(name.to_owned()),
        }
    }

    /// Whether `name` can have marks: it is a file's, or a plugin's that has no inode.
    pub fn names_file(name: &Path) -> bool {
        site_of(name).is_ok_and(|site| site.exists() || adio_cache::keyed::number_in(&site).is_some())
    }

    /// The marks by which a file says that caches hold data of it.
    pub struct FileMarks(Incomplete);

    impl FileMarks {
        /// Those of the file at `path`.
        pub fn at(path: &Path) -> Result<Self> {
            Incomplete::at(&site_of(path)?, &Hints::default(), DRIVERS).map(|marks| Self(marks.called(path)))
        }

        /// Fails, naming the nodes, unless the file is whole.
        pub fn check_whole(&self) -> Result<()> {
            self.0.check_whole()
        }

        /// Flushes what a driver's own cache on this node has of the file, and waits for the nodes that are flushing.
        pub fn await_flushes(&self) -> Result<()> {
            self.0.recover_drivers_caches();
            self.0.await_holders().map(drop)
        }

        /// Gives up the data that nobody is flushing, so that the file counts as whole.
        pub fn give_up(&self) -> Result<()> {
            self.0.give_up()
        }
    }

    /// This user's caches in one place.
    pub struct Caches(Recovery);

    impl Caches {
        /// The caches under `root`. If `only` names any global files or caches, just those. A flush may change the
        /// process's working folder for a while.
        pub fn open(root: &Path, only: &[PathBuf]) -> Result<Self> {
            let only = only.iter().map(|name| site_of(name)).collect::<Result<Vec<_>>>()?;
            Recovery::new(root, &only, DriverAccess { may_change_folder: true, ..DRIVERS }).map(Self)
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
