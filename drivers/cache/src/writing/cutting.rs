//! Turns the runs of a strided write into as few records as they allow.

use std::ops::Range;

use adio_core::Result;
use adio_core::layout::{Footprint, Strip};

use crate::journal::pattern::Pattern;

/// The most that enters the cache at a time.
#[derive(Clone, Copy)]
pub struct PieceLimits {
    pub bytes: u64,
    pub records: usize,
}

/// Calls `take` with the patterns of one piece of `file` after another, and with the data bytes that they hold.
pub fn for_each_piece(
    file: &Footprint,
    limits: PieceLimits,
    take: impl FnMut(&[Pattern], Range<usize>) -> Result<()>,
) -> Result<()> {
    let mut cutter = Cutter { limits, take, patterns: Vec::new(), data: 0..0 };
    let mut outcome = Ok(());
    file.for_each_strip(|strip| {
        if outcome.is_ok() {
            outcome = cutter.strip(strip);
        }
    });
    outcome.and_then(|()| cutter.hand_over())
}

struct Cutter<F> {
    limits: PieceLimits,
    take: F,
    patterns: Vec<Pattern>,
    data: Range<usize>,
}

impl<F: FnMut(&[Pattern], Range<usize>) -> Result<()>> Cutter<F> {
    fn strip(&mut self, Strip { offset, len, stride, count }: Strip) -> Result<()> {
        let mut done = 0;
        while done < count {
            let start = (offset + done as i64 * stride) as u64;
            self.run(start..start + len)?;
            done += 1;
            // Once a pattern has the strip's stride, the rest is arithmetic.
            let room = self.room();
            if let Some(last) = self.patterns.last_mut()
                && last.is_strided()
                && (last.run, last.stride as i64) == (len, stride)
            {
                let more = (count - done).min(room / len);
                last.count += more;
                self.data.end += (more * len) as usize;
                done += more;
            }
        }
        Ok(())
    }

    fn run(&mut self, mut run: Range<u64>) -> Result<()> {
        while !run.is_empty() {
            let len = self.limits.bytes.min(run.end - run.start);
            if len > self.room() || self.patterns.len() == self.limits.records {
                self.hand_over()?;
            }
            let next = run.start..run.start + len;
            match self.patterns.last_mut().and_then(|last| Some((last.followed_by(&next)?, last))) {
                Some((longer, last)) => *last = longer,
                None => self.patterns.push(Pattern::run(next)),
            }
            self.data.end += len as usize;
            run.start += len;
        }
        Ok(())
    }

    fn room(&self) -> u64 {
        self.limits.bytes - self.data.len() as u64
    }

    fn hand_over(&mut self) -> Result<()> {
        if !self.patterns.is_empty() {
            (self.take)(&self.patterns, self.data.clone())?;
        }
        self.patterns.clear();
        self.data.start = self.data.end;
        Ok(())
    }
}
