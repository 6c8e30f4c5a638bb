//! One handle's small writes that follow each other, or come at equal distances. They share a record.

use std::ops::Range;

use super::growing::GrowingRecord;
use crate::journal::pattern::Pattern;
use crate::journal::record::{MAX_OFFSET, Slack};

/// Any two writes of one length make a pattern.
const PROOF: u32 = 3;
/// Each record has room for so many times the bytes of the last, which bounds the room that goes unused.
const GROWTH: u64 = 4;

#[derive(Default)]
pub struct Streak {
    pattern: Option<Pattern>,
    writes: u32,
    /// That of the last write, which may take the next.
    pub record: Option<GrowingRecord>,
}

impl Streak {
    /// Notes a write to `run`.
    pub fn follow(&mut self, run: &Range<u64>) {
        match self.pattern.and_then(|pattern| pattern.followed_by(run)) {
            Some(pattern) => (self.pattern, self.writes) = (Some(pattern), self.writes.saturating_add(1)),
            None => *self = Self { pattern: Some(Pattern::run(run.clone())), writes: 1, record: None },
        }
    }

    /// Whether the last write began where the one before it had ended.
    pub fn is_sequential(&self) -> bool {
        self.writes > 1 && self.pattern.is_some_and(|pattern| !pattern.is_strided())
    }

    /// Lets go of the last record. Returns the room to leave in a new one for `run`, which may have at most `limit` bytes.
    pub fn end_record(&mut self, run: &Range<u64>, limit: u64) -> Slack {
        let last = self.record.take().filter(|_| self.writes >= PROOF).map_or(0, |record| record.len());
        let (len, stride) = (run.end - run.start, self.pattern.map_or(0, |pattern| pattern.stride));
        let (wanted, beyond) = ((GROWTH * last).min(limit).saturating_sub(len), MAX_OFFSET - run.end);
        let bytes = beyond.checked_div(stride).map_or(wanted.min(beyond), |runs| runs.min(wanted / len) * len) as u32;
        Slack { bytes, stride: if bytes == 0 { 0 } else { stride } }
    }
}
