//! The copies that this process holds for other nodes, until those have flushed.

use std::sync::{Arc, LazyLock};

use adio_core::sync::WorkQueue;
use parking_lot::Mutex;

use crate::journal::format::Header;
use crate::marking::mark;
use crate::marking::site::{Listing, MarkSite};
use crate::marking::waiting::{self, Until};
use crate::root::Root;
use crate::storage::folder::{CacheDir, JournalFile};
use crate::table::Fate;

static HELD: Mutex<Held> = Mutex::new(Held { copies: Vec::new(), is_watched: false });
static WATCHER: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(1));
/// Held while copies are out of the list, to be looked at.
static REVIEW: Mutex<()> = Mutex::new(());

struct Held {
    copies: Vec<HeldCopy>,
    is_watched: bool,
}

/// Dropping it removes the copy, unless it `stays`.
pub struct HeldCopy {
    pub root: Arc<Root>,
    /// The slot that its space is charged to.
    pub index: usize,
    pub dir: CacheDir,
    pub journal: JournalFile,
    pub header: Header,
    pub marks: MarkSite,
    pub stays: bool,
}

impl HeldCopy {
    fn is_needed(&self) -> bool {
        !self.marks.watch.is_deleted() && self.marks.list().map_or(true, |listing| is_current(&self.header, &listing))
    }
}

impl Drop for HeldCopy {
    fn drop(&mut self) {
        let is_removed = !self.stays && self.dir.remove(Some(&self.journal)).is_ok();
        self.root.table.leave(self.index, true);
        self.root.table.conclude(self.index, if is_removed { Fate::Removed } else { Fate::Orphaned });
    }
}

/// Whether the original of the copy with that `header` still has writes pending, and has taken none since.
pub fn is_current(header: &Header, listing: &Listing) -> bool {
    listing.holder(header.token).is_some_and(|original| original.since < header.copied)
}

pub fn hold(copy: HeldCopy) {
    let mut held = HELD.lock();
    held.copies.push(copy);
    if !std::mem::replace(&mut held.is_watched, true) {
        drop(held);
        WATCHER.spawn(|| {
            // A work queue that cannot start a thread runs its job on the spot. The copies then go at the end.
            while WorkQueue::is_worker() && review() {
                std::thread::sleep(mark::period(1));
            }
            Ok(0)
        });
    }
}

/// Removes the copies that have lost their use.
pub fn prune() {
    let _reviewing = REVIEW.lock();
    let mut copies = std::mem::take(&mut HELD.lock().copies);
    copies.retain(HeldCopy::is_needed);
    HELD.lock().copies.append(&mut copies);
}

/// The same, and returns whether any are left to watch.
fn review() -> bool {
    prune();
    let _reviewing = REVIEW.lock();
    let mut held = HELD.lock();
    held.is_watched = !held.copies.is_empty();
    held.is_watched
}

/// Waits for the originals that are being flushed. The copies of all others stay for a recovery.
pub fn await_all() {
    let _reviewing = REVIEW.lock();
    let copies = std::mem::take(&mut HELD.lock().copies);
    for mut copy in copies {
        let original = copy.marks.list().ok().and_then(|listing| listing.holder(copy.header.token).cloned());
        waiting::abandoned(&copy.marks, original.into_iter().collect(), Until::Idle);
        copy.stays = copy.is_needed();
    }
}
