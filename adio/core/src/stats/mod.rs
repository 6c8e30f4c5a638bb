//! What happened to a file, and where the time went: `ADIO_STATS` and `ADIO_TRACE`.
//!
//! Each rank feeds a [`Recorder`]. At close the engine carries their bytes to rank 0, which calls [`report`].

mod advice;
mod clock;
mod deferred;
mod job;
mod json;
mod keys;
mod output;
mod recorder;
mod recording;
mod statistics;
mod summary;
mod tally;
mod text;
mod trace;

use std::path::Path;

pub use deferred::FlushEnd;
pub use job::job_id;
pub(crate) use keys::RouteTaken;
pub use keys::{PastCache, StoreCall};
use output::{OUTPUTS, Sink};
pub use recorder::{Recorder, Span};
pub use statistics::{Statistics, Transfers};
use summary::Summary;
pub use tally::{CallKind, Event, Phase};

use crate::hints::{Hints, Withheld};
use crate::log;

/// Writes what the environment asks for about the file at `path`, given what each rank's [`Recorder::close`] handed on.
pub fn report(path: &Path, hints: &Hints, off: &[Withheld], ranks: &[Vec<u8>]) {
    let mut summary = Summary::of(ranks.len(), &[]);
    // A rank that the launcher did not pass the variable to sends nothing.
    for (rank, record) in ranks.iter().enumerate().filter_map(|(rank, bytes)| Some((rank, recorder::decode(bytes)?))) {
        trace::append(path, record.world_rank, &record.slices);
        summary.add(rank, record.tally);
    }
    let mut advice = advice::advise(&summary, hints);
    advice.retain(|advice| !off.iter().any(|feature| advice.contains(&format!("{}=", feature.hint))));
    match &OUTPUTS.stats {
        Some(Sink::Terminal) => log::print_all(text::lines(path, job_id().as_deref(), &summary, off, &advice)),
        Some(Sink::File(file)) => {
            output::append(file, "", &format!("{}\n", json::record(path, &summary, hints.settings(), off, &advice)));
        }
        None => {}
    }
}
