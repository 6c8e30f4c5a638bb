//! The report for people.

use std::path::Path;

use super::summary::{BLOCKING, Summary, seconds};
use super::tally::{CallKind, Event, SIZE_LIMITS};
use crate::Direction;
use crate::hints::{Withheld, show_size};

pub(super) fn lines(path: &Path, summary: &Summary, off: &[Withheld], advice: &[&str]) -> Vec<String> {
    let times = &summary.total.times;
    let mean = |time| duration(summary.mean(time));
    let mut lines = vec![format!(
        "{}: {}, open for {}",
        path.display(),
        counted(summary.ranks as u64, "rank", "s"),
        mean(times.open)
    )];
    let mut row = |label: &str, text: String| lines.push(format!("  {label:<11}{text}"));

    if summary.recorded < summary.ranks {
        row("missing", format!("ADIO_STATS reached only {} of the ranks", summary.recorded));
    }
    for (kind, traffic) in summary.traffic() {
        let runs = if traffic.runs > traffic.calls {
            format!(" in runs of {}", show_size(traffic.mean_run()))
        } else {
            String::new()
        };
        row(call_name(kind), format!("{}, {}{runs}", counted(traffic.calls, "call", "s"), show_size(traffic.bytes)));
    }
    let sizes = summary.total.sizes.iter().enumerate().filter(|(_, calls)| **calls > 0);
    let sizes: Vec<_> = sizes.map(|(class, calls)| format!("{calls} {}", size_class(class))).collect();
    if !sizes.is_empty() {
        row("sizes", sizes.join(", "));
    }
    let parts = BLOCKING.map(|(phase, name)| format!("{name} {}", mean(times.blocked_in(phase))));
    row("blocked", format!("{} a rank: {}", mean(times.all_blocked()), parts.join(", ")));
    if summary.recorded > 1 {
        let (rank, times) = summary.slowest;
        row("slowest", format!("rank {rank}, blocked for {}", duration(seconds(times.all_blocked()))));
    }
    if summary.total.events.iter().any(|&count| count > 0) {
        let [cached, flushed] = [Event::CachedByte, Event::FlushedByte].map(|event| show_size(summary.count(event)));
        let events =
            [(Event::CacheHit, "hit", "s"), (Event::CacheMiss, "miss", "es"), (Event::CacheStall, "stall", "s")];
        let events = events.map(|(event, noun, plural)| counted(summary.count(event), noun, plural));
        row("cache", format!("{cached} written, {flushed} flushed, {}", events.join(", ")));
    }
    if times.flush > 0 {
        let hidden = 100.0 * times.hidden_flush as f64 / times.flush as f64;
        row("flush", format!("{} over all ranks, {hidden:.0}% of it hidden", duration(seconds(times.flush))));
    }
    off.iter().for_each(|Withheld { hint, asked, reason }| row("off", format!("{hint}={asked}: {reason}")));
    advice.iter().for_each(|advice| row("advice", (*advice).into()));
    lines
}

/// As MPI names it, whatever the call's way to give a position.
pub(super) fn call_name(kind: CallKind) -> &'static str {
    let names = match kind.direction {
        Direction::Write => [["iwrite", "write"], ["iwrite_all", "write_all"]],
        Direction::Read => [["iread", "read"], ["iread_all", "read_all"]],
    };
    names[usize::from(kind.collective)][usize::from(kind.blocking)]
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

fn duration(seconds: f64) -> String {
    match seconds {
        0.0 => "0".into(),
        ..0.01 => format!("{:.2} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::tally::{Phase, Traffic};
    use super::*;

    #[test]
    fn the_report_gives_totals_for_counts_and_means_for_times() {
        let kind = CallKind { direction: Direction::Write, collective: true, blocking: false };
        let traffic = Traffic { calls: 3, bytes: 96 << 20, runs: 3 << 19 };
        let mut summary = Summary::example(kind, traffic, &[(Phase::Copy, 2), (Phase::FlushWait, 250)]);
        summary.total.events = [1, 2, 0, 192 << 20, 3 << 19, 0];
        (summary.total.times.flush, summary.total.times.hidden_flush) = (2_000_000_000, 1_500_000_000);
        let expected = [
            "out: 2 ranks, open for 1.00 s",
            "  iwrite_all 6 calls, 192 MiB in runs of 64 B",
            "  sizes      6 from 16 MiB",
            "  blocked    252 ms a rank: copy 2.00 ms, exchange 0, I/O 0, flush wait 250 ms, other 0",
            "  slowest    rank 1, blocked for 252 ms",
            "  cache      192 MiB written, 1.5 MiB flushed, 1 hit, 2 misses, 0 stalls",
            "  flush      2.00 s over all ranks, 75% of it hidden",
            "  off        romio_ds_write=enable: no locks",
            "  advice     try this",
        ];
        let off = Withheld { hint: "romio_ds_write", asked: "enable".into(), reason: "no locks" };
        assert_eq!(lines(Path::new("out"), &summary, &[off], &["try this"]), expected);
    }
}
