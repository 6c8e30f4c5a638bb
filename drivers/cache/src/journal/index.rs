//! Which records hold the bytes of a range.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use rangemap::RangeMap;

use super::record::Record;

/// The most runs in a window, which bounds the memory for their list.
const RUNS_A_WINDOW: usize = 1 << 16;
const WIDE_WINDOW: u64 = 1 << 22;

/// What one record has of some bytes of the global file, which include the first and the last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fragment {
    pub range: Range<u64>,
    pub record: Record,
}

impl Fragment {
    /// Its share of the record's data.
    pub fn data(&self) -> Range<u64> {
        self.record.pattern.data_in(&self.range)
    }

    pub fn runs(&self) -> impl ExactSizeIterator<Item = Range<u64>> + use<> {
        self.record.pattern.runs_in(self.range.clone())
    }
}

/// The part of `window`, which holds the file's bytes from `origin` on, that holds `range`.
pub fn within<'a>(window: &'a mut [u8], origin: u64, range: &Range<u64>) -> &'a mut [u8] {
    &mut window[(range.start - origin) as usize..(range.end - origin) as usize]
}

/// All that an index has of some bytes of the global file, which include the first and the last.
pub struct Window {
    pub range: Range<u64>,
    /// Oldest first: where they overlap, the last one counts.
    pub fragments: Vec<Fragment>,
}

impl Window {
    /// The maximal runs in `range`, in file order.
    pub fn runs_in(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let clipped = |Fragment { range: own, record }: &Fragment| {
            record.pattern.runs_in(own.start.max(range.start)..own.end.min(range.end))
        };
        let mut runs: Vec<_> = self.fragments.iter().flat_map(clipped).collect();
        runs.sort_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            run.end = if touches { run.end.max(next.end) } else { run.end };
            touches
        });
        runs
    }

    pub fn runs(&self) -> Vec<Range<u64>> {
        self.runs_in(self.range.clone())
    }

    /// A fragment for each piece of a run that no newer one hides.
    fn newest_runs(&self) -> impl Iterator<Item = Fragment> + use<> {
        let runs = self.fragments.iter().flat_map(|fragment| fragment.runs().map(|run| (run, fragment.record)));
        runs.collect::<RangeMap<_, _>>().into_iter().map(|(range, record)| Fragment { range, record })
    }

    fn has_any(&self, sequences: &HashSet<u64>) -> bool {
        self.fragments.iter().any(|fragment| sequences.contains(&fragment.record.sequence))
    }
}

/// Nothing here is kept for each run of a strided record.
#[derive(Default)]
pub struct Index {
    /// The newest of the records of one run.
    contiguous: RangeMap<u64, Record>,
    /// By the power of two above their span, which says how far back one may start and still reach a byte. Then by
    /// their offset and their number.
    strided: BTreeMap<u32, BTreeMap<(u64, u64), Record>>,
    withheld: HashSet<u64>,
}

impl Index {
    /// Leaves out of the windows all bytes whose newest record is one of `sequences`. Returns those that have any.
    pub fn withhold(&mut self, sequences: HashSet<u64>) -> HashSet<u64> {
        let touched = self.windows(0, WIDE_WINDOW).filter(|window| window.has_any(&sequences));
        let newest = touched.flat_map(|window| window.newest_runs()).map(|fragment| fragment.record.sequence);
        let missed = newest.filter(|sequence| sequences.contains(sequence)).collect();
        self.withheld = sequences;
        missed
    }

    /// Oldest first: where they overlap, the last one counts.
    pub fn fragments(&self, range: Range<u64>) -> Vec<Fragment> {
        let mut fragments: Vec<_> = self.contiguous_in(range.clone()).chain(self.strided_in(range)).collect();
        fragments.sort_by_key(|fragment| fragment.record.sequence);
        fragments
    }

    /// The first window from the offset `from` on. It crosses no multiple of `unit`, nor, as a rule, a hole of more than
    /// `largest_hole` bytes.
    pub fn window(&self, from: u64, unit: u64, largest_hole: u64) -> Option<Window> {
        let start = self.next_byte(from)?;
        let mut range = start..(start - start % unit).saturating_add(unit);
        if self.strided_in(range.clone()).next().is_none() {
            let mut end = start;
            for fragment in self.contiguous_in(range.clone()) {
                if fragment.range.start - end > largest_hole {
                    break;
                }
                end = fragment.range.end;
            }
            range.end = end;
        }
        loop {
            let fragments = self.fragments(range.clone());
            let runs: usize = fragments.iter().map(|fragment| fragment.runs().len()).sum();
            if runs <= RUNS_A_WINDOW.max(fragments.len()) {
                let end = fragments.iter().map(|fragment| fragment.range.end).max()?;
                let mut window = Window { range: start..end, fragments };
                if window.has_any(&self.withheld) {
                    let is_kept = |fragment: &Fragment| !self.withheld.contains(&fragment.record.sequence);
                    window.fragments = window.newest_runs().filter(is_kept).collect();
                }
                return Some(window);
            }
            range.end = start + (range.end - start) / 2;
        }
    }

