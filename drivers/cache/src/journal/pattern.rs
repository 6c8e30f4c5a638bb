//! The bytes of the global file that one record stands for.

use std::ops::Range;

/// Equally long runs at equal distances, with holes between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub offset: u64,
    /// The length of each run; not zero.
    pub run: u64,
    /// From one run's start to the next one's: more than `run`, or 0 if there is only one.
    pub stride: u64,
    pub count: u64,
}

impl Pattern {
    /// One run, which is not empty.
    pub fn run(range: Range<u64>) -> Self {
        Self { offset: range.start, run: range.end - range.start, stride: 0, count: 1 }
    }

    /// For one that has been read from a file: itself, if it is well formed and has at most `most_bytes`.
    pub fn checked(self, most_bytes: u64) -> Option<Self> {
        let Self { offset, run, stride, count } = self;
        let end = count.checked_sub(1)?.checked_mul(stride)?.checked_add(offset)?.checked_add(run)?;
        let has_holes = if self.is_strided() { stride > run } else { stride == 0 };
        ((1..=most_bytes).contains(&run.checked_mul(count)?) && has_holes && i64::try_from(end).is_ok()).then_some(self)
    }

    /// Adds `run` to the last of `patterns` if it is in step, and else after that.
    pub fn append(patterns: &mut Vec<Self>, run: Range<u64>) {
        match patterns.last_mut().and_then(|last| Some((last.followed_by(&run)?, last))) {
            Some((longer, last)) => *last = longer,
            None => patterns.push(Self::run(run)),
        }
    }

    pub fn is_strided(&self) -> bool {
        self.count > 1
    }

    /// The number of data bytes.
    pub fn len(&self) -> u64 {
        self.run * self.count
    }

    pub fn bounds(&self) -> Range<u64> {
        self.offset..self.offset + (self.count - 1) * self.stride + self.run
    }

    /// The data bytes that lie in `range` of the file.
    pub fn data_in(&self, range: &Range<u64>) -> Range<u64> {
        let below = |offset: u64| {
            let distance = offset.saturating_sub(self.offset);
            let runs = distance.checked_div(self.stride).unwrap_or(0).min(self.count - 1);
            runs * self.run + self.run.min(distance - runs * self.stride)
        };
        below(range.start)..below(range.end)
    }

    /// The bounds of its bytes in `range`, if it has any there.
    pub fn clip(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let (data, offset_of) =
            (self.data_in(range), |byte| self.offset + byte / self.run * self.stride + byte % self.run);
        (!data.is_empty()).then(|| offset_of(data.start)..offset_of(data.end - 1) + 1)
    }

    /// Its runs, cut to `range`.
    pub fn runs_in(&self, range: Range<u64>) -> impl ExactSizeIterator<Item = Range<u64>> + use<> {
        let (Self { offset, run, stride, .. }, data) = (*self, self.data_in(&range));
        let numbers = if data.is_empty() { 0..0 } else { (data.start / run) as usize..data.end.div_ceil(run) as usize };
        numbers.map(move |number| {
            let start = offset + number as u64 * stride;
            start.max(range.start)..(start + run).min(range.end)
        })
    }

    /// Its first `len` data bytes, if they are a pattern.
    pub fn first(&self, len: u64) -> Option<Self> {
        match len {
            0 => None,
            _ if !self.is_strided() => (len <= self.run).then_some(Self { run: len, ..*self }),
            _ if len == self.run => Some(Self { stride: 0, count: 1, ..*self }),
            _ => (len <= self.len() && len.is_multiple_of(self.run)).then_some(Self { count: len / self.run, ..*self }),
        }
    }

    /// False only if the two have no byte in common.
    pub fn may_meet(&self, other: &Self) -> bool {
        if self.data_in(&other.bounds()).is_empty() || other.data_in(&self.bounds()).is_empty() {
            return false;
        }
        let (first, second) = if self.offset <= other.offset { (self, other) } else { (other, self) };
        let phase = (second.offset - first.offset).checked_rem(first.stride).filter(|_| first.stride == second.stride);
        phase.is_none_or(|phase| phase < first.run || phase + second.run > first.stride)
    }

    /// The pattern that also holds the run `next`, after its own bytes.
    pub fn followed_by(&self, next: &Range<u64>) -> Option<Self> {
        let (end, len) = (self.bounds().end, next.end - next.start);
        if !self.is_strided() && next.start == end {
            return Some(Self { run: self.run + len, ..*self });
        }
        let stride = next.start.checked_sub(end - self.run)?;
        let fits = len == self.run && stride > self.run && (!self.is_strided() || stride == self.stride);
        fits.then_some(Self { stride, count: self.count + 1, ..*self })
    }
}

/// `range` in parts that cross no multiple of `unit`.
pub fn cut(mut range: Range<u64>, unit: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = range.start;
        range.start = range.end.min((start - start % unit).saturating_add(unit));
        (start < range.end).then_some(start..range.start)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_with_a_common_byte_may_meet_and_others_of_one_stride_do_not() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let [one, other] = [(); 2].map(|()| {
                let (offset, run, count) = (random.u64(..30), random.u64(1..5), random.u64(1..5));
                Pattern { offset, run, count, stride: if count == 1 { 0 } else { random.u64(5..8) } }
            });
            let meets = one.runs_in(0..99).any(|run| !other.data_in(&run).is_empty());
            let is_exact = one.stride == other.stride || !one.is_strided() || !other.is_strided();
            assert!(one.may_meet(&other) == meets || (!meets && !is_exact), "{one:?} {other:?}");
        }
    }

    #[test]
    fn a_pattern_agrees_with_the_list_of_its_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes: Vec<u64> = (5..5 + random.u64(1..4)).collect();
            let mut pattern = Pattern::run(5..5 + bytes.len() as u64);
            for _ in 0..40 {
                let start = (bytes[bytes.len() - 1] + random.u64(..6)).saturating_sub(2);
                let next = start..start + random.u64(1..4);
                if let Some(longer) = pattern.followed_by(&next) {
                    pattern = longer;
                    bytes.extend(next);
                }
            }
            let range = random.u64(..40)..random.u64(..60);
            let inside: Vec<_> = bytes.iter().copied().filter(|byte| range.contains(byte)).collect();
            assert_eq!(pattern.runs_in(range.clone()).flatten().collect::<Vec<_>>(), inside);
            assert_eq!(pattern.clip(&range), inside.first().map(|&first| first..inside[inside.len() - 1] + 1));
            assert_eq!((pattern.len(), pattern.bounds()), (bytes.len() as u64, 5..bytes[bytes.len() - 1] + 1));
        }
    }
}
