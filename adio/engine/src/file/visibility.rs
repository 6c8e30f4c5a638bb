//! The moments at which a store whose clients cache must publish or refresh. On any other, each is one test.
//!
//! They concern every open of the file in this process: PnetCDF writes through one and reads through another.

use std::ops::Range;

use adio_core::access::Access;
use adio_core::{Direction, Result, catch_panic};

use super::{File, registry};
use crate::client_cache::Client;

/// The bounds of a write on behalf of the node's other ranks.
pub(super) const ANYWHERE: Range<u64> = 0..u64::MAX;

impl File {
    /// After a write through this node's client has returned or been started.
    pub(super) fn note_written(&self, direction: Direction, bounds: Range<u64>) {
        if direction == Direction::Write && !bounds.is_empty() {
            self.client.iter().for_each(|client| client.note_written(bounds.clone()));
        }
    }

    /// Notes that other nodes have published writes that this rank is entitled to see.
    pub(super) fn note_stale(&self) {
        self.for_each_client(|_, client| client.note_stale());
    }

    /// Before this node's client is asked for bytes or for the size.
    pub(super) fn refresh(&self) -> Result<()> {
        self.client.as_ref().map_or(Ok(()), Client::refresh)
    }

    /// Collective. Whatever any rank has written reaches the server, and shows on every node.
    pub(super) fn exchange_writes(&self, outcome: Result<()>) -> Result<()> {
        self.unite(outcome.and(self.publish(|_| true))).map(drop).inspect(|()| self.note_stale())
    }

    /// Collective. Before a blocking collective call, whose bytes another node may write or read for this rank.
    pub(super) fn before_exchange(&self, direction: Direction, access: Result<Access>) -> Result<Access> {
        if self.client.is_none() {
            return access;
        }
        self.await_collectives();
        if direction == Direction::Write {
            let bounds = access.as_ref().map_or(0..0, |access| access.file.bounds());
            let overlaps = |own: &Range<u64>| *own == ANYWHERE || (own.start < bounds.end && bounds.start < own.end);
            return self.publish(overlaps).and(access);
        }
        // What a read finds in a hole depends on every later write.
        if self.comm.place.nodes > 1 && self.mode.permits(Direction::Write).is_ok() {
            let published = self.publish(|_| true);
            let mine = published.as_ref().is_ok_and(|&published| published).into();
            if self.together(|group| group.agree(published.map(drop), [mine]))? != [0] {
                self.note_stale();
            }
        }
        self.refresh().and(access)
    }

    /// Collective. After aggregators have written for other nodes' ranks.
    pub(super) fn after_exchange(&self, is_aggregator: impl FnOnce() -> bool) -> Result<()> {
        if self.client.is_none() || self.comm.place.nodes == 1 {
            return Ok(());
        }
        let published = self.unite(if is_aggregator() { catch_panic(|| self.store.publish()) } else { Ok(()) });
        self.note_stale();
        published
    }

    /// Runs `transfer` as if the clients kept nothing.
    pub(super) fn past_client<T>(&self, access: &Access, transfer: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.client.is_none() {
            return transfer();
        }
        self.global.refresh(ANYWHERE)?;
        let moved = transfer();
        if access.direction == Direction::Write { self.global.publish().and(moved) } else { moved }
    }

    fn publish(&self, in_play: impl Fn(&Range<u64>) -> bool) -> Result<bool> {
        let mut any = Ok(false);
        self.for_each_client(|file, client| {
            let published = client.publish(&in_play, || file.requests.any_in_flight());
            any = any.clone().and_then(|any| Ok(any | published?));
        });
        any
    }

    fn for_each_client(&self, mut visit: impl FnMut(&Self, &Client)) {
        let Some(own) = &self.client else { return };
        visit(self, own);
        for other in registry::other_opens(self) {
            other.client.iter().filter(|_| other.is_open()).for_each(|client| visit(&other, client));
        }
    }
}