    /// The windows from the offset `from` on, each within a multiple of `unit`.
    pub fn windows(&self, mut from: u64, unit: u64) -> impl Iterator<Item = Window> {
        std::iter::from_fn(move || self.window(from, unit, unit).inspect(|window| from = window.range.end))
    }

    /// The records that may still hold a byte, oldest first.
    pub fn records(&self) -> Vec<Record> {
        let mut records: Vec<_> = self.fragments(0..u64::MAX).into_iter().map(|fragment| fragment.record).collect();
        records.dedup();
        records
    }

    /// A range that holds every byte of `range` that is not in the index.
    pub fn gaps(&self, range: &Range<u64>) -> Option<Range<u64>> {
        self.contiguous.gaps(range).reduce(|first, last| first.start..last.end)
    }

    /// The offset after the last byte.
    pub fn end(&self) -> u64 {
        let contiguous = self.contiguous.last_range_value().map_or(0, |(range, _)| range.end);
        self.strided.iter().fold(contiguous, |end, (&class, records)| {
            let last = records.last_key_value().map_or(0, |(&(offset, _), _)| offset);
            let reaching = records.range((last.saturating_sub(1 << class), 0)..);
            reaching.map(|(_, record)| record.pattern.bounds().end).fold(end, u64::max)
        })
    }

    /// The number of bytes.
    pub fn bytes(&self) -> u64 {
        self.windows(0, WIDE_WINDOW).flat_map(|window| window.runs()).map(|run| run.end - run.start).sum()
    }

    /// Drops what is left of `record`.
    pub fn forget(&mut self, record: &Record) {
        let key = (record.pattern.offset, record.sequence);
        if self.strided.get_mut(&class_of(record)).and_then(|records| records.remove(&key)).is_none() {
            let left: Vec<_> = self.contiguous_in(record.pattern.bounds()).filter(|it| it.record == *record).collect();
            left.into_iter().for_each(|fragment| self.contiguous.remove(fragment.range));
        }
    }

    fn next_byte(&self, from: u64) -> Option<u64> {
        let contiguous = self.contiguous_in(from..u64::MAX).next().map(|fragment| fragment.range.start);
        let later = self.strided.values().filter_map(|records| Some(records.range((from, 0)..).next()?.0.0));
        let under_way = self.starting_near(from..from).filter_map(|record| record.pattern.clip(&(from..u64::MAX)));
        under_way.map(|range| range.start).chain(later).chain(contiguous).min()
    }

    fn contiguous_in(&self, range: Range<u64>) -> impl Iterator<Item = Fragment> {
        let Range { start, end } = range;
        let clip = move |(held, &record): (&Range<u64>, _)| Fragment {
            range: held.start.max(start)..held.end.min(end),
            record,
        };
        self.contiguous.overlapping(range).map(clip).filter(|fragment| !fragment.range.is_empty())
    }

    fn strided_in(&self, range: Range<u64>) -> impl Iterator<Item = Fragment> {
        let near = self.starting_near(range.clone());
        near.filter_map(move |&record| Some(Fragment { range: record.pattern.clip(&range)?, record }))
    }

    /// The strided records that start in `range`, or close enough before it.
    fn starting_near(&self, range: Range<u64>) -> impl Iterator<Item = &Record> {
        let near = self.strided.iter().flat_map(move |(&class, records)| {
            records.range((range.start.saturating_sub(1 << class), 0)..(range.end.max(range.start), 0))
        });
        near.map(|(_, record)| record)
    }
}

fn class_of(record: &Record) -> u32 {
    (record.pattern.bounds().end - record.pattern.offset).ilog2() + 1
}

/// Later records win.
impl Extend<Record> for Index {
    fn extend<I: IntoIterator<Item = Record>>(&mut self, records: I) {
        for record in records {
            if record.pattern.is_strided() {
                self.strided
                    .entry(class_of(&record))
                    .or_default()
                    .insert((record.pattern.offset, record.sequence), record);
            } else {
                self.contiguous.insert(record.pattern.bounds(), record);
            }
        }
    }
}

impl FromIterator<Record> for Index {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut index = Self::default();
        index.extend(records);
        index
    }
}
