//! Which record holds the newest version of each byte.

use std::ops::Range;

use rangemap::RangeMap;

use super::format::Record;

/// Bytes of the global file, all within one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fragment {
    pub range: Range<u64>,
    pub record: Record,
}

impl Fragment {
    pub fn is_whole_record(&self) -> bool {
        self.range == self.record.range()
    }

    /// The fragment's part of `window`, which holds the file's bytes from `origin` on.
    pub fn within<'a>(&self, window: &'a mut [u8], origin: u64) -> &'a mut [u8] {
        &mut window[(self.range.start - origin) as usize..(self.range.end - origin) as usize]
    }
}

/// The records of `fragments`, oldest first.
pub fn distinct_records(fragments: impl Iterator<Item = Fragment>) -> Vec<Record> {
    let mut records: Vec<_> = fragments.map(|fragment| fragment.record).collect();
    records.sort_by_key(|record| record.sequence);
    records.dedup();
    records
}

#[derive(Default)]
pub struct Index(RangeMap<u64, Record>);

impl Index {
    /// The newest bytes in `range`, in file order.
    pub fn fragments(&self, range: Range<u64>) -> impl Iterator<Item = Fragment> {
        let Range { start, end } = range;
        let clip = move |(held, &record): (&Range<u64>, _)| Fragment {
            range: held.start.max(start)..held.end.min(end),
            record,
        };
        self.0.overlapping(range).map(clip).filter(|fragment| !fragment.range.is_empty())
    }

    pub fn all(&self) -> impl Iterator<Item = Fragment> {
        self.fragments(0..u64::MAX)
    }

    /// The records that still hold any byte, oldest first.
    pub fn records(&self) -> Vec<Record> {
        distinct_records(self.all())
    }

    /// The smallest range that holds every byte of `range` that is not in the index.
    pub fn gaps(&self, range: &Range<u64>) -> Option<Range<u64>> {
        self.0.gaps(range).reduce(|first, last| first.start..last.end)
    }

    /// The offset after the last byte.
    pub fn end(&self) -> u64 {
        self.0.last_range_value().map_or(0, |(range, _)| range.end)
    }

    /// The number of bytes.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(range, _)| range.end - range.start).sum()
    }

    /// Drops what is left of `record`. Older versions of its bytes do not come back.
    pub fn forget(&mut self, record: &Record) {
        let left: Vec<_> = self.fragments(record.range()).filter(|fragment| fragment.record == *record).collect();
        left.into_iter().for_each(|fragment| self.0.remove(fragment.range));
    }
}

/// Later records win.
impl Extend<Record> for Index {
    fn extend<I: IntoIterator<Item = Record>>(&mut self, records: I) {
        self.0.extend(records.into_iter().map(|record| (record.range(), record)));
    }
}

impl FromIterator<Record> for Index {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut index = Self::default();
        index.extend(records);
        index
    }
}
