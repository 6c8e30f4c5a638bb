//! A store whose server would begin to write to its disks only at the sync that ends a joint flush.
//!
//! The nodes take turns to sync on the way, so that the disks work while the other nodes send.

use std::sync::Arc;
use std::time::{Duration, Instant};

use adio_core::driver::{Handle, Place};
use adio_core::stats::Recorder;
use adio_core::{Result, forward};
use parking_lot::Mutex;

/// From one node's sync to the next one's, unless they take longer.
const TURN: Duration = Duration::from_millis(70);

pub(super) struct SyncingInTurns {
    store: Arc<dyn Handle>,
    nodes: u32,
    due: Mutex<Instant>,
}

impl SyncingInTurns {
    /// `store` itself where that would gain nothing.
    pub(super) fn over(store: &Arc<dyn Handle>, place: Place<'_>) -> Arc<dyn Handle> {
        if place.node_rank != 0 || !store.capabilities().sync_starts_writeback {
            return store.clone();
        }
        let due = Mutex::new(Instant::now() + TURN * (place.node as u32 + 1));
        Arc::new(Self { store: store.clone(), nodes: place.nodes as u32, due })
    }
}

impl Handle for SyncingInTurns {
    forward!(store: facts, capabilities, read_at, read_modify_write, sync, refresh, size, resize, allocate);
    forward!(store: with_lock, is_locked, lock_ahead);

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.store.write_at(offset, from)?;
        let began = Instant::now();
        if let Some(mut due) = self.due.try_lock().filter(|due| **due <= began) {
            self.store.sync()?;
            *due = began + TURN.max(began.elapsed()) * self.nodes;
        }
        Ok(())
    }

    /// A node that has written its last chunk need not wait for the others.
    fn publish(&self) -> Result<()> {
        self.store.sync()
    }

    fn stats(&self) -> &Recorder {
        self.store.stats()
    }
}
