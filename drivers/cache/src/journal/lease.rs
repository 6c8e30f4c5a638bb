//! How a journal tells its own job's changes to the global file from those made after the job died.
//!
//! At rest the journal holds the file's exact stamp. Before the job changes the file it takes a lease: a time up to
//! which a newer stamp is its own doing. A job on several nodes cannot know when the others write, so it keeps
//! renewing the lease while it has pending data.

use std::time::Duration;

use super::format::JournalState;
use super::stamp::{self, Stamp};

/// How often a job on several nodes renews its lease.
pub const RENEWAL: Duration = Duration::from_secs(1);

/// One write has to land within the term. On several nodes it also covers the time that a job takes to die.
fn term(nodes: u64) -> u64 {
    Duration::from_secs(if nodes > 1 { 5 } else { 1 }).as_nanos() as u64
}

/// The state for a change that starts now, or `None` if `state` covers it.
pub fn renewed(state: JournalState, nodes: u64) -> Option<JournalState> {
    let (now, term) = (stamp::now(), term(nodes));
    (state.lease < now + term * 3 / 4).then_some(JournalState { lease: now + term, ..state })
}

/// The time until every new stamp is sure to lie beyond the lease.
pub fn remainder(state: &JournalState) -> Duration {
    Duration::from_nanos(state.lease.saturating_sub(stamp::now())) + state.seen.granularity()
}

/// What has become of a global file since its journal was last written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    Untouched,
    /// It changed while the job had a lease.
    Leased,
    Changed,
    Replaced,
}

pub fn judge(state: &JournalState, now: &Stamp) -> FileChange {
    let seen = &state.seen;
    if !seen.is_same_file(now) {
        FileChange::Replaced
    } else if (now.modified, now.size) == (seen.modified, seen.size)
        || (state.restore != 0 && now.modified == state.restore)
    {
        FileChange::Untouched
    } else if (seen.modified..=state.lease).contains(&now.modified)
        && (state.frontier == JournalState::NO_FRONTIER || now.size >= seen.size)
    {
        FileChange::Leased
    } else {
        FileChange::Changed
    }
}
