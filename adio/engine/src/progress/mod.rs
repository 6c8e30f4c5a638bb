//! What makes adio's messages move: the program's own calls, a hook in the host MPI, or a thread.

mod agent;
mod tasks;
mod waits;
mod watchdog;

#[doc(hidden)]
pub use agent::{allow_async_hook, is_thread_asked_for};
pub(crate) use agent::{has_agent_to_stop, start_agent, stop_agent};
pub use tasks::poll;
pub(crate) use tasks::{may_call_mpi, polled, repeat};
pub use waits::wait_for;
pub(crate) use waits::{FOR_MESSAGES, FOR_NODE, MessagesDue, poll_for};
pub use watchdog::patience;
pub(crate) use watchdog::{Watched, watch};
