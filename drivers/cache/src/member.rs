//! One open's membership of a cache, from joining to leaving.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use adio_core::driver::{Handle, OpenOptions};
use adio_core::hints::{CacheMode, FlushPolicy, Toggle};
use adio_core::{Result, log};

use crate::flushing::copier::CopyOptions;
use crate::flushing::flusher::Flusher;
use crate::flushing::monitor::Monitor;
use crate::flushing::watched::WatchedFile;
use crate::journal::stamp;
use crate::keeping::eviction::evict_oldest;
use crate::keeping::sealing::{Sighting, seal};
use crate::marking::holding;
use crate::node::{Applicant, NodeCache};
use crate::root::Root;
use crate::storage::folder::{Folder, new_cache_name};
use crate::storage::limits;
use crate::table::{Departure, Fate, FileKey};
use crate::{advice, exiting};

/// This process's members.
static MEMBERS: AtomicUsize = AtomicUsize::new(0);

pub struct Member {
    pub flusher: Arc<Flusher>,
    pub global: Arc<WatchedFile>,
    monitor: Arc<Monitor>,
    pub root: Arc<Root>,
    /// The nodes will flush together, at the latest in the close.
    pub flushes_together: bool,
}

/// A drained cache that is to be kept.
pub struct Unsealed {
    member: Member,
    closed: Sighting,
}

impl Member {
    /// Joins the file's cache, or starts one.
    pub fn join(root: &Arc<Root>, global: &Arc<dyn Handle>, applicant: &Applicant<'_>) -> io::Result<Self> {
        if MEMBERS.load(SeqCst) >= limits::members() {
            return Err(io::Error::other("more cached files would take too many descriptors (see ulimit -n)"));
        }
        let (table, monitor, watch) = (&root.table, root.monitor()?, applicant.watch);
        let name = new_cache_name(watch.found.inode, &watch.path);
        let claim = || table.join(FileKey::of(watch), &name);
        let index = claim().or_else(|full| match Folder::open(applicant.root, applicant.faults)? {
            Some(folder) if evict_oldest(&folder, table) => claim(),
            _ => Err(full),
        })?;
        let slot = table.slot(index);
        let node = NodeCache::open(table, index, applicant).inspect_err(|_| {
            if let Departure::Last = table.leave(index, true) {
                table.conclude(index, if slot.limit.get() == 0 { Fate::Removed } else { Fate::Orphaned });
            }
        })?;
        let OpenOptions { hints, place, .. } = applicant.options;
        // The first rank counts the others, and each of those takes itself off.
        slot.absent.add(if place.node_rank == 0 { place.node_ranks as u64 - 1 } else { 1_u64.wrapping_neg() });
        if hints.adio_cache_keep {
            slot.keeps.set(true);
        }
        let flushes_together = place.nodes > 1 && hints.adio_cache == CacheMode::Relaxed && hints.collective_buffering;
        if flushes_together && node.header.plugin.is_none() {
            slot.spills.set(true);
        }
        let global = WatchedFile::new(global.clone());
        let (threads, sieves) = (hints.adio_cache_threads.0 as usize, hints.romio_ds_write != Toggle::Disable);
        let is_manual = hints.adio_cache_flush == FlushPolicy::Manual;
        let flusher = Flusher::new(Arc::new(node), global.clone(), CopyOptions { threads, sieves }, is_manual);
        exiting::arm();
        monitor.add(&flusher);
        MEMBERS.fetch_add(1, SeqCst);
        Ok(Self { flusher, global, monitor, root: root.clone(), flushes_together })
    }

