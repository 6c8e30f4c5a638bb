//! One open's index of the node's pending records.

use std::collections::VecDeque;
use std::sync::Arc;

use adio_core::driver::Handle;
use adio_core::memory::room;
use adio_core::{MIB, Result};

use crate::flushing::copier::persist;
use crate::flushing::flusher::Flusher;
use crate::journal::format::Record;
use crate::journal::index::{Fragment, Index, within};
use crate::journal::pattern::cut;
use crate::node::NodeCache;

#[derive(Default)]
pub struct IndexReplica {
    index: Index,
    records: VecDeque<Record>,
    next: u64,
}

impl IndexReplica {
    /// The index, with every write that has returned. What it lacks is in the global file.
    pub fn catch_up(&mut self, node: &NodeCache) -> Result<&Index> {
        let head = node.slot().head.get();
        let fresh = persist(|| node.records(self.next.max(node.slot().tail.get())..head))?;
        self.next = head;
        let tail = node.slot().tail.get();
        while let Some(retired) = self.records.front().filter(|record| record.sequence < tail) {
            self.index.forget(retired);
            self.records.pop_front();
        }
        let fresh = fresh.into_iter().flatten().filter(|record| record.sequence >= tail);
        self.records.extend(fresh.clone());
        self.index.extend(fresh);
        Ok(&self.index)
    }
}

/// Lays `fragments`, oldest first, over `window`, which holds the file's bytes from `origin` on.
pub fn overlay_pending(
    flusher: &Arc<Flusher>,
    global: &dyn Handle,
    fragments: &[Fragment],
    window: &mut [u8],
    origin: u64,
) -> Result<()> {
    let (node, mut scratch) = (&flusher.node, Vec::new());
    for fragment in fragments {
        let is_read = node.logs.overlay(fragment, window, origin, &mut scratch).is_ok();
        // Once a record is flushed its space may be given back, or used again, in the middle of a read.
        if is_read && node.slot().tail.get() <= fragment.record.sequence {
            continue;
        }
        flusher.drain_to(fragment.record.sequence + 1)?;
        let pattern = &fragment.record.pattern;
        let mut rest = fragment.range.clone();
        while let Some(part) = pattern.clip(&rest).and_then(|rest| cut(rest, MIB).next()) {
            let stored = room(&mut scratch, part.end - part.start);
            let count = global.read_at(part.start, stored)?;
            stored[count..].fill(0);
            for run in pattern.runs_in(part.clone()) {
                within(window, origin, &run).copy_from_slice(within(stored, part.start, &run));
            }
            rest.start = part.end;
        }
    }
    Ok(())
}
