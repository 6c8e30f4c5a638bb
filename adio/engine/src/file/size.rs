//! A file's size.

use adio_core::driver::Handle;
use adio_core::{Direction, Result, catch_panic};

use super::visibility::ANYWHERE;
use super::{File, non_negative};
use crate::coherence::Coherence;

impl File {
    /// The size in bytes, cached writes included.
    pub fn size(&self) -> Result<u64> {
        self.call(|| self.known_size())
    }

    /// Collective. Cuts the file, or extends it with zeros.
    pub fn set_size(&self, size: i64) -> Result<()> {
        // A client that has the file open may never learn of a cut that it has not made itself.
        let on_every_node = self.client.is_some() && self.settings().is_one_file;
        self.change_size(size, on_every_node, |store, size| store.resize(size))
    }

    /// Collective. Reserves storage for the first `size` bytes.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(size, false, |store, size| store.allocate(size))
    }

    pub(super) fn known_size(&self) -> Result<u64> {
        self.await_twins(0..u64::MAX)?;
        // In this order, a write that is flushed meanwhile is seen by one of the two.
        let cached_end = self.cached_end();
        if self.is_atomic() {
            self.note_stale();
        }
        self.refresh()?;
        Ok(self.store.size()?.max(cached_end))
    }

    /// Where the writes end that other nodes may have cached.
    pub(super) fn cached_end(&self) -> u64 {
        self.coherence.as_ref().map_or(0, Coherence::cached_end)
    }

    fn change_size(
        &self,
        size: i64,
        on_every_node: bool,
        change: impl FnOnce(&dyn Handle, u64) -> Result<()>,
    ) -> Result<()> {
        self.call(|| {
            let permitted = self.mode.permits(Direction::Write).and(self.mode.permits_random_access());
            let permitted = permitted.and_then(|()| self.await_twins(0..u64::MAX));
            let size = self.insist_on_same("the size", permitted.and(non_negative("size", size)))?;
            self.drain()?;
            let changed = if self.team.place.is_first() || (on_every_node && self.team.place.node_rank == 0) {
                self.note_written(Direction::Write, ANYWHERE);
                catch_panic(|| self.refresh().and_then(|()| change(&*self.store, size)))
            } else {
                Ok(())
            };
            self.exchange_writes(changed)?;
            // At once, since a client that still believed in the old size could write it back.
            if self.client.is_some() { self.unite(self.refresh()) } else { Ok(()) }
        })
    }
}
