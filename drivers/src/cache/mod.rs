//! A write-back cache on the node's own storage, as a layer over any driver.
//!
//! A write is appended to a data file, then described by a record in the journal and in a state that the node's
//! ranks share (`intake`). Reads lay the pending records over the global file (`handle`). A worker of the node's
//! first rank copies records to the global file in order, retires them and frees their space (`flusher`). After a
//! crash, [`recovery`] does the same from the journal.

mod advice;
mod closing;
mod copier;
mod flusher;
mod folder;
mod handle;
mod index;
mod intake;
mod journal;
mod kept;
mod kept_file;
mod lease;
mod leftovers;
mod node;
pub mod recovery;
mod sealing;
mod shared_state;
mod space_table;
mod stamp;
mod storage;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::driver::{Capabilities, Driver, Handle, OpenOptions};
use adio_core::hints::{CacheMode, ClosePolicy, Hints};
use adio_core::stats::Recorder;
use adio_core::{Result, log};

pub(crate) use closing::finish;
use closing::{Closer, FileId, Owner};
use flusher::Flusher;
use folder::Folder;
use handle::CachedFile;
use kept_file::KeptFile;
use leftovers::Intent;
use node::NodeCache;
use stamp::Stamp;
use storage::FaultHook;

use crate::posix::FileSystem;

/// A driver whose files get the cache that their hints ask for. Cached or not, an open or a delete first waits for
/// a deferred close of its file, and tells of orphaned data.
pub(crate) struct Cached<D> {
    inner: D,
    faults: FaultHook,
}

impl<D> Cached<D> {
    pub(crate) fn new(inner: D) -> Self {
        Self { inner, faults: FaultHook::default() }
    }
}

impl<D: Deref<Target: Driver> + Send + Sync> Driver for Cached<D> {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let global = self.open_unlayered(path, options)?;
        let own = global.capabilities();
        self.layer(global, path, options, own)
    }

    fn open_unlayered(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        closing::await_close(path, options.stats)?;
        self.inner.open(path, options)
    }

    fn layer(
        &self,
        global: Arc<dyn Handle>,
        path: &Path,
        options: &OpenOptions<'_>,
        _agreed: Capabilities,
    ) -> Result<Arc<dyn Handle>> {
        Ok(wrap(&self.faults, inherit(&self.faults, global, path, options)?, path, options))
    }

    fn delete(&self, path: &Path, hints: &Hints) -> Result<()> {
        closing::await_close(path, Recorder::off())?;
        // Removing one of several names leaves the file as it is.
        if let Some(folder) = existing_folder(hints, &self.faults)
            && path.symlink_metadata().is_ok_and(|name| name.is_file() && name.nlink() == 1)
            && let Ok((path, stamp)) = identify(path)
        {
            leftovers::review(&folder, &path, &stamp, Intent::Delete)?;
        }
        self.inner.delete(path, hints)
    }
}

/// Deals with what earlier jobs have left of the file on this node, and puts any kept data in front of it.
fn inherit(
    faults: &FaultHook,
    global: Arc<dyn Handle>,
    path: &Path,
    options: &OpenOptions<'_>,
) -> Result<Arc<dyn Handle>> {
    let OpenOptions { hints, place, .. } = options;
    // A network file system's stamps show another node's writes late.
    let has_remote_writers = options.write && place.nodes > 1;
    let wants_kept = hints.adio_cache != CacheMode::Disable && options.read && !has_remote_writers;
    if (wants_kept || place.node_rank == 0)
        && let Some(folder) = existing_folder(hints, faults)
        && let Ok((path, stamp)) = identify(path)
    {
        if place.node_rank == 0 {
            leftovers::review(&folder, &path, &stamp, if options.write { Intent::Write } else { Intent::Read })?;
        }
        if wants_kept {
            return Ok(KeptFile::layer(global, &folder, &path, stamp, options.stats));
        }
    }
    Ok(global)
}

/// Any trouble leaves the file uncached, with a warning.
fn wrap(faults: &FaultHook, global: Arc<dyn Handle>, path: &Path, options: &OpenOptions<'_>) -> Arc<dyn Handle> {
    let OpenOptions { hints, place, .. } = options;
    let (is_wanted, is_first) = (hints.adio_cache != CacheMode::Disable, place.node_rank == 0);
    if !is_wanted || !options.write || (!is_first && place.invitation.is_empty()) {
        return global;
    }
    match open_cache(faults, &global, path, options) {
        Ok(Some((node, closer))) => return Arc::new(CachedFile::new(global, node, closer)),
        Ok(None) => log::note(format_args!("{}: only regular files are cached", path.display())),
        Err(cause) => {
            let named = || hints.adio_cache_path.clone().unwrap_or_default().into();
            advice::warn_uncached(
                folder::root(hints.adio_cache_path.as_deref()).unwrap_or_else(|_| named()).display(),
                cause,
            );
        }
    }
    global
}

fn open_cache(
    faults: &FaultHook,
    global: &Arc<dyn Handle>,
    path: &Path,
    options: &OpenOptions<'_>,
) -> io::Result<Option<(Arc<NodeCache>, Closer)>> {
    let hints = options.hints;
    let unseen = |cause| io::Error::other(format!("the file is not on a mounted file system ({cause})"));
    let watch = stamp::watch(path).map_err(unseen)?;
    let metadata = watch.metadata()?;
    if !metadata.is_file() {
        return Ok(None);
    }
    let deferrable = (hints.adio_cache_close == ClosePolicy::Deferred).then(|| FileId::of(&metadata));
    let closer = |owner| Closer { path: path.to_owned(), deferrable, owner };
    if options.place.node_rank != 0 {
        return Ok(Some((Arc::new(NodeCache::join(options, faults)?), closer(None))));
    }
    let root = folder::root(hints.adio_cache_path.as_deref())?;
    if root.exists() && !FileSystem::at(&root).is_node_local() {
        return Err(io::Error::other("it is not on this node's own storage, so other nodes may be using it too"));
    }
    let file = (&*path.canonicalize()?, Stamp::of(&metadata));
    let (node, header) = NodeCache::create(&root, file, &global.facts().driver, options, faults)?;
    let node = Arc::new(node);
    let threads = hints.adio_cache_threads.0 as usize;
    let flusher = Flusher::start(node.clone(), global.clone(), watch, threads, hints.adio_cache_keep)
        .inspect_err(|_| closing::remove(&node))
        .map_err(io::Error::other)?;
    Ok(Some((node, closer(Some(Owner { flusher, header })))))
}

/// One failed system call where this user has no caches, which is all that most opens pay.
fn existing_folder(hints: &Hints, faults: &FaultHook) -> Option<Folder> {
    let folder = Folder::open(&folder::root(hints.adio_cache_path.as_deref()).ok()?, faults).ok()??;
    // On a shared file system, another node's live cache would look like an orphan.
    FileSystem::at(&folder.root).is_node_local().then_some(folder)
}

fn identify(path: &Path) -> io::Result<(PathBuf, Stamp)> {
    Ok((path.canonicalize()?, Stamp::fresh(&stamp::watch(path)?)?))
}