    /// Closes the global file and leaves, once this open's writes have `drained` or failed to.
    pub fn leave(self, drained: Result<()>) -> (Result<()>, Option<Unsealed>) {
        let (flusher, node) = (&self.flusher, &*self.flusher.node);
        let mut outcome = flusher.report(drained);
        // The others on this node may stay for long. The last of them reports a failure.
        let _ = holding::clear(node);
        self.monitor.remove(flusher);
        let is_last = loop {
            let writer = flusher.stop();
            match node.table.leave(node.index, outcome.is_err()) {
                Departure::Left => break false,
                Departure::Last => break true,
                // A member that has died, or whose close has failed, wrote them.
                Departure::Needed => {
                    flusher.resume(writer);
                    self.monitor.add(flusher);
                    outcome = flusher.report(flusher.drain());
                    self.monitor.remove(flusher);
                }
            }
        };
        let outcome = outcome.and(adio_core::catch_panic(|| self.global.close()));
        if is_last {
            return self.end(outcome);
        }
        // Whatever this member was still to flush or free falls to the others.
        if node.slot().has_work() {
            node.table.events().notify();
        }
        match outcome {
            // The last member drops the data.
            Err(_) if node.watch.is_deleted() => (Ok(()), None),
            outcome => (outcome, None),
        }
    }

    fn end(self, outcome: Result<()>) -> (Result<()>, Option<Unsealed>) {
        let (node, slot) = (&*self.flusher.node, self.flusher.node.slot());
        if slot.is_dirty() && node.watch.is_deleted() {
            let path = node.file_name();
            log::warn(format_args!("{path}: dropping cached data, since the file has been deleted"));
            let _ = node.marks.retire(node.header.token, 0);
            remove(node);
            return (Ok(()), None);
        }
        if slot.is_dirty() {
            // The job has made its last change to the global file.
            node.renew_lease();
            node.settle();
            // Unsynced, it would need `--force` after the node's next boot.
            let _ = node.sync();
            let _ = node.marks.leave(node.header.token, u64::MAX);
            if slot.failing.get() == 0 {
                let (path, command) = (node.file_name(), advice::command("flush", &node.dir.folder.root));
                log::print(format_args!("{path}: data stays cached on {} until you run {command}", advice::host()));
            }
            return (outcome, orphan(node));
        }
        if let Err(cause) = holding::clear(node) {
            let (path, command) = (node.file_name(), advice::command("flush", &node.dir.folder.root));
            log::warn(format_args!("{path}: all is flushed, but cannot remove the mark: {cause}; run {command}"));
            return (outcome, orphan(node));
        }
        let keeps = outcome.is_ok() && slot.keeps.get() && slot.freed.get() < slot.head.get() && !slot.broken.get();
        if let Some(Ok(closed)) = keeps.then(|| Sighting::of(&node.watch)) {
            return (outcome, Some(Unsealed { member: self, closed }));
        }
        remove(node);
        (outcome, None)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        // A queued turn of the flusher may hold the journal's descriptor a little longer.
        self.flusher.node.journal.lock().release();
        MEMBERS.fetch_sub(1, SeqCst);
    }
}

impl Unsealed {
    pub fn seal(self) {
        let node = &*self.member.flusher.node;
        match seal(node, self.closed) {
            Ok(()) => {
                node.table.conclude(node.index, Fate::Kept { sealed: stamp::now(), bytes: node.dir.data_bytes() });
                self.member.root.retain_if_costly();
            }
            Err(cause) => {
                log::note(format_args!("{}: not keeping the cache: {cause}", node.file_name()));
                remove(node);
            }
        }
    }
}

/// Leaves a cache to recovery.
fn orphan(node: &NodeCache) -> Option<Unsealed> {
    node.journal.lock().release();
    node.table.conclude(node.index, Fate::Orphaned);
    None
}

/// Removes a cache that holds nothing of value.
fn remove(node: &NodeCache) {
    let removed = node.spill.remove_with_cache(&node.journal);
    if let Err(cause) = &removed {
        log::note(format_args!("cannot remove {}: {cause}", node.dir.path().display()));
    }
    node.table.conclude(node.index, if removed.is_ok() { Fate::Removed } else { Fate::Orphaned });
}
