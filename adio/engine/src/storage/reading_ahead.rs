//! What an open starts to fetch by itself, or lets the nodes fetch for each other.

use adio_core::driver::ReadCache;
use adio_core::hints::{CacheMode, Hints, PrefetchPolicy};

use super::joint_reading::JointReading;
use super::other_opens::has_writer;
use super::state::Storage;
use crate::progress::FOR_NODE;

impl Storage {
    /// Collective. It refreshes first, since a later refresh would outdate what has been fetched. One that fails here fails
    /// again at the first read.
    pub(super) fn start_reading_ahead(&mut self, hints: &Hints) {
        let spans_nodes = self.is_one_file && self.place.nodes > 1 && hints.collective_buffering;
        let only_fetches =
            !self.is_writable && hints.adio_cache != CacheMode::Disable && !self.capabilities.cheap_calls;
        match hints.adio_cache_prefetch {
            PrefetchPolicy::All => self.fetch_all(),
            PrefetchPolicy::Automatic if spans_nodes && only_fetches => {
                self.joint_reading = self.agree_to_read_jointly()
            }
            _ => {}
        }
    }

    fn fetch_all(&self) {
        let refreshed = self.unite(self.refresh());
        if refreshed.is_ok() && self.place.node_rank == 0 {
            self.store.read_cache().into_iter().for_each(|cache| _ = cache.prefetch(0..u64::MAX));
        }
    }

    /// Each rank takes its version after its node's last refresh, and before any other node can fetch.
    fn agree_to_read_jointly(&self) -> Option<JointReading> {
        let refreshed = self.refresh();
        let refreshed = self.comm.within_node(FOR_NODE, |group| group.unite(refreshed));
        let version = self.store.read_cache().and_then(ReadCache::version).filter(|_| !has_writer(&self.facts));
        let agreed = self.comm.together(|group| group.agree(refreshed, [version.is_none().into()]));
        let version = version.filter(|_| matches!(agreed, Ok([0])))?;
        Some(JointReading::new(&self.comm, self.store.clone(), version))
    }
}
