//! The report for programs.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::summary::{Summary, seconds};
use super::tally::{Event, Phase, SIZE_LIMITS};
use super::text::call_name;
use crate::hints::{Hints, Withheld};

pub(super) fn line(path: &Path, hints: &Hints, summary: &Summary, off: &[Withheld], advice: &[&str]) -> String {
    let times = &summary.total.times;
    let blocked = |phase| summary.mean(times.blocked_in(phase));
    let calls = summary.traffic().map(|(kind, traffic)| {
        (call_name(kind), json!({ "calls": traffic.calls, "bytes": traffic.bytes, "runs": traffic.runs }))
    });
    let sizes = [0].iter().chain(&SIZE_LIMITS).zip(summary.total.sizes);
    let off = off.iter().map(|Withheld { hint, asked, reason }| (*hint, json!({ "asked": asked, "reason": reason })));
    let record = json!({
        "file": path.to_string_lossy(),
        "closed_at": SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "ranks": summary.ranks,
        "ranks_recorded": summary.recorded,
        "open_seconds": summary.mean(times.open),
        "calls": Value::from_iter(calls),
        "sizes": Value::from_iter(sizes.map(|(from, calls)| json!({ "from_bytes": from, "calls": calls }))),
        "blocked_seconds": {
            "total": summary.mean(times.all_blocked()),
            "copy": blocked(Phase::Copy),
            "exchange": blocked(Phase::Exchange),
            "io": blocked(Phase::Io),
            "flush_wait": blocked(Phase::FlushWait),
            "other": blocked(Phase::Call),
        },
        "slowest": { "rank": summary.slowest.0, "blocked_seconds": seconds(summary.slowest.1.all_blocked()) },
        "cache": {
            "written_bytes": summary.count(Event::CachedByte),
            "flushed_bytes": summary.count(Event::FlushedByte),
            "hits": summary.count(Event::CacheHit),
            "misses": summary.count(Event::CacheMiss),
            "stalls": summary.count(Event::CacheStall),
            "flush_seconds": seconds(times.flush),
            "hidden_flush_seconds": seconds(times.hidden_flush),
        },
        "hints": Value::from_iter(hints.settings()),
        "off": Value::from_iter(off),
        "advice": advice,
    });
    format!("{record}\n")
}
