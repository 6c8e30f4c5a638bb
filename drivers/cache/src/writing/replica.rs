//! One open's index of the node's pending records.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use adio_core::Result;

use crate::flushing::copier::persist;
use crate::flushing::flusher::Flusher;
use crate::journal::index::{Fragment, Index, within};
use crate::journal::record::Record;
use crate::node::NodeCache;
use crate::storage::logs::from_origin;

#[derive(Default)]
pub struct IndexReplica {
    index: Index,
    records: VecDeque<Record>,
    next: u64,
}

impl IndexReplica {
    /// The index, with every write that has returned. What it lacks is in the spill or the global file.
    pub fn catch_up(&mut self, node: &NodeCache) -> Result<&Index> {
        let head = node.slot().head.get();
        let fresh = persist(|| node.records(self.next.max(node.slot().retired.get())..head))?;
        self.next = head;
        let retired = node.slot().retired.get();
        while let Some(oldest) = self.records.front().filter(|record| record.sequence < retired) {
            self.index.forget(oldest);
            self.records.pop_front();
        }
        let fresh = fresh.into_iter().flatten().filter(|record| record.sequence >= retired);
        self.records.extend(fresh.clone());
        self.index.extend(fresh);
        Ok(&self.index)
    }
}

/// Lays `fragments`, oldest first, over `window`, which holds the file's bytes from `origin` on. Those that are retired
/// meanwhile are read from `beneath`.
pub fn overlay_pending(
    flusher: &Arc<Flusher>,
    beneath: impl Fn(u64, &mut [u8]) -> Result<usize>,
    mut fragments: &[Fragment],
    window: &mut [u8],
    origin: u64,
) -> Result<()> {
    let (node, mut scratch) = (&flusher.node, Vec::new());
    while let Some(fragment) = fragments.first() {
        let is_read = node.logs.overlay(fragment, window, from_origin(origin), &mut scratch).is_ok();
        // Once a record is retired its space may be given back, or used again, in the middle of a read.
        if is_read && node.slot().retired.get() <= fragment.record.sequence {
            fragments = &fragments[1..];
            continue;
        }
        if node.slot().retired.get() <= fragment.record.sequence {
            flusher.drain_to(fragment.record.sequence + 1)?;
        }
        // One read for all that have gone, since they may be interleaved.
        let retired = node.slot().retired.get();
        let (flushed, pending) = fragments.split_at(fragments.partition_point(|it| it.record.sequence < retired));
        fragments = pending;
        let widen = |all: Range<u64>, it: &Fragment| all.start.min(it.range.start)..all.end.max(it.range.end);
        let bounds = flushed.iter().fold(fragment.range.clone(), widen);
        let stored = within(window, origin, &bounds);
        let count = beneath(bounds.start, stored)?;
        stored[count..].fill(0);
    }
    Ok(())
}
