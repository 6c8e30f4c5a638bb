//! What an open or a delete does about the file's caches.

use std::io;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::driver::{Capabilities, Driver, Handle, OpenOptions, Place};
use adio_core::hints::{CacheMode, ClosePolicy, FlushPolicy, Hints};
use adio_core::posix::FileSystem;
use adio_core::stats::Recorder;
use adio_core::{Result, log};

use crate::fetching::copy::CopySite;
use crate::fetching::fetching_file::FetchingFile;
use crate::journal::format::PluginOpen;
use crate::keeping::kept_file::KeptFile;
use crate::member::Member;
use crate::node::Applicant;
use crate::recovery::incomplete;
use crate::recovery::leftovers::{self, Intent};
use crate::root::Root;
use crate::storage::folder::{self, CacheDir, Folder};
use crate::storage::local_file::FaultHook;
use crate::storage::watch::FileWatch;
use crate::table::FileKey;
use crate::writing::bypass::Bypass;
use crate::writing::cached_file::CachedFile;
use crate::{advice, closing, keyed, partner, renaming};

/// A driver whose files get the cache that their hints ask for. Cached or not, an open or a delete first waits for
/// a deferred close of its file, and tells of orphaned data.
pub struct Cached<D> {
    pub(crate) inner: D,
    /// The name of `inner`, if it is a plugin.
    pub(crate) plugin: Option<&'static str>,
    pub(crate) faults: FaultHook,
}

impl<D> Cached<D> {
    /// The layer over `inner`.
    pub fn new(inner: D) -> Self {
        Self { inner, plugin: None, faults: FaultHook::default() }
    }

    /// The layer over the plugin of that `name`, whose files need not lie on a mounted file system.
    pub fn of_plugin(inner: D, name: &'static str) -> Self {
        Self { plugin: Some(name), ..Self::new(inner) }
    }
}

impl<D: Deref<Target: Driver>> Cached<D> {
    /// The path by which the cache knows the file that the driver calls `name`.
    pub fn site(&self, name: &Path, hints: &Hints) -> io::Result<PathBuf> {
        match self.plugin.and_then(|plugin| keyed::number(plugin, &*self.inner, name, hints)) {
            Some(number) => keyed::path(number, hints),
            None => Ok(name.to_owned()),
        }
    }

    /// What a recovery will need, if the driver is a plugin.
    fn plugin_open(&self, name: &Path, hints: &Hints) -> io::Result<Option<PluginOpen>> {
        if self.plugin.is_none() {
            return Ok(None);
        }
        let is_relative = name.is_relative() && !self.inner.is_key(name, hints);
        let folder = if is_relative { std::env::current_dir()? } else { PathBuf::new() };
        Ok(Some(PluginOpen { name: name.to_owned(), folder, hints: hints.others.clone() }))
    }

    fn await_close(&self, name: &Path, options: &OpenOptions<'_>) -> Result<()> {
        // A file that the cache cannot know has had no deferred close.
        self.site(name, options.hints).map_or(Ok(()), |site| closing::await_close(&site, options.stats))
    }
}

/// Waits for all background work. Returns the first failure that nobody has heard of, and prints any others.
pub fn finish() -> Result<()> {
    let outcome = closing::await_all();
    partner::await_all();
    Root::release_retained();
    outcome
}

