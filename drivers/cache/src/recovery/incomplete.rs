//! What an open or a delete does about a file that has marks.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use adio_core::driver::{Create, Handle, Lost, Marks, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Error, Result, log};

use super::entry::Status;
use super::orphan::DriverAccess;
use super::survey::{Recovery, Request};
use crate::marking::mark::{Holder, Mark, Stage};
use crate::marking::site::{Listing, MarkSite, Store, is_gone};
use crate::marking::waiting::{self, Until};
use crate::root::Root;
use crate::storage::folder;
use crate::table::FileKey;
use crate::{advice, keyed};

/// How often a takeover goes back for marks that their holder keeps renewing in vain.
const MOST_TAKEOVERS: usize = 4;

/// Whether the open `file` at `path` has marks, or may have. Where this process `is_open_elsewhere` with a cache,
/// those of open files are its own job's. Every open asks, so this takes no descriptor and few calls.
pub fn is_marked(file: &dyn Handle, path: &Path, is_open_elsewhere: bool) -> bool {
    let (alias, is_keyed) = (file.alias(), keyed::number_in(path).is_some());
    let by_name = || if is_keyed { Ok(path.to_owned()) } else { path.canonicalize() };
    let Ok(present) = alias.as_ref().map_or_else(by_name, |alias| alias.read_link()) else { return false };
    let own = file.facts().inode.map(|(_, inode)| inode);
    let Some(inode) = own.or_else(|| Some(present.metadata().ok()?.ino())) else { return false };
    let counts = |mark: &Mark| !is_open_elsewhere || mark.holder().is_some_and(|holder| holder.stage != Stage::Open);
    let (link, folder) = (alias.as_ref().unwrap_or(&present), present.parent().unwrap_or(&present));
    let store = match file.capabilities() {
        _ if is_keyed => Store::at(folder, None),
        known if known.needs_locks => Store::Nfs,
        known if known.node_local => Store::Other,
        _ => Store::on(file.facts().inode.map(|(device, _)| device).or_else(|| Some(present.metadata().ok()?.dev()))),
    };
    match Listing::of(if is_keyed { folder } else { link }, folder, inode, store) {
        Ok(listing) => listing.marks().any(counts),
        Err(cause) => !is_gone(&cause),
    }
}

/// Has `delete` remove the only `name` of the file at `path`, and then removes the marks and spills that lie beside it.
pub(crate) fn delete(path: &Path, name: &Path, delete: impl FnOnce() -> Result<()>) -> Result<()> {
    let Ok((listing, site)) = MarkSite::at(path).and_then(|site| Ok((site.list()?, site))) else { return delete() };
    if listing.marks().next().is_none() {
        return delete().inspect(|()| site.remove_spills(|| Some(Vec::new())));
    }
    let lost = waiting::abandoned(&site, listing.holders(), Until::Alive);
    let listing = site.list().unwrap_or(listing);
    delete()?;
    let _ = site.remove_holders(&listing, |_| true);
    let mut living = listing.holders();
    living.retain(|holder| lost.iter().all(|it| it.token != holder.token));
    site.remove_spills(|| Some(living));
    warn_of_takeover(name, &lost);
    Ok(())
}

fn warn_of_takeover(path: &Path, lost: &[Holder]) {
    if let Some((job, nodes)) = waiting::describe(lost) {
        let is_adios = lost.iter().any(|holder| holder.driver().is_none());
        let advice = if is_adios { "; `adio cache discard` frees its space" } else { "" };
        log::warn(format_args!("{}: giving up data that job {job} cached on {nodes}{advice}", path.display()));
    }
}

/// A file with marks.
pub struct Incomplete {
    site: MarkSite,
    /// What messages call it.
    name: PathBuf,
    /// That of this open's hints.
    root: Option<PathBuf>,
    /// With those of the holders before any recovery. A second copy lies beside its own node's cache.
    all_roots: OnceLock<BTreeSet<PathBuf>>,
    drivers: DriverAccess,
}

impl Incomplete {
    /// The marks of the file at `path`, for an open with those `hints`.
    pub fn at(path: &Path, hints: &Hints, drivers: DriverAccess) -> Result<Self> {
        let site = MarkSite::at(path).map_err(unreadable)?;
        Ok(Self {
            name: site.watch.path.clone(),
            site,
            root: folder::root(hints.adio_cache_path.as_deref()).ok(),
            all_roots: OnceLock::new(),
            drivers,
        })
    }

    /// Has messages call the file `name`, if it has no path of its own.
    #[must_use]
    pub fn called(self, name: &Path) -> Self {
        if self.site.watch.is_keyed() { Self { name: name.to_owned(), ..self } } else { self }
    }

    /// Fails, with their nodes, if any cache has data that the file lacks, whether its job lives or not.
    pub fn check_whole(&self) -> Result<()> {
        waiting::check_none(&self.site.list().map_err(unreadable)?.holders())
    }

    /// Takes the file over for good: the spills of lost nodes go too.
    pub fn give_up(&self) -> Result<()> {
        self.take_over(&self.await_holders()?)?;
        self.site.remove_spills(|| self.site.list().ok().map(|listing| listing.holders()));
        Ok(())
    }

