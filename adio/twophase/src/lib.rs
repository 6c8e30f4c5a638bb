//! Two-phase I/O for reads and writes, with no MPI, no I/O and no threads in it.
//!
//! The file is cut into chunks, each with one aggregator ([`Domains`]). A rank offers its pieces of those chunks in
//! a global order, through shared buffers: those of its own node's aggregators, or a pool that a relay sends on. A
//! piece that it alone has of another node's chunk, it sends itself. There are no global rounds.
//! An aggregator serves a chunk as soon as every rank has moved past it, and the piece that
//! comes first in the order can always move, so nobody waits forever.
//!
//! An [`Exchange`] is one rank's side of one call. It asks for [`ExchangeAction`]s, is told of [`ExchangeEvent`]s, and never waits.

mod exchange;
mod fault;
mod node;
mod plans;
#[cfg(test)]
mod simulation;

pub use exchange::{
    Agreement, AgreementStep, ChunkIo, CollectiveCall, CommRank, Contribution, Exchange, ExchangeAction, ExchangeEvent,
    Outcome, Packet, Preference, Tag,
};
pub use node::{Node, NodeCounters, NodeEvents};
pub use plans::{Aggregators, Domains, Piece, Plan, Rounds};
