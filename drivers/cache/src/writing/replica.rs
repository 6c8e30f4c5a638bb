//! One open's index of the node's pending records.

use std::collections::VecDeque;

use adio_core::Result;

use crate::flushing::copier::persist;
use crate::journal::format::Record;
use crate::journal::index::Index;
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