impl<D: Deref<Target: Driver> + Send + Sync> Driver for Cached<D> {
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let global = self.open_unlayered(path, options)?;
        let own = global.capabilities();
        self.layer(global, path, options, own)
    }

    fn open_unlayered(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        // An alias may be followed late, or be given up for the name.
        if !path.starts_with("/proc") {
            self.await_close(path, options)?;
        }
        match self.inner.open(path, options) {
            // Closes that are going on hold descriptors that the program has given back.
            Err(error) if error.errno() == Some(libc::EMFILE) => {
                closing::await_backlog(0);
                self.inner.open(path, options)
            }
            opened => opened,
        }
    }

    fn layer(
        &self,
        global: Arc<dyn Handle>,
        path: &Path,
        options: &OpenOptions<'_>,
        _agreed: Capabilities,
    ) -> Result<Arc<dyn Handle>> {
        self.await_close(path, options)?;
        let is_wanted = options.hints.adio_cache != CacheMode::Disable;
        let Hints { adio_cache_close, adio_cache_flush, .. } = *options.hints;
        // Whether or not this node gets a cache: another may.
        if is_wanted
            && options.write
            && (adio_cache_close == ClosePolicy::Deferred || adio_cache_flush == FlushPolicy::Manual)
        {
            renaming::guard();
        }
        let find = || {
            let site = CacheSite::find(&self.site(path, options.hints)?, options.hints, is_wanted, &self.faults)?;
            site.map(|site| Ok((site, self.plugin_open(path, options.hints)?))).transpose()
        };
        match find() {
            Ok(Some((site, plugin))) => return site.layer(global, (path, plugin), options, &self.faults),
            Ok(None) if is_wanted && options.write => {
                log::note(format_args!("{}: only regular files are cached", path.display()));
            }
            Err(cause) if is_wanted && options.write => warn_uncached(options, &cause),
            Ok(None) | Err(_) => {}
        }
        Ok(global)
    }

    fn delete(&self, name: &Path, hints: &Hints) -> Result<()> {
        let Ok(path) = &self.site(name, hints) else { return self.inner.delete(name, hints) };
        closing::await_close(path, Recorder::off())?;
        // Removing one of several names leaves the file as it is.
        let is_last_name = path.symlink_metadata().is_ok_and(|name| name.is_file() && name.nlink() == 1);
        if !is_last_name && keyed::number_in(path).is_none() {
            return self.inner.delete(name, hints);
        }
        if let Ok(Some(site)) = CacheSite::find(path, hints, false, &self.faults) {
            site.leftovers(Some(Intent::Delete))?;
        }
        incomplete::delete(path, name, || self.inner.delete(name, hints))
    }
}

/// A global file, and the place where this node has or would have its caches.
struct CacheSite {
    watch: Arc<FileWatch>,
    path: PathBuf,
    folder: Option<Folder>,
    root: io::Result<Arc<Root>>,
}

impl CacheSite {
    /// Unless a cache `is_wanted`, one failed system call where this user has none: that is all that most opens pay.
    fn find(file: &Path, hints: &Hints, is_wanted: bool, faults: &FaultHook) -> io::Result<Option<Self>> {
        let path = folder::root(hints.adio_cache_path.as_deref())?;
        if is_wanted && hints.adio_cache_path.is_some() {
            crate::root::create_if_missing(&path)?;
        }
        let folder = match Folder::open(&path, faults) {
            Ok(None) if !is_wanted => return Ok(None),
            // A table that is open already still tells of a live cache.
            Err(cause) if is_wanted && cause.raw_os_error() == Some(libc::EMFILE) => None,
            folder => folder?,
        };
        folder::check_node_local(&path)?;
        let unseen = |cause| io::Error::other(format!("the file is not on a mounted file system ({cause})"));
        let watch = Arc::new(FileWatch::new(file).map_err(unseen)?);
        Ok(watch.is_file.then(|| Self { watch, root: Root::open(&path), path, folder }))
    }

    /// Any trouble with the cache leaves the file uncached, with a warning.
    fn layer(
        self,
        global: Arc<dyn Handle>,
        (name, plugin): (&Path, Option<PluginOpen>),
        options: &OpenOptions<'_>,
        faults: &FaultHook,
    ) -> Result<Arc<dyn Handle>> {
        let OpenOptions { hints, place, stats, .. } = options;
        let (is_wanted, key) = (hints.adio_cache != CacheMode::Disable, FileKey::of(&self.watch));
        if global.facts().inode.is_some_and(|own| own != self.watch.device_and_inode()) {
            log::note(format_args!("{}: no cache, since the name has passed to another file", name.display()));
            return Ok(global);
        }
        let global = self.inherit(self.with_copy(global, options, faults), options)?;
        let root = match &self.root {
            Ok(root) if is_wanted || root.table.find_live(key).is_some() => root,
            Err(cause) if is_wanted && options.write => {
                warn_uncached(options, cause);
                return Ok(global);
            }
            _ => return Ok(global),
        };
        // Other ranks of this open may be unable to see the cache, so they start from a flushed file.
        let is_collective = place.nodes > 1 || place.node_ranks > 1;
        if is_wanted && options.write {
            let driver = &global.facts().driver;
            let applicant = Applicant { root: &self.path, watch: &self.watch, driver, plugin, options, faults };
            match self.prepare_marks(place).and_then(|()| Member::join(root, &global, &applicant)) {
                Ok(member) => {
                    let file = CachedFile::new(member, name, options);
                    if is_collective {
                        file.flusher()?.drain()?;
                    }
                    return Ok(Arc::new(file));
                }
                Err(cause) => warn_uncached(options, &cause),
            }
        }
        let file = Bypass::new(global, root.table.clone(), Some(root.clone()), key, stats);
        if is_collective {
            file.flushed()?;
        }
        Ok(Arc::new(file))
    }

