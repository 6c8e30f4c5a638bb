//! One handle's small writes that follow each other, or come at equal distances. They share a record.

use std::ops::Range;

use crate::journal::format::Record;
use crate::journal::pattern::Pattern;

/// Any two writes of one length make a pattern.
const PROOF: u32 = 3;
/// Each record has room for so many times the bytes of the last, which bounds the room that goes unused.
const GROWTH: u64 = 4;

#[derive(Clone, Copy, Default)]
pub struct Streak {
    pattern: Option<Pattern>,
    writes: u32,
    /// That of the last write, which may take the next.
    pub record: Option<Record>,
}

impl Streak {
    /// The streak after a write to `run`.
    pub fn followed_by(self, run: &Range<u64>) -> Self {
        match self.pattern.and_then(|pattern| pattern.followed_by(run)) {
            Some(pattern) => Self { pattern: Some(pattern), writes: self.writes.saturating_add(1), ..self },
            None => Self { pattern: Some(Pattern::run(run.clone())), writes: 1, record: None },
        }
    }

    /// Whether the last write began where the one before it had ended.
    pub fn is_sequential(&self) -> bool {
        self.writes > 1 && self.pattern.is_some_and(|pattern| !pattern.is_strided())
    }

    /// The room to leave after the `len` bytes of a new record, which may have at most `limit`.
    pub fn slack(&self, len: u64, limit: u64) -> u32 {
        let last = self.record.filter(|_| self.writes >= PROOF).map_or(0, |record| record.pattern.len());
        (GROWTH * last).min(limit).saturating_sub(len) as u32
    }
}
