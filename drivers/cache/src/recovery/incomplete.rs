//! What an open or a delete does about a file that has marks.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use adio_core::driver::{Handle, Lost, Marks};
use adio_core::hints::Hints;
use adio_core::{Error, Result, log};

use super::entry::Status;
use super::orphan::DriverAccess;
use super::survey::{Recovery, Request};
use crate::advice;
use crate::marking::mark::Holder;
use crate::marking::site::{Listing, MarkSite};
use crate::marking::waiting::{self, Until};
use crate::storage::folder;
use crate::storage::local_file::Hold;

/// Whether the open `file` at `path` has marks. Every open asks, so this takes no descriptor and few calls.
pub fn is_marked(file: &dyn Handle, path: &Path) -> bool {
    let look = || {
        let alias = file.alias();
        let present = alias.as_ref().map_or_else(|| path.canonicalize(), |alias| alias.read_link())?;
        let inode = file.facts().inode.map_or_else(|| present.metadata().map(|it| it.ino()), |(_, inode)| Ok(inode))?;
        let folder = present.parent().unwrap_or(&present);
        Listing::of(alias.as_ref().unwrap_or(&present), folder, inode, file.capabilities().needs_locks)
    };
    let unseen = |cause| log::note(format_args!("{}: cannot look for marks: {cause}", path.display()));
    look().map_err(unseen).is_ok_and(|listing| listing.marks().next().is_some())
}

/// Has `delete` remove the only name of the file at `path`, and then removes the marks that lie beside it.
pub(crate) fn delete(path: &Path, delete: impl FnOnce() -> Result<()>) -> Result<()> {
    let marked = MarkSite::at(path).and_then(|site| Ok((site.list()?, site)));
    let Some((listing, site)) = marked.ok().filter(|(listing, _)| listing.marks().next().is_some()) else {
        return delete();
    };
    let lost = waiting::abandoned(&site, listing.holders(), Until::Alive);
    let listing = site.list().unwrap_or(listing);
    delete()?;
    let _ = site.remove_holders(&listing, |_| true);
    warn_of_takeover(path, &lost);
    Ok(())
}

fn warn_of_takeover(path: &Path, lost: &[Holder]) {
    if let Some((job, nodes)) = waiting::describe(lost) {
        let path = path.display();
        log::warn(format_args!(
            "{path}: giving up data that job {job} cached on {nodes}; `adio cache discard` frees its space"
        ));
    }
}

/// A file with marks.
pub struct Incomplete {
    site: MarkSite,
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
            site,
            root: folder::root(hints.adio_cache_path.as_deref()).ok(),
            all_roots: OnceLock::new(),
            drivers,
        })
    }

    /// Fails, with their nodes, if any cache has data that the file lacks, whether its job lives or not.
    pub fn check_whole(&self) -> Result<()> {
        waiting::check_none(&self.site.list().map_err(unreadable)?.holders())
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
        let (path, holders) = (&self.site.watch.path, self.site.list().unwrap_or_default().holders());
        // The restart need not have the hints of the job that died.
        let named = || holders.iter().filter_map(|holder| holder.root.as_ref()).chain(&self.root).cloned().collect();
        let roots = self.all_roots.get_or_init(named).iter();
        for root in roots.filter(|root| !holders.is_empty() && folder::check_node_local(root).is_ok()) {
            let request = Request { takes_partners: from_partners, ..Request::default() };
            let recovery = Recovery::new(root, std::slice::from_ref(path), self.drivers);
            let entries = recovery.and_then(|recovery| recovery.flush(&request, Arc::new(|_, _| {})));
            let (path, host) = (path.display(), advice::host());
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
        // This open meets such a cache in the node's table.
        holders.retain(|holder| holder.root != self.root || waiting::local_hold(holder) != Some(Some(Hold::Shared)));
        let abandoned = waiting::abandoned(&self.site, holders, Until::Flushed);
        Ok(abandoned.iter().map(|&Holder { token, beat, .. }| Lost { token, beat }).collect())
    }

    fn check(&self, lost: &[Lost]) -> Result<()> {
        waiting::check_none(&self.holders_among(lost)?.1)
    }

    fn take_over(&self, lost: &[Lost]) -> Result<()> {
        let (mut listing, mut holders) = self.holders_among(lost)?;
        // A recovery that has begun since the open would write over what follows.
        holders.retain(|holder| !lost.contains(&Lost { token: holder.token, beat: holder.beat }));
        if !holders.is_empty() {
            waiting::abandoned(&self.site, holders, Until::Flushed);
            (listing, _) = self.holders_among(lost)?;
        }
        let is_lost = |holder: &Holder| lost.iter().any(|lost| lost.token == holder.token);
        let is_first = self
            .site
            .remove_holders(&listing, is_lost)
            .map_err(|cause| Error::system("remove the file's marks", cause))?;
        if is_first {
            warn_of_takeover(&self.site.watch.path, &listing.holders().into_iter().filter(is_lost).collect::<Vec<_>>());
        }
        Ok(())
    }

    fn clear(&self) {
        let _ = self.site.list().and_then(|listing| self.site.remove_holders(&listing, |_| true));
    }
}