    /// Makes the folder for the marks of a file that has only a name.
    fn prepare_marks(&self, place: &Place<'_>) -> io::Result<()> {
        if !self.watch.is_keyed() {
            return Ok(());
        }
        let folder = self.watch.folder();
        let failure =
            |cause| io::Error::other(format!("cannot make {} for adio_cache_marks: {cause}", folder.display()));
        std::fs::create_dir_all(&folder).map_err(failure)?;
        if place.nodes > 1 && place.is_first() && FileSystem::at(&folder).is_node_local() {
            let advice = "unless the other nodes see this folder too, they cannot tell that a plugin's file lacks data";
            log::warn_once(folder.display(), format_args!("{advice}; set adio_cache_marks to one that they share"));
        }
        Ok(())
    }

    /// Puts the node's copy in front of a store whose calls are dear. An open without the cache only outdates it.
    fn with_copy(&self, global: Arc<dyn Handle>, options: &OpenOptions<'_>, faults: &FaultHook) -> Arc<dyn Handle> {
        let is_wanted = options.hints.adio_cache != CacheMode::Disable;
        let has_cache = |root: &Root| {
            [FileKey::of, FileKey::of_copy].iter().any(|key| root.table.find_live(key(&self.watch)).is_some())
        };
        match &self.root {
            Ok(root) if !global.capabilities().cheap_calls && (is_wanted || (options.write && has_cache(root))) => {
                let (table, watch, faults) = (root.table.clone(), self.watch.clone(), faults.clone());
                let site = CopySite { table, root: self.path.as_path().into(), watch, faults };
                Arc::new(FetchingFile::new(global, site, root.clone(), options))
            }
            _ => global,
        }
    }

    /// Deals with what earlier jobs have left of the file on this node, and puts any kept data in front of it.
    fn inherit(&self, global: Arc<dyn Handle>, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        let OpenOptions { hints, place, .. } = options;
        // Another node's write would have to show at once, and a client that caches goes on showing the old times.
        let has_unseen_writers = options.write
            && place.nodes > 1
            && hints.adio_cache == CacheMode::Enable
            && !global.capabilities().coherent;
        let wants_kept = hints.adio_cache != CacheMode::Disable && options.read && !has_unseen_writers;
        let intent = if options.write { Intent::Write } else { Intent::Read };
        let caches = self.leftovers((place.node_rank == 0).then_some(intent))?;
        Ok(if wants_kept && !caches.is_empty() {
            KeptFile::layer(global, &caches, &self.watch, options.stats)
        } else {
            global
        })
    }

    /// The orphaned and kept caches that may concern the file, after their review for an `intent`.
    fn leftovers(&self, intent: Option<Intent>) -> Result<Vec<CacheDir>> {
        let Some(folder) = &self.folder else { return Ok(Vec::new()) };
        let review = |caches: Vec<CacheDir>| {
            if let (Some(Ok(now)), Some(intent)) = ((!caches.is_empty()).then(|| self.watch.fresh_stamp()), intent) {
                leftovers::review(&caches, &self.watch.path, &now, intent)?;
            }
            Ok(caches)
        };
        let Ok(root) = &self.root else { return review(folder.caches().unwrap_or_default()) };
        root.retain_if_costly();
        let key = FileKey::of(&self.watch);
        let listed = root.table.leftovers(key);
        let caches = review(listed.iter().map(|(_, name)| folder.cache(name)).collect());
        let removed = listed.iter().filter(|(_, name)| !folder.cache(name).exists());
        removed.for_each(|(index, name)| root.table.forget(*index, name));
        caches
    }
}

/// A node's ranks usually meet the same trouble, so the first speaks for all.
fn warn_uncached(OpenOptions { hints, place, stats, .. }: &OpenOptions<'_>, cause: &io::Error) {
    stats.lacks_cache(cause);
    let named = || hints.adio_cache_path.clone().unwrap_or_default().into();
    let root = folder::root(hints.adio_cache_path.as_deref()).unwrap_or_else(|_| named());
    match place.node_rank {
        0 => advice::warn_uncached(root.display(), cause),
        _ => log::note(format_args!("cannot cache in {}: {cause}", root.display())),
    }
}
