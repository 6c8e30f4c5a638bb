//! One process's access, carried out alone: through mappings, through a sieve, or with a call for each run.

mod batch;
mod mapped;
mod plain;
mod sieve;
mod state;
mod transfer;

pub use batch::Batcher;
pub use sieve::{call_cost, rewrite};
pub use transfer::transfer;
