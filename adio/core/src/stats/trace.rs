//! A timeline for Perfetto, in the Trace Event Format's array form, which needs no closing bracket.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use serde_json::{Value, json};

use serde::{Deserialize, Serialize};

use super::output::{self, OUTPUTS};
use super::tally::Phase;
use crate::log;

/// Bounds a rank's memory for one file, and what rank 0 gathers.
const MAX_SLICES: usize = 100_000;

/// The calls under way in this process, on any file, and when the last one ended.
static PROGRAM: Mutex<(u32, Option<u64>)> = Mutex::new((0, None));

/// A stretch of one thread's time, in nanoseconds since 1970: the only clock that nodes have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Slice {
    /// `None` is the program's own work between two calls.
    phase: Option<Phase>,
    thread: u64,
    time: Range<u64>,
}

/// One rank's slices for one file. It is told nanoseconds since the open.
#[derive(Debug)]
pub(super) struct Trace {
    opened: u64,
    slices: Vec<Slice>,
}

impl Trace {
    pub fn new() -> Self {
        let opened = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Self { opened, slices: Vec::new() }
    }

    pub fn enter(&mut self, phase: Phase, now: u64) {
        if phase == Phase::Call {
            let (calls, idle_since) = &mut *PROGRAM.lock();
            *calls += 1;
            if let Some(since) = idle_since.take() {
                self.push(None, since..self.opened + now);
            }
        }
    }

    pub fn leave(&mut self, phase: Phase, time: Range<u64>) {
        let time = self.opened + time.start..self.opened + time.end;
        if phase == Phase::Call {
            let (calls, idle_since) = &mut *PROGRAM.lock();
            *calls -= 1;
            *idle_since = (*calls == 0).then_some(time.end);
        }
        self.push(Some(phase), time);
    }

    pub fn take(&mut self) -> Vec<Slice> {
        std::mem::take(&mut self.slices)
    }

    fn push(&mut self, phase: Option<Phase>, time: Range<u64>) {
        static THREADS: AtomicU64 = AtomicU64::new(1);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
        if self.slices.len() < MAX_SLICES && !time.is_empty() {
            self.slices.push(Slice { phase, thread: THREAD.with(|thread| *thread), time });
        }
    }
}

/// Adds each rank's slices for the file at `path` to the trace, if there is one.
pub(super) fn append(path: &Path, ranks: &[(usize, Vec<Slice>)]) {
    let Some(file) = &OUTPUTS.trace else { return };
    if ranks.iter().any(|(_, slices)| slices.len() >= MAX_SLICES) {
        log::warn(format_args!("{}: the trace holds only a rank's first {MAX_SLICES} slices", path.display()));
    }
    for (rank, slices) in ranks.iter().filter(|(_, slices)| !slices.is_empty()) {
        output::append(file, "[\n", &events(path, *rank, slices));
    }
}

fn events(path: &Path, rank: usize, slices: &[Slice]) -> String {
    // Perfetto takes process 0 for the kernel's idle task.
    let process = rank + 1;
    let name = |kind: &str, thread: u64, name: String| json!({ "ph": "M", "name": kind, "pid": process, "tid": thread, "args": { "name": name } });
    let callers: BTreeSet<_> =
        slices.iter().filter(|slice| slice.phase == Some(Phase::Call)).map(|s| s.thread).collect();
    let threads: BTreeSet<_> = slices.iter().map(|slice| slice.thread).collect();
    let role = |thread| if callers.contains(&thread) { "program" } else { "worker" };
    let names = threads.into_iter().map(|thread| name("thread_name", thread, role(thread).into()));
    let mut text: String =
        names.chain([name("process_name", 0, format!("rank {rank}"))]).map(|n| format!("{n},\n")).collect();

    let file = Value::from(path.to_string_lossy());
    // Written by hand, since a float would round these to a quarter of a microsecond and slices would not nest.
    let micros = |nanos: u64| format!("{}.{:03}", nanos / 1000, nanos % 1000);
    for Slice { phase, thread, time } in slices {
        let (name, start, length) =
            (phase.map_or("compute", Phase::name), micros(time.start), micros(time.end - time.start));
        let place = format!(r#""pid":{process},"tid":{thread},"ts":{start},"dur":{length}"#);
        text += &format!("{{\"ph\":\"X\",\"name\":\"{name}\",{place},\"args\":{{\"file\":{file}}}}},\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gap_between_calls_is_compute_and_any_name_stays_text() {
        let mut trace = Trace { opened: 1_000_000, slices: Vec::new() };
        for (phase, time) in [(Phase::Call, 0..2500), (Phase::Flush, 2000..8000), (Phase::Call, 9000..9001)] {
            trace.enter(phase, time.start);
            trace.leave(phase, time);
        }
        let slices: Vec<Slice> = crate::wire::decode(&crate::wire::encode(&trace.slices)).unwrap();

        let name = "a\"},\n\\\u{1b}é";
        let text = events(Path::new(name), 3, &slices);
        let events: Vec<Value> = serde_json::from_str(&format!("[{}]", text.trim_end_matches(",\n"))).unwrap();
        let slices = events.iter().filter(|event| event["ph"] == "X" && event["args"]["file"] == name);
        let seen: Vec<_> = slices.map(|event| format!("{} {} {}", event["name"], event["ts"], event["dur"])).collect();
        let expected =
            [r#""call" 1000.0 2.5"#, r#""flush" 1002.0 6.0"#, r#""compute" 1002.5 6.5"#, r#""call" 1009.0 0.001"#];
        assert_eq!(seen, expected);
        assert!(events.iter().any(|event| event["args"]["name"] == "rank 3"));
    }
}
