//! How a journal tells its own job's changes to the global file from those made after the job died.
//!
//! At rest the journal holds the file's exact stamp. Before the job changes the file it takes a lease: a time up to
//! which a newer stamp is its own doing. A job on several nodes cannot know when the others write, so it keeps
//! renewing the lease while it has pending data, and shows it to them in its mark. Times are those of the server.

use std::time::Duration;

use super::format::JournalState;
use super::stamp::Stamp;

/// The most by which a slow flush lengthens a lease.
const LONGEST_EXTENSION: Duration = Duration::from_secs(60);

/// One write has to land within the term. On several nodes it also covers the time that a job takes to die.
fn term(nodes: u64) -> u64 {
    Duration::from_secs(if nodes > 1 { 5 } else { 1 }).as_nanos() as u64
}

/// The state for a change that starts `now`, or `None` if `state` covers it. What a flush of some `age` has under way
/// may take as long again to land.
pub fn renewed(state: JournalState, nodes: u64, now: u64, age: Duration) -> Option<JournalState> {
    let (start, term) = (now.saturating_add(age.min(LONGEST_EXTENSION).as_nanos() as u64), term(nodes));
    (state.lease < start.saturating_add(term * 3 / 4))
        .then_some(JournalState { lease: start.saturating_add(term), ..state })
}

/// The lease that a mark shows to other nodes `now`, with an `extension`.
pub fn of_mark(now: u64, extension: Duration) -> u64 {
    now.saturating_add(term(2) + extension.min(LONGEST_EXTENSION).as_nanos() as u64)
}

/// The time until every new stamp is sure to lie beyond the lease.
pub fn remainder(state: &JournalState, now: u64) -> Duration {
    Duration::from_nanos(state.lease.saturating_sub(now)) + state.seen.granularity()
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
