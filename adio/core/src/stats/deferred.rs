//! The report of a flush that has outlived its file's close.

use std::path::Path;

use serde_json::json;

use super::output::{self, OUTPUTS, Sink};
use super::summary::{Summary, seconds};
use super::tally::{Event, Tally};
use super::{json, text};
use crate::hints::show_size;
use crate::log;

/// How a deferred flush has ended on one rank.
#[derive(Clone, Debug)]
pub struct FlushEnd {
    /// The node's name.
    pub node: String,
    /// What the node held of the file at the close. Only its first rank, which speaks for it, has that.
    pub cached_bytes: Option<u64>,
    /// Why data may still be cached.
    pub failure: Option<String>,
}

/// Reports the `end`, given all that the rank has counted since the close. The ranks cannot meet any more.
pub(super) fn report(path: &Path, world_rank: usize, end: &FlushEnd, since_close: Tally) {
    let summary = Summary::of(1, &[(world_rank, since_close)]);
    match (&OUTPUTS.stats, end.cached_bytes) {
        (Some(Sink::Terminal), Some(bytes)) => log::print(line(path, end, bytes, &summary)),
        (Some(Sink::File(file)), bytes) if bytes.is_some() || summary.count(Event::FlushedByte) > 0 => {
            // With the keys of a close, so that a script that adds up the lines counts this one too.
            let mut record = json::record(path, &summary, Vec::new(), &[], &[]);
            record["after_close"] = json!({
                "node": end.node,
                "rank": world_rank,
                "seconds": seconds(summary.total.times.open),
                "cached_bytes": bytes,
                "error": end.failure,
            });
            output::append(file, "", &format!("{record}\n"));
        }
        _ => {}
    }
}

fn line(path: &Path, FlushEnd { node, failure, .. }: &FlushEnd, bytes: u64, summary: &Summary) -> String {
    let times = &summary.total.times;
    let (took, verb) = (text::duration(seconds(times.open)), if failure.is_some() { "stopped" } else { "ended" });
    let mut line =
        format!("{}: the flush of {} on {node} {verb} {took} after the close", path.display(), show_size(bytes));
    for (name, usage) in summary.total.routines.iter() {
        line += &format!("; {name} waited {}", text::duration(seconds(usage.time)));
    }
    line + &failure.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default()
}
