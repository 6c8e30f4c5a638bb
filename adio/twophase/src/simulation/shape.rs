//! The shape of a simulated job.

use std::sync::Arc;

use adio_core::driver::{Capabilities, Facts};
use adio_core::hints::{Hints, Size};
use adio_core::route::Placement;

use crate::node::{Arena, Capacity};
use crate::{Aggregators, Node, Plan, Rounds};

pub(super) struct JobShape {
    /// The ranks of each node.
    pub(super) nodes: Vec<Vec<usize>>,
    pub(super) hints: Hints,
    pub(super) facts: Facts,
    /// Overrules the hints.
    pub(super) chunk: Option<u64>,
    /// A node's ranks use one mapping of its memory, with buffers from the start.
    pub(super) shares_mappings: bool,
}

impl JobShape {
    /// Ranks dealt to the nodes in turn, and chunks of 64 bytes.
    pub(super) fn new(nodes: usize, ranks: usize) -> Self {
        let mut hints = Hints::default();
        hints.cb_buffer_size = Some(Size(256));
        let nodes = (0..nodes).map(|node| (node..ranks).step_by(nodes).collect()).collect();
        Self { nodes, hints, facts: Facts::default(), chunk: None, shares_mappings: false }
    }

    pub(super) fn plan(&self, home: usize) -> Plan {
        let mut rounds = Rounds::choose(&self.hints, &self.facts, Capabilities::implied_by(&self.facts));
        rounds.chunk = self.chunk.unwrap_or(rounds.chunk);
        Plan {
            aggregators: Aggregators::choose(&self.nodes, home, None, &self.hints, &self.facts),
            rounds,
            ranks: self.nodes.iter().map(Vec::len).sum(),
            placement: Placement::Uncached,
        }
    }

    /// Each rank of a node, with its own view of the memory that they share.
    pub(super) fn join(&self, home: usize) -> impl Iterator<Item = (usize, Node)> {
        let size = self.nodes[home].len();
        let mut first = Node::create(size).unwrap();
        if self.shares_mappings {
            let buffers = Capacity { slots: 12, bytes: self.plan(home).rounds.chunk as usize };
            first.arena = Some(Arc::new(Arena::create(buffers, 1).unwrap()));
        }
        let join = |rank| {
            if self.shares_mappings { first.sibling(rank) } else { Node::join(first.key(), rank, size).unwrap() }
        };
        let others: Vec<_> = (1..size).map(join).collect();
        self.nodes[home].iter().copied().zip(std::iter::once(first).chain(others))
    }
}
