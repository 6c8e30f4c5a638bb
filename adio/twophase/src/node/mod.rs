//! What the ranks of a node share in memory: their progress, and the aggregators' buffers.

mod arena;
mod atomic;
mod coverage;
mod extents;
mod gather;
mod state;

pub(crate) use arena::{Arena, Capacity, ChunkBuffer};
pub(crate) use coverage::Coverage;
pub(crate) use extents::Extents;
pub(crate) use state::NodeMemory;
pub use state::{Node, NodeCounters, NodeEvents};
