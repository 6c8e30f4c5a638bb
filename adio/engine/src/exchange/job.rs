//! What a collective call needs to know of its file.

use std::sync::Arc;

use adio_core::Result;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_twophase::{Plan, Preference};

/// The file's side of a collective call. The plan is the same on every rank.
#[derive(Clone)]
pub struct Job<'a> {
    /// Who aggregates, and how.
    pub plan: &'a Plan,
    /// Whether this rank's route is two-phase I/O.
    pub preference: Preference,
    /// Where this rank, as an aggregator, reads and writes.
    pub store: &'a Arc<dyn Handle>,
    /// For a chunk that is written with holes.
    pub hints: &'a Arc<Hints>,
    /// The file is at least this long, though `store` may not know: the end is in another node's cache.
    pub least_size: u64,
    /// An aggregator publishes once it has written its last chunk.
    pub publishes: bool,
    /// `None` unless the call spans nodes whose clients cache.
    pub client: Option<Arc<dyn CachingClient>>,
}

/// This node's client of a store, where another node's writes do not show by themselves.
pub trait CachingClient: Send + Sync {
    /// Whether this rank has published writes since it last said so.
    fn take_news(&self) -> bool;

    /// Another node has published writes.
    fn invalidate(&self);

    /// Before a read: drops what the client holds, if it has been invalidated.
    fn refresh(&self) -> Result<()>;
}
