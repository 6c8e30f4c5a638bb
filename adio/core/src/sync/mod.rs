//! How threads and the processes of a node wait for each other.

mod cores;
mod event_count;
mod futex;
mod segment;
mod ticket;
mod waiter;
mod work_queue;

#[doc(hidden)]
pub use cores::Cores;
pub use event_count::EventCount;
pub use segment::{Segment, SegmentKey, Shareable};
pub use ticket::{COMPLETIONS, Completer, Ticket};
pub use waiter::{Step, Waiter};
pub use work_queue::WorkQueue;
pub(crate) use work_queue::side_by_side;
#[doc(hidden)]
pub use {EventCount as Bell, WorkQueue as Lane};
