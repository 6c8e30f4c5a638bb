//! How threads and the processes of a node wait for each other.

mod bell;
mod pool;
mod segment;
mod ticket;
mod waiter;

pub use bell::Bell;
pub use pool::Lane;
pub use segment::{Segment, SegmentKey, Shareable};
pub use ticket::{COMPLETIONS, Completer, Ticket};
pub use waiter::{Step, Waiter};
