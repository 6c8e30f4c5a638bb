//! A timeline for Perfetto, in the Trace Event Format's array form, which needs no closing bracket.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::keys::Name;
use super::output::{self, OUTPUTS};
use super::tally::Phase;
use crate::log;

/// Bounds a rank's memory for one file, and what rank 0 gathers.
const MAX_SLICES: usize = 100_000;

thread_local! {
    /// This thread's calls that are under way, on any file.
    static CALLS: Cell<u32> = const { Cell::new(0) };
    /// When the last of them returned.
    static RETURNED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Nanoseconds since 1970: the only clock that nodes have in common. It is set once, so that it never falls, and the
/// slices of different files line up.
pub(super) fn now() -> u64 {
    static START: LazyLock<(Instant, SystemTime)> = LazyLock::new(|| (Instant::now(), SystemTime::now()));
    let (instant, date) = *START;
    (date.duration_since(UNIX_EPOCH).unwrap_or_default() + instant.elapsed()).as_nanos() as u64
}

/// This thread's number.
pub(super) fn thread() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Ordering::Relaxed));
    THREAD.with(|thread| *thread)
}

/// A stretch of one thread's time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Slice {
    /// `None` is the program's own work between two calls.
    phase: Option<Phase>,
    name: Name,
    bytes: Option<u64>,
    thread: u64,
    is_programs_thread: bool,
    time: Range<u64>,
}

/// One rank's slices for one file.
#[derive(Debug, Default)]
pub(super) struct Trace {
    slices: Vec<Slice>,
}

impl Trace {
    /// This thread enters a call.
    pub fn stop_computing(&mut self, now: u64) {
        CALLS.set(CALLS.get() + 1);
        if let Some(since) = RETURNED.take() {
            self.push(None, "compute", since..now, None);
        }
    }

    /// This thread returns from one.
    pub fn resume_computing(&self, now: u64) {
        CALLS.set(CALLS.get().saturating_sub(1));
        RETURNED.set((CALLS.get() == 0).then_some(now));
    }

    pub fn push(&mut self, phase: Option<Phase>, name: &'static str, time: Range<u64>, bytes: Option<u64>) {
        if self.slices.len() < MAX_SLICES && !time.is_empty() {
            let is_programs_thread = CALLS.get() > 0 || RETURNED.get().is_some();
            self.slices.push(Slice { phase, name: name.into(), bytes, thread: thread(), is_programs_thread, time });
        }
    }

    pub fn take(&mut self) -> Vec<Slice> {
        std::mem::take(&mut self.slices)
    }
}

/// Adds a rank's `slices` for the file at `path` to the trace, if there is one.
pub(super) fn append(path: &Path, world_rank: usize, slices: &[Slice]) {
    let Some(file) = OUTPUTS.trace.as_ref().filter(|_| !slices.is_empty()) else { return };
    if slices.len() >= MAX_SLICES {
        log::warn_once(path.display(), format_args!("the trace holds only a rank's first {MAX_SLICES} slices a file"));
    }
    output::append(file, "[\n", &events(path, world_rank, slices));
}

fn events(path: &Path, rank: usize, slices: &[Slice]) -> String {
    // Perfetto takes process 0 for the kernel's idle task.
    let process = rank + 1;
    let name = |kind: &str, thread: u64, name: String| json!({ "ph": "M", "name": kind, "pid": process, "tid": thread, "args": { "name": name } });
    let threads: BTreeSet<_> = slices.iter().map(|slice| (slice.thread, slice.is_programs_thread)).collect();
    let role = |is_programs| if is_programs { "program" } else { "worker" }.into();
    let names = threads.into_iter().map(|(thread, is_programs)| name("thread_name", thread, role(is_programs)));
    let mut text: String =
        names.chain([name("process_name", 0, format!("rank {rank}"))]).map(|n| format!("{n},\n")).collect();

    let file = Value::from(path.to_string_lossy());
    // Of slices that start in one microsecond, the outer one must come first.
    let mut slices = Vec::from_iter(slices);
    slices.sort_by_key(|slice| (slice.time.start, Reverse(slice.time.end)));
    for Slice { phase, name, bytes, thread, time, .. } in slices {
        // Perfetto reads a fraction as a float, which moves a date by up to 0.25 µs, and drops slices that then cross.
        let (start, length) = (time.start / 1000, time.end / 1000 - time.start / 1000);
        let category = phase.map_or("compute", Phase::name);
        let what = format!(r#""ph":"X","cat":"{category}","name":{}"#, Value::from(&**name));
        let place = format!(r#""pid":{process},"tid":{thread},"ts":{start},"dur":{length}"#);
        let bytes = bytes.map(|bytes| format!(r#","bytes":{bytes}"#)).unwrap_or_default();
        text += &format!("{{{what},{place},\"args\":{{\"file\":{file}{bytes}}}}},\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gap_between_calls_is_compute_and_any_name_stays_text() {
        let mut trace = Trace::default();
        for (name, time, bytes) in [("write", 1_000_900..1_002_500, Some(7)), ("sync", 1_009_000..1_009_001, None)] {
            trace.stop_computing(time.start);
            trace.push(Some(Phase::Call), name, time.clone(), bytes);
            trace.resume_computing(time.end);
        }
        let slices: Vec<Slice> = crate::wire::decode(&crate::wire::encode(&trace.slices)).unwrap();

        let name = "a\"},\n\\\u{1b}é";
        let text = events(Path::new(name), 3, &slices);
        let events: Vec<Value> = serde_json::from_str(&format!("[{}]", text.trim_end_matches(",\n"))).unwrap();
        let slices = events.iter().filter(|event| event["ph"] == "X" && event["args"]["file"] == name);
        let seen: Vec<_> = slices.map(|it| json!([it["name"], it["ts"], it["dur"], it["args"]["bytes"]])).collect();
        let expected = json!([["write", 1000, 2, 7], ["compute", 1002, 7, null], ["sync", 1009, 0, null]]);
        assert_eq!(Value::from(seen), expected);
        assert!(events.iter().any(|event| event["args"]["name"] == "rank 3"));
    }
}
