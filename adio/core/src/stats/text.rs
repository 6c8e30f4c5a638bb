//! The report for people.

use std::cmp::Reverse;
use std::path::Path;

use super::summary::{BLOCKING, Summary, seconds};
use super::tally::{CallKind, Event, SIZE_LIMITS, Sizes, Usage};
use crate::Direction;
use crate::hints::{Withheld, show_size};

/// A routine is named if it has caused at least one part in so many of the time blocked.
const NOTABLE: u64 = 20;

/// A label and its text.
type Row = (&'static str, String);

pub(super) fn lines(
    path: &Path,
    job: Option<&str>,
    summary: &Summary,
    off: &[Withheld],
    advice: &[&str],
) -> Vec<String> {
    let (ranks, open) = (counted(summary.ranks as u64, "rank", "s"), duration(summary.mean(summary.total.times.open)));
    let job = job.map(|id| format!(", job {id}")).unwrap_or_default();
    let missing = (summary.recorded < summary.ranks)
        .then(|| ("missing", format!("ADIO_STATS reached only {} of the ranks", summary.recorded)));
    let off = off.iter().map(|Withheld { hint, asked, reason }| ("off", format!("{hint}={asked}: {reason}")));
    let rows = (missing.into_iter())
        .chain([calls, times, routes, cache, store].into_iter().flat_map(|section| section(summary)))
        .chain(off)
        .chain(advice.iter().map(|&advice| ("advice", advice.into())));
    let head = format!("{}: {ranks}, open for {open}{job}", path.display());
    [head].into_iter().chain(rows.map(|(label, text)| format!("  {label:<11}{text}"))).collect()
}

/// What the program asked for.
fn calls(summary: &Summary) -> Vec<Row> {
    let mut rows = Vec::new();
    for (kind, traffic) in summary.traffic() {
        let runs = if traffic.runs > traffic.calls {
            format!(" in runs of {}", show_size(traffic.mean_run()))
        } else {
            String::new()
        };
        rows.push((
            call_name(kind),
            format!("{}, {}{runs}", counted(traffic.calls, "call", "s"), show_size(traffic.bytes)),
        ));
    }
    if !rows.is_empty() {
        rows.push(("sizes", sizes(summary.total.sizes)));
    }
    if summary.syncs().calls > 0 {
        rows.push(("sync", counted(summary.syncs().calls, "call", "s")));
    }
    rows
}

/// How long it waited, for what, and where.
fn times(summary: &Summary) -> Vec<Row> {
    let (times, mean) = (&summary.total.times, |time| duration(summary.mean(time)));
    let parts = BLOCKING.map(|(phase, name)| format!("{name} {}", mean(times.blocked_in(phase))));
    let mut rows = vec![("blocked", format!("{} a rank: {}", mean(times.all_blocked()), parts.join(", ")))];
    let mut routines: Vec<_> = summary.total.routines.iter().map(|(name, usage)| (Reverse(usage.time), name)).collect();
    routines.retain(|(time, _)| time.0 >= times.all_blocked() / NOTABLE);
    routines.sort();
    let routines: Vec<_> = routines.iter().map(|(time, name)| format!("{name} {}", mean(time.0))).collect();
    if !routines.is_empty() {
        rows.push(("blocked in", routines.join(", ")));
    }
    if summary.recorded > 1 {
        let (rank, times) = summary.slowest;
        rows.push(("slowest", format!("rank {rank}, blocked for {}", duration(seconds(times.all_blocked())))));
    }
    rows
}

/// Which way the bytes went.
fn routes(summary: &Summary) -> Vec<Row> {
    let routes = summary.total.routes.iter().map(|(taken, usage)| {
        let calls = counted(usage.calls, &format!("{} {}", taken.calls, taken.verb()).replace("any ", ""), "s");
        ("route", format!("{calls}, {}: {}, since {}", show_size(usage.bytes), taken.route, taken.reason))
    });
    let two_phase =
        [(Direction::Write, "collective write"), (Direction::Read, "collective read")].map(|(direction, noun)| {
            let calls = summary.traffic_where(|kind| kind.collective && kind.direction == direction).calls;
            (calls > 0)
                .then(|| format!("{} of {}", summary.count(Event::two_phase(direction)), counted(calls, noun, "s")))
        });
    let two_phase: Vec<_> = two_phase.into_iter().flatten().collect();
    routes.chain((!two_phase.is_empty()).then(|| ("two-phase", two_phase.join(", ")))).collect()
}

fn cache(summary: &Summary) -> Vec<Row> {
    let (times, mut rows) = (&summary.total.times, Vec::new());
    let bytes = [Event::CachedByte, Event::FlushedByte].map(|event| summary.count(event));
    let events = [(Event::CacheHit, "hit", "s"), (Event::CacheMiss, "miss", "es"), (Event::CacheStall, "stall", "s")];
    if bytes != [0; 2] || events.iter().any(|(event, ..)| summary.count(*event) > 0) {
        let [cached, flushed] = bytes.map(show_size);
        let events = events.map(|(event, noun, plural)| counted(summary.count(event), noun, plural));
        rows.push(("cache", format!("{cached} written, {flushed} flushed, {}", events.join(", "))));
    }
    for (cause, Usage { calls, bytes, .. }) in summary.total.past_cache.iter() {
        rows.push((
            "past cache",
            format!("{}, {}: {}", counted(*calls, "write", "s"), show_size(*bytes), cause.reason()),
        ));
    }
    if times.flush > 0 {
        let hidden = 100.0 * times.hidden_flush as f64 / times.flush as f64;
        rows.push(("flush", format!("{} over all ranks, {hidden:.0}% of it hidden", duration(seconds(times.flush)))));
    }
    rows
}

/// What the file system was asked for.
fn store(summary: &Summary) -> Vec<Row> {
    let (mut rows, mut others) = (Vec::new(), Vec::new());
    for (call, usage) in summary.total.store.iter() {
        let (name, calls, time) = (call.name(), counted(usage.calls, "call", "s"), duration(seconds(usage.time)));
        if call.moves_bytes() {
            let (bytes, mean, sizes) =
                (show_size(usage.bytes), show_size(usage.bytes / usage.calls), sizes(usage.sizes));
            rows.push(("store", format!("{name}: {calls} in {time}, {bytes}, {mean} a call: {sizes}")));
        } else {
            others.push(format!("{name}: {calls} in {time}"));
        }
    }
    rows.extend((!others.is_empty()).then(|| ("store", others.join("; "))));
    rows
}

/// As MPI names it, whatever the call's way to give a position.
pub(super) fn call_name(kind: CallKind) -> &'static str {
    let names = match kind.direction {
        Direction::Write => [["iwrite", "write"], ["iwrite_all", "write_all"]],
        Direction::Read => [["iread", "read"], ["iread_all", "read_all"]],
    };
    names[usize::from(kind.collective)][usize::from(kind.blocking)]
}

