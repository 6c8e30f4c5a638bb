//! The `deeper` driver: writes go to BeeGFS's own cache, and its daemon copies them to the global file.
//!
//! The `library` gives each file a sparse copy on the node, and copies ranges of it on request. It does not know which
//! bytes were written, so beside the `copy` lies a `journal` of them, which the node's processes share. The `flusher`
//! works through that on a worker, and the `marker` keeps the global file marked meanwhile. An open is a `member` of all
//! this, which the `background` keeps flushing, and `file` is what the engine sees of it.

mod background;
mod copy;
mod file;
mod flusher;
mod journal;
mod library;
mod marker;
mod member;
mod recovery;

use std::path::Path;
use std::sync::Arc;

use adio_cache::DriverMark;
use adio_core::driver::{Driver, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Result, log};
use copy::CacheFolder;
use file::{DeeperFile, Uncached};
use library::Library;
use member::Member;

use crate::BeeGfs;
use crate::posix::{FileSystem, PosixFile, Ufs};

const NAME: &str = "deeper";

/// POSIX calls on the global file, behind `libbeegfs-deeper.so`.
pub(crate) struct Deeper;

impl Deeper {
    /// Waits for this process's deferred closes of the file at `path`, and fails if one did. For an open by any driver.
    pub(crate) fn await_close(path: &Path) -> Result<()> {
        // An alias may be followed late, by a call that is no open.
        let may_be_closing = background::has_deferred_closes() && !path.starts_with("/proc");
        let file = may_be_closing.then(|| copy::resolve(path).ok()).flatten();
        file.map_or(Ok(()), |file| background::await_close(&file))
    }
}

impl Driver for Deeper {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let library = Library::load()?;
        let path = &copy::resolve(path)?;
        // Before the file is made, so that a refusal leaves none.
        let folder = CacheFolder::of(library, path)?;
        if options.write {
            library.is_finished(path)?;
        }
        let global = open_global(path, options)?;
        let joined = folder.and_then(|folder| Member::join(library, folder, path, &global, options));
        let member = joined.inspect_err(|error| match options.write && options.place.node_rank == 0 {
            true => adio_cache::warn_uncached("BeeGFS's cache", error),
            false => log::note(format_args!("{}: no cache: {error}", path.display())),
        });
        Ok(match member {
            Ok(Some(member)) => Arc::new(DeeperFile::new(member, options)),
            Ok(None) | Err(_) => Arc::new(Uncached { global }),
        })
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        let library = Library::load()?;
        let file = copy::resolve(path)?;
        let folder = CacheFolder::of(library, &file)?;
        // The daemon would make the file anew.
        DriverMark::at(&file, NAME, 1).iter().for_each(DriverMark::await_closed);
        let found = path.symlink_metadata();
        Ufs.delete(path, hints)?;
        if let (Ok(folder), Ok(found)) = (folder, found) {
            recovery::discard(folder, &file, &found);
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        background::await_all_closes()
    }
}

fn open_global(path: &Path, options: &OpenOptions<'_>) -> Result<Arc<PosixFile>> {
    let file = match FileSystem::at(path) {
        FileSystem::BeeGfs => BeeGfs::open_as(NAME, path, options),
        _ => PosixFile::open(NAME, path, options),
    }?;
    // The daemon takes no write lease, so this open holds one for it.
    file.descriptor();
    Ok(Arc::new(file))
}
