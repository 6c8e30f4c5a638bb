//! What happened to a file, and where the time went: `ADIO_STATS` and `ADIO_TRACE`.
//!
//! Each rank feeds a [`Recorder`]. At close the engine carries their bytes to rank 0, which calls [`report`].

mod advice;
mod clock;
mod json;
mod output;
mod recorder;
mod statistics;
mod summary;
mod tally;
mod text;
mod trace;

use std::path::Path;

use output::{OUTPUTS, Sink};
pub use recorder::{Recorder, Span};
pub use statistics::{Statistics, Transfers};
use summary::Summary;
pub use tally::{CallKind, Event, Phase};

use crate::hints::{Hints, Withheld};
use crate::log;

/// Writes what the environment asks for about the file at `path`, given each rank's [`Recorder::to_bytes`].
pub fn report(path: &Path, hints: &Hints, off: &[Withheld], ranks: &[Vec<u8>]) {
    // A rank that the launcher did not pass the variable to sends nothing.
    let records = ranks.iter().enumerate().filter_map(|(rank, bytes)| Some((rank, recorder::decode(bytes)?)));
    let (tallies, traces): (Vec<_>, Vec<_>) =
        records.map(|(rank, (tally, slices))| ((rank, tally), (rank, slices))).unzip();
    let summary = Summary::of(ranks.len(), &tallies);
    let mut advice = advice::advise(&summary, hints);
    advice.retain(|advice| !off.iter().any(|feature| advice.contains(&format!("{}=", feature.hint))));
    match &OUTPUTS.stats {
        Some(Sink::Terminal) => log::print_all(text::lines(path, &summary, off, &advice)),
        Some(Sink::File(file)) => output::append(file, "", &json::line(path, hints, &summary, off, &advice)),
        None => {}
    }
    trace::append(path, &traces);
}
