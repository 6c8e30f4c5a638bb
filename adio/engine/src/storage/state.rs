//! One open's storage, and the list by which the opens of a file in this process find each other.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use adio_core::Result;
use adio_core::driver::{Capabilities, Facts, Handle, Place};
use adio_core::hints::Hints;
use adio_core::route::Placement;
use adio_twophase::Plan;
use parking_lot::{Mutex, RwLock};

use super::client::Client;
use super::joint_reading::JointReading;
use super::missing::Missing;
use super::owners::Owners;
use crate::comm::CommLease;
use crate::request::Requests;

type Inode = (u64, u64);

/// By inode, and then by address.
static OPEN: Mutex<BTreeMap<(Inode, usize), Arc<Storage>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Storage {
    /// With rank 0's stripes.
    pub(crate) facts: Facts,
    /// The weakest of all ranks', layers included.
    pub(crate) capabilities: Capabilities,
    pub(crate) placement: Placement,
    /// Where the bytes are best read: as `placement`, or where an earlier job with the same hints has kept them.
    pub(crate) plan_placement: Placement,
    /// False where the ranks have opened different files, so that none can read or write for another.
    pub(crate) is_one_file: bool,
    /// This rank's place among those that have its file.
    pub(crate) place: Place<'static>,
    pub(crate) requests: Requests,
    pub(super) comm: CommLease,
    /// The driver's handle, with the cache if there is one.
    pub(super) store: Arc<dyn Handle>,
    /// The same file past the cache.
    pub(super) global: Arc<dyn Handle>,
    pub(super) is_writable: bool,
    /// Whether any node lacks a cache.
    pub(super) lacks_a_cache: bool,
    /// Under [`Placement::ByOwner`].
    pub(super) owners: Option<Owners>,
    /// Where each node caches its own ranks' writes to one file: the way for all to write to the global file together.
    pub(super) past_cache: Option<PlansPastCache>,
    /// Where several nodes read ahead in one file, which none of them writes.
    pub(super) joint_reading: Option<JointReading>,
    pub(super) syncs_locally: bool,
    /// Whether a close may leave data cached only on two nodes.
    pub(super) copies_at_close: bool,
    /// Data that the file lacked when it was opened.
    pub(super) missing: Option<Missing>,
    /// Whether this rank has written to the global file, past the owners, since the last sync.
    pub(super) has_written_past: AtomicBool,
    /// Whether the ranks have each written their own part of a collective write since the last change of view.
    pub(super) owes_publish: AtomicBool,
    /// Where the job spans nodes whose clients cache.
    pub(super) client: Option<Client>,
    /// Whether other opens of the file may have this one's cache flushed. A reader keeps that so.
    pub(super) serves_other_opens: RwLock<bool>,
}

pub(super) struct PlansPastCache {
    pub(super) for_writes: Plan,
    pub(super) for_flushes: Plan,
    pub(super) hints: Arc<Hints>,
}

impl Storage {
    pub(super) fn is_cached(&self) -> bool {
        self.placement != Placement::Uncached
    }

    pub(super) fn unite<T>(&self, outcome: Result<T>) -> Result<T> {
        self.comm.together(|group| group.unite(outcome))
    }

    pub(super) fn list(self: &Arc<Self>) {
        OPEN.lock().extend(self.key().map(|key| (key, self.clone())));
    }

    pub(super) fn unlist(&self) {
        drop(self.key().and_then(|key| OPEN.lock().remove(&key)));
    }

    /// This process's opens of the file with those `facts`.
    pub(super) fn opens_of(facts: &Facts) -> Vec<Arc<Self>> {
        Self::opens_but(facts, std::ptr::null())
    }

    pub(super) fn other_opens(&self) -> Vec<Arc<Self>> {
        Self::opens_but(&self.facts, self)
    }

    /// Every access asks, so a file's only open allocates nothing.
    fn opens_but(facts: &Facts, left_out: *const Self) -> Vec<Arc<Self>> {
        let (Some(inode), open) = (facts.inode, OPEN.lock()) else { return Vec::new() };
        let opens = open.range((inode, 0)..=(inode, usize::MAX)).map(|(_, open)| open);
        opens.filter(|open| Arc::as_ptr(open) != left_out).cloned().collect()
    }

    fn key(&self) -> Option<(Inode, usize)> {
        Some((self.facts.inode?, std::ptr::from_ref(self).addr()))
    }
}
