//! Whether an orphan's data may still go to its global file.
//!
//! Among adio's writers its mark decides. Any other hand shows only in the file's times, and in its bytes.

use std::time::Duration;
use std::{fmt, io};

use super::evidence::{Comparison, Overwritten};
use crate::journal::format::{Header, Journal, JournalKind, JournalState};
use crate::journal::lease::{self, FileChange};
use crate::journal::stamp::{self, Stamp};
use crate::marking::mark::{Holder, Mark};
use crate::marking::site::{Listing, MarkSite};
use crate::storage::folder::CacheDir;

/// How long after its lease a write that was under way at a death may still land.
const LATEST_LANDING: Duration = Duration::from_secs(600);

/// Why an orphan is not flushed without more ado.
#[derive(Debug)]
pub enum Staleness {
    Unreachable(io::Error),
    Replaced,
    Changed,
    Superseded,
    Unmarked,
    Rebooted,
    Opaque,
}

impl Staleness {
    /// Whether the name still leads to the orphan's own file.
    pub fn yields_to_force(&self) -> bool {
        !matches!(self, Self::Unreachable(_) | Self::Replaced)
    }
}

impl fmt::Display for Staleness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(cause) => write!(f, "cannot find the file: {cause}"),
            Self::Replaced => f.write_str("the file was replaced after its job ended"),
            Self::Changed => f.write_str("the file was changed after its job ended"),
            Self::Opaque => f.write_str("a plugin stores the file, so a change after its job ended would not show"),
            Self::Superseded => f.write_str("the file was opened for writing, or deleted, after its job ended"),
            Self::Rebooted => f.write_str("the node has started anew, so the cache may lack its last writes"),
            Self::Unmarked => f.write_str("another writer has taken the file over since its job ended"),
        }?;
        f.write_str(if self.yields_to_force() {
            "; --force writes to it anyway"
        } else {
            "; --to names where the data is to go"
        })
    }
}

/// The changes of a plugin need not show in the file's times, unless it `is_built_in`.
pub fn staleness(dir: &CacheDir, journal: &Journal, is_built_in: fn(&str) -> bool) -> Option<Staleness> {
    judge(dir, journal, is_built_in).unwrap_or_else(|cause| Some(Staleness::Unreachable(cause)))
}

/// After a loss of power, the disk may hold an older journal that looks intact. A second copy is written only once.
pub fn may_lack_writes(dir: &CacheDir, header: &Header, mark: &Holder) -> bool {
    header.kind == JournalKind::Pending && header.boot != stamp::boot() && dir.synced() <= mark.since
}

fn judge(dir: &CacheDir, journal: &Journal, is_built_in: fn(&str) -> bool) -> io::Result<Option<Staleness>> {
    let Journal { header, state, .. } = journal;
    // In this order, the marks are new enough for any change that shows in the stamp.
    let (now, has_token) = (Stamp::at(&header.path)?, header.token != 0);
    let listing = if has_token { MarkSite::at(&header.path)?.list()? } else { Listing::default() };
    // An original's journal knows more of its own changes than its mark does.
    let is_own =
        |mark: &&Mark| header.kind == JournalKind::Pending && mark.holder().is_some_and(|it| it.token == header.token);
    let others: Vec<_> = listing.marks().filter(|mark| !is_own(mark)).collect();
    let state = match others.iter().filter_map(|mark| mark.until()).max() {
        Some(until) => JournalState { lease: state.lease.max(until), frontier: JournalState::NO_FRONTIER, ..*state },
        None => *state,
    };
    let overwritten = |from| Comparison::new(dir, journal).and_then(|it| it.overwritten(from)).ok();
    // A kill does not stop a write that the store already has. Then only the bytes can tell.
    let has_landed_late = || {
        let may_be_late =
            (state.lease + 1..state.lease.saturating_add(LATEST_LANDING.as_nanos() as u64)).contains(&now.modified);
        let sizes = listing.marks().filter_map(Mark::holder).map(|holder| holder.size);
        let is_another_busy = others.iter().filter_map(|mark| mark.holder()).any(|holder| holder.is_busy);
        let least = if is_another_busy { Overwritten::Zeros } else { Overwritten::OwnBytes };
        may_be_late
            && now.size >= sizes.fold(state.seen.size.max(1), u64::max)
            && overwritten(0).is_some_and(|it| (least..Overwritten::ForeignBytes).contains(&it))
    };
    Ok(match lease::judge(&state, &now) {
        FileChange::Replaced => Some(Staleness::Replaced),
        _ if dir.is_superseded() => Some(Staleness::Superseded),
        _ if has_token && listing.holder(header.token).is_none() => Some(Staleness::Unmarked),
        _ if listing.holder(header.token).is_some_and(|mark| may_lack_writes(dir, header, mark)) => {
            Some(Staleness::Rebooted)
        }
        FileChange::Changed if !(has_token && has_landed_late()) => Some(Staleness::Changed),
        // Beyond the frontier the job has left only holes and pending data, so a file that grows has no window.
        FileChange::Leased if overwritten(state.frontier) == Some(Overwritten::ForeignBytes) => {
            Some(Staleness::Changed)
        }
        _ if !has_token && !is_built_in(&header.driver) => Some(Staleness::Opaque),
        _ => None,
    })
}