    /// Has each driver flush what a dead job has left in its own cache on this node, which it does at any open.
    pub fn recover_drivers_caches(&self) {
        let (holders, host) = (self.site.list().unwrap_or_default().holders(), advice::host());
        let on_node = holders.iter().filter(|holder| holder.host == host);
        for driver in on_node.filter_map(Holder::driver).collect::<BTreeSet<_>>() {
            let mut hints = Hints::default();
            hints.adio_driver = Some(driver.to_owned());
            let options = OpenOptions { write: false, ..OpenOptions::new(Create::Never, &hints) };
            if let Err(error) = (self.drivers.open)(&self.site.watch.path, &options).and_then(|file| file.close()) {
                log::warn(format_args!("{}: cannot recover a cache on {host}: {error}", self.name.display()));
            }
        }
    }

    /// The token of the cache that this open meets in the node's table.
    fn live_on_node(&self) -> Option<u64> {
        let path = self.root.as_ref().filter(|root| root.join(folder::private_name()).exists())?;
        let table = &Root::open(path).ok()?.table;
        table.find_live(FileKey::of(&self.site.watch)).map(|(index, _)| folder::token_of(&table.slot(index).name()))
    }

    fn holders_among(&self, lost: &[Lost]) -> Result<(Listing, Vec<Holder>)> {
        let listing = self.site.list().map_err(unreadable)?;
        let mut holders = listing.holders();
        holders.retain(|holder| lost.iter().any(|lost| lost.token == holder.token));
        Ok((listing, holders))
    }
}

fn unreadable(cause: std::io::Error) -> Error {
    Error::system("read the file's marks", cause)
}

impl Marks for Incomplete {
    fn recover(&self, from_partners: bool) {
        if !from_partners {
            self.recover_drivers_caches();
        }
        let (path, holders) = (&self.site.watch.path, self.site.list().unwrap_or_default().holders());
        // The restart need not have the hints of the job that died.
        let named = || holders.iter().filter_map(Holder::cache_root).chain(&self.root).cloned().collect();
        let roots = self.all_roots.get_or_init(named).iter();
        for root in
            roots.filter(|root| (from_partners || !holders.is_empty()) && folder::check_node_local(root).is_ok())
        {
            let request = Request { takes_partners: from_partners, ..Request::default() };
            let recovery = Recovery::new(root, std::slice::from_ref(path), self.drivers);
            let entries = recovery.and_then(|recovery| recovery.flush(&request, Arc::new(|_, _| {})));
            let (path, host) = (self.name.display(), advice::host());
            for entry in entries.map_err(log::warn).unwrap_or_default() {
                match entry.status {
                    Status::Flushed => {
                        log::print(format_args!("{path}: recovered {} bytes from a cache on {host}", entry.bytes))
                    }
                    Status::Damaged | Status::Failed if !from_partners => {
                        log::warn(format_args!(
                            "{path}: cannot recover a cache on {host}: {}",
                            entry.problems.join("; ")
                        ));
                    }
                    _ => {}
                }
            }
        }
    }

    fn await_holders(&self) -> Result<Vec<Lost>> {
        let mut holders = self.site.list().map_err(unreadable)?.holders();
        let live = self.live_on_node();
        holders.retain(|holder| Some(holder.token) != live);
        Ok(waiting::abandoned(&self.site, holders, Until::Flushed).iter().map(as_lost).collect())
    }

    fn check(&self, lost: &[Lost]) -> Result<()> {
        waiting::check_none(&self.holders_among(lost)?.1)
    }

    fn take_over(&self, lost: &[Lost]) -> Result<()> {
        let (mut lost, mut given_up) = (lost.to_vec(), Vec::new());
        // A renewal may replace a name between its listing and its removal.
        for _ in 0..MOST_TAKEOVERS {
            let (listing, holders) = self.holders_among(&lost)?;
            let (still, stirred): (Vec<_>, Vec<_>) =
                holders.into_iter().partition(|holder| lost.contains(&as_lost(holder)));
            if still.is_empty() && stirred.is_empty() {
                break;
            }
            let is_still = |holder: &Holder| still.iter().any(|it| it.token == holder.token);
            if self
                .site
                .remove_holders(&listing, is_still)
                .map_err(|cause| Error::system("remove the file's marks", cause))?
            {
                given_up.extend(still.iter().cloned());
            }
            // A recovery that has begun since the open would write over what follows, and a living writer keeps its mark.
            lost = still.iter().chain(&waiting::abandoned(&self.site, stirred, Until::Flushed)).map(as_lost).collect();
        }
        warn_of_takeover(&self.name, &given_up);
        Ok(())
    }

    fn clear(&self) {
        // Another open may be writing the new file already.
        let dead = waiting::abandoned(&self.site, self.site.list().unwrap_or_default().holders_beside(), Until::Alive);
        let is_dead = |holder: &Holder| dead.iter().any(|it| it.token == holder.token);
        let _ = self.site.list().and_then(|listing| self.site.remove_holders(&listing, is_dead));
    }
}

fn as_lost(&Holder { token, beat, .. }: &Holder) -> Lost {
    Lost { token, beat }
}
