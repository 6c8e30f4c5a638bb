//! Collective I/O: one two-phase engine for reads and writes, blocking or not.
//!
//! The file is cut into chunks, each with one aggregator ([`Domains`]). A rank offers its pieces of those chunks in
//! a global order: through shared buffers to the aggregators of its own node, in messages to the others. There are
//! no global rounds. An aggregator serves a chunk as soon as every rank has moved past it, and the piece that
//! comes first in the order can always move, so nobody waits forever. A failure is noted and the exchange goes on.

mod aggregator;
mod arena;
mod coverage;
mod domains;
mod exchange;
mod group;
mod local_pieces;
mod network;
mod node;
mod plan;
mod remote_pieces;
mod sender;

pub use domains::{Domains, Piece};
pub use exchange::{Job, Outcome};
pub use group::Group;
pub use network::{InFlight, Network, Tag};
pub use node::{Node, NodeCounters};
pub use plan::{Aggregators, Plan, Rounds};
