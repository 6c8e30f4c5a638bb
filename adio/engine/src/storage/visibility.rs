//! Publishing and refreshing, for every open of the file in this process: PnetCDF writes through one and reads through
//! another. Where the clients are coherent, each step is one test.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::driver::ReadCache;
use adio_core::{Direction, Result};

use super::client::Client;
use super::state::Storage;
use crate::exchange::CachingClient;

/// The bounds of a write on behalf of the node's other ranks.
pub(crate) const ANYWHERE: Range<u64> = 0..u64::MAX;

impl Storage {
    /// After a transfer through this node's client has returned, or has become a request.
    pub(crate) fn note_transfer(&self, direction: Direction, bounds: Range<u64>) {
        if direction == Direction::Write && !bounds.is_empty() {
            self.client.iter().for_each(|client| client.note_written(bounds.clone()));
            self.owners.iter().for_each(|_| self.has_written_past.store(true, SeqCst));
        }
    }

    /// Notes that other nodes have published writes that this rank is entitled to see.
    pub(crate) fn note_stale(&self) {
        self.for_each_client(|_, client| client.note_stale());
        self.for_each_read_cache(|cache| cache.discard());
    }

    pub(super) fn for_each_read_cache(&self, visit: impl Fn(&dyn ReadCache)) {
        let others = self.other_opens();
        others.iter().map(|open| &**open).chain([self]).filter_map(|open| open.store.read_cache()).for_each(visit);
    }

    /// Before this node's client is asked for bytes or for the size.
    pub(super) fn refresh(&self) -> Result<()> {
        self.client.as_ref().map_or(Ok(()), Client::refresh)
    }

    /// Publishes the writes that are `in_play`.
    pub(super) fn publish(&self, in_play: impl Fn(&Range<u64>) -> bool) -> Result<()> {
        let mut any = Ok(false);
        self.for_each_client(|open, client| {
            let published = client.publish(&in_play, || open.requests.any_in_flight());
            any = any.clone().and_then(|any| Ok(any | published?));
        });
        if !matches!(any, Ok(false)) {
            self.for_each_client(|_, client| client.note_news());
        }
        any.map(drop)
    }

    /// Collective. Whatever any rank has written reaches the server, and shows on every node.
    pub(super) fn publish_everywhere(&self, outcome: Result<()>) -> Result<()> {
        self.unite(outcome.and(self.publish(|_| true))).inspect(|()| self.note_stale())
    }

    /// For a change of view. HDF5 makes one after each collective write, and then has ranks read each other's parts
    /// with no sync. If this answers true on any rank, all must [`note_stale`](Self::note_stale).
    pub(crate) fn publish_collective_writes(&self) -> Result<bool> {
        if self.owes_publish.swap(false, SeqCst) { self.publish(|_| true).map(|()| true) } else { Ok(false) }
    }

    fn for_each_client(&self, mut visit: impl FnMut(&Self, &Client)) {
        let Some(own) = &self.client else { return };
        visit(self, own);
        for other in self.other_opens() {
            other.client.iter().for_each(|client| visit(&other, client));
        }
    }
}

impl CachingClient for Storage {
    fn take_news(&self) -> bool {
        self.client.as_ref().is_some_and(Client::take_news)
    }

    fn invalidate(&self) {
        self.note_stale();
    }

    fn refresh(&self) -> Result<()> {
        Storage::refresh(self)
    }
}
