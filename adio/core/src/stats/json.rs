//! The report for programs.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use super::job::job_id;
use super::summary::{Summary, seconds};
use super::tally::{Event, Phase, SIZE_LIMITS, Sizes, Tally};
use super::text::call_name;
use crate::hints::{Setting, Withheld};

pub(super) fn record(path: &Path, summary: &Summary, hints: Vec<Setting>, off: &[Withheld], advice: &[&str]) -> Value {
    let times = &summary.total.times;
    let blocked = |phase| summary.mean(times.blocked_in(phase));
    let calls = summary.traffic().map(|(kind, traffic)| {
        (call_name(kind), json!({ "calls": traffic.calls, "bytes": traffic.bytes, "runs": traffic.runs }))
    });
    let off = off.iter().map(|Withheld { hint, asked, reason }| (*hint, json!({ "asked": asked, "reason": reason })));
    json!({
        "file": path.to_string_lossy(),
        "job": job_id(),
        "closed_at": SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        "ranks": summary.ranks,
        "ranks_recorded": summary.recorded,
        "open_seconds": summary.mean(times.open),
        "calls": Value::from_iter(calls),
        "sizes": sizes(summary.total.sizes),
        "syncs": summary.syncs().calls,
        "routines": routines(summary),
        "routes": routes(&summary.total),
        "two_phase": { "writes": summary.count(Event::TwoPhaseWrite), "reads": summary.count(Event::TwoPhaseRead) },
        "store": store(&summary.total),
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
        "past_cache": past_cache(&summary.total),
        "hints": Value::from_iter(hints),
        "off": Value::from_iter(off),
        "advice": advice,
    })
}

fn sizes(sizes: Sizes) -> Value {
    [0].iter()
        .chain(&SIZE_LIMITS)
        .zip(sizes)
        .map(|(from, calls)| json!({ "from_bytes": from, "calls": calls }))
        .collect()
}

fn routines(summary: &Summary) -> Value {
    let routines = summary.total.routines.iter().map(|(name, usage)| {
        (&**name, json!({ "calls": usage.calls, "bytes": usage.bytes, "blocked_seconds": summary.mean(usage.time) }))
    });
    routines.collect()
}

fn routes(total: &Tally) -> Value {
    let routes = total.routes.iter().map(|(taken, usage)| {
        json!({
            "direction": taken.verb(),
            "call": taken.calls,
            "route": taken.route,
            "reason": taken.reason,
            "calls": usage.calls,
            "bytes": usage.bytes,
        })
    });
    routes.collect()
}

fn store(total: &Tally) -> Value {
    let calls = total.store.iter().map(|(call, usage)| {
        let mut figures = json!({ "calls": usage.calls, "seconds": seconds(usage.time) });
        if call.moves_bytes() {
            (figures["bytes"], figures["sizes"]) = (usage.bytes.into(), sizes(usage.sizes));
        }
        (call.name(), figures)
    });
    calls.collect()
}

fn past_cache(total: &Tally) -> Value {
    let causes = total.past_cache.iter();
    causes
        .map(|(cause, usage)| json!({ "reason": cause.reason(), "calls": usage.calls, "bytes": usage.bytes }))
        .collect()
}
