//! What is decided before any byte moves: the aggregators, their rounds and their file domains.

mod domains;
mod plan;

pub use domains::{Domains, Piece};
pub use plan::{Aggregators, Plan, Rounds};