fn sizes(sizes: Sizes) -> String {
    let classes = sizes.into_iter().enumerate().filter(|(_, calls)| *calls > 0);
    classes.map(|(class, calls)| format!("{calls} {}", size_class(class))).collect::<Vec<_>>().join(", ")
}

fn size_class(class: usize) -> String {
    match SIZE_LIMITS.get(class) {
        Some(&limit) => format!("below {}", show_size(limit)),
        None => format!("from {}", show_size(SIZE_LIMITS[class - 1])),
    }
}

fn counted(count: u64, noun: &str, plural: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { plural })
}

pub(super) fn duration(seconds: f64) -> String {
    match seconds {
        0.0 => "0".into(),
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::keys::{PastCache, RouteTaken, StoreCall};
    use super::super::tally::{Phase, Traffic};
    use super::*;

    #[test]
    fn the_report_gives_totals_for_counts_and_means_for_times() {
        let kind = CallKind { direction: Direction::Write, collective: true, blocking: false };
        let traffic = Traffic { calls: 3, bytes: 96 << 20, runs: 3 << 19 };
        let mut summary = Summary::example(kind, traffic, &[(Phase::Copy, 2), (Phase::FlushWait, 250)]);
        summary.total.events = [1, 2, 0, 192 << 20, 3 << 19, 0, 4, 0];
        (summary.total.times.flush, summary.total.times.hidden_flush) = (2_000_000_000, 1_500_000_000);
        for (name, time) in [("MPI_File_open", 1), ("MPI_File_sync", 100), ("MPI_Wait", 403)] {
            summary.total.routines.add(name.into(), Usage::of_call(0, time * 1_000_000));
        }
        let (calls, route, reason) = ("collective".into(), "two-phase".into(), "a hint asks for it".into());
        summary.total.routes.add(RouteTaken { is_read: false, row: 0, calls, route, reason }, Usage::of_call(9, 0));
        summary.total.past_cache.add(PastCache::Atomic, Usage::of_call(2048, 0));
        for (call, bytes) in
            [(StoreCall::Write, 1024), (StoreCall::Write, 7168), (StoreCall::Sync, 0), (StoreCall::Lock, 0)]
        {
            summary.total.store.add(call, Usage::of_call(bytes, 20_000_000));
        }
        let expected = [
            "out: 2 ranks, open for 1.00 s, job 17",
            "  iwrite_all 6 calls, 192 MiB in runs of 64 B",
            "  sizes      6 from 16 MiB",
            "  sync       1 call",
            "  blocked    252 ms a rank: copy 2.00 ms, exchange 0, I/O 0, flush wait 250 ms, other 0",
            "  blocked in MPI_Wait 202 ms, MPI_File_sync 50 ms",
            "  slowest    rank 1, blocked for 252 ms",
            "  route      1 collective write, 9 B: two-phase, since a hint asks for it",
            "  two-phase  4 of 6 collective writes",
            "  cache      192 MiB written, 1.5 MiB flushed, 1 hit, 2 misses, 0 stalls",
            "  past cache 1 write, 2 KiB: the file is in atomic mode",
            "  flush      2.00 s over all ranks, 75% of it hidden",
            "  store      write: 2 calls in 40 ms, 8 KiB, 4 KiB a call: 1 below 4 KiB, 1 below 64 KiB",
            "  store      sync: 1 call in 20 ms; lock: 1 call in 20 ms",
            "  off        romio_ds_write=enable: no locks",
            "  advice     try this",
        ];
        let off = Withheld { hint: "romio_ds_write", asked: "enable".into(), reason: "no locks" };
        assert_eq!(lines(Path::new("out"), Some("17"), &summary, &[off], &["try this"]), expected);
    }
}
