//! What `adio cache` prints.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Instant, UNIX_EPOCH};

use adio_core::log;
use adio_drivers::cache::recovery::{self, Entry, Progress};
use indicatif::{BinaryBytes, HumanDuration, ProgressBar, ProgressStyle};
use serde_json::json;

/// Without a terminal, as under mpiexec, a long flush prints a line this often.
const SECONDS_BETWEEN_LINES: u64 = 10;

pub fn progress(done: &'static str) -> Progress {
    if io::stderr().is_terminal() {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        return Arc::new(move |copied, total| {
            bar.set_length(total);
            bar.set_position(copied);
        });
    }
    let (start, lines) = (Instant::now(), AtomicU64::new(0));
    Arc::new(move |copied, total| {
        let due = start.elapsed().as_secs() / SECONDS_BETWEEN_LINES;
        if lines.fetch_max(due, Relaxed) < due {
            log::print(format_args!("{}: {} of {} {done}", recovery::host(), BinaryBytes(copied), BinaryBytes(total)));
        }
    })
}

pub fn table(node: &str, entries: &[Entry]) -> String {
    let row = |entry: &Entry| {
        let age = entry.created.and_then(|created| created.elapsed().ok());
        [
            node.to_owned(),
            entry.folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            entry.status.name(),
            BinaryBytes(entry.bytes).to_string(),
            age.map_or("?".into(), |age| format!("{:#}", HumanDuration(age))),
            entry.file.as_ref().map_or("?".into(), |file| file.to_string_lossy().into_owned()),
        ]
        .map(|cell| log::printable(&cell))
    };
    let heading = ["NODE", "CACHE", "STATUS", "DATA", "AGE", "FILE"].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(heading).chain(entries.iter().map(row)).collect();
    let widths: [usize; 6] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; 6]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn json(node: &str, entries: &[Entry]) -> String {
    let object = |entry: &Entry| {
        json!({
            "node": node,
            "cache": entry.folder.to_string_lossy(),
            "status": entry.status.name(),
            "bytes": entry.bytes,
            "created": entry.created.and_then(|created| Some(created.duration_since(UNIX_EPOCH).ok()?.as_secs())),
            "file": entry.file.as_ref().map(|file| file.to_string_lossy()),
            "problems": entry.problems,
        })
    };
    format!("{}\n", entries.iter().map(object).collect::<serde_json::Value>())
}
