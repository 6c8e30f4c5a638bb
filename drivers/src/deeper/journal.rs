//! Which bytes of a copy the global file lacks: a state and a ring of ranges, in a file that the node's processes share.
//!
//! Records count from 0, and those from the tail up are pending. The file's locks keep the processes apart, so one that
//! dies holds nothing. They are taken in the order of [`Turn`], with those on data after `Flush`.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::posix::Uninherited;
use adio_core::{Direction, Error, Result};
use parking_lot::Mutex;
use rangemap::RangeMap;

use super::copy::check_own;
use crate::range_lock::{Arbiter, RangeLocks, is_contested};

/// Records in the ring.
pub(super) const CAPACITY: u64 = 1 << 18;
const MAGIC: u64 = u64::from_le_bytes(*b"ADIODPR1");
const STATE_WORDS: usize = 12;
const RING_AT: u64 = 128;
const RECORD_BYTES: u64 = 16;
/// The byte of the journal whose lock stands for the copy's first.
const FIRST_DATA_LOCK: u64 = 16;

/// What one thread of the node does at a time, by the byte that it locks.
#[derive(Clone, Copy)]
pub(super) enum Turn {
    /// Joining or leaving.
    Door,
    Flush,
    Mark,
    State,
}

/// What an open shows the others, by the byte that it holds a shared lock on.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Member = 8,
    Writer,
    /// Its close has returned, and it is still flushing.
    Closer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    /// The node's boot in which the journal was begun.
    pub(super) boot: u64,
    /// That of its mark; 0 in a journal that has not been begun.
    pub(super) token: u64,
    pub(super) tail: u64,
    pub(super) head: u64,
    /// Of the pending records.
    pub(super) bytes: u64,
    pub(super) is_marked: bool,
    /// When the mark was last renewed, and the skew of the server's clock.
    pub(super) renewed: u64,
    pub(super) skew: u64,
    /// The start of a range that the daemon has been given, and has not been seen to end.
    pub(super) submitted: Option<u64>,
    /// When it has last failed to answer.
    pub(super) unanswered: u64,
    /// It may still be reading the copy, so nothing is freed.
    pub(super) keeps_data: bool,
}

impl State {
    pub(super) fn is_dirty(&self) -> bool {
        self.tail < self.head
    }

    fn encode(&self) -> [u64; STATE_WORDS] {
        let Self { boot, token, tail, head, bytes, is_marked, renewed, skew, submitted, unanswered, keeps_data } =
            *self;
        let (is_marked, keeps_data, submitted) = (is_marked.into(), keeps_data.into(), submitted.unwrap_or(u64::MAX));
        [MAGIC, boot, token, tail, head, bytes, is_marked, renewed, skew, submitted, unanswered, keeps_data]
    }

    fn decode(words: [u64; STATE_WORDS]) -> Option<Self> {
        let [magic, boot, token, tail, head, bytes, is_marked, renewed, skew, submitted, unanswered, keeps_data] =
            words;
        let (is_marked, keeps_data, submitted) =
            (is_marked != 0, keeps_data != 0, Some(submitted).filter(|&it| it != u64::MAX));
        let state =
            Self { boot, token, tail, head, bytes, is_marked, renewed, skew, submitted, unanswered, keeps_data };
        (magic == MAGIC && head.checked_sub(tail)? <= CAPACITY).then_some(state)
    }
}

pub(super) enum Appended {
    Done(State),
    Unmarked,
    Full,
}

/// The pending records, as far as this open has read them.
#[derive(Default)]
struct Index {
    records: Range<u64>,
    /// The newest record of each byte.
    newest: RangeMap<u64, u64>,
}

pub(super) struct Journal {
    file: Uninherited,
    path: PathBuf,
    locks: RangeLocks,
    index: Mutex<Index>,
}

impl Journal {
    /// Runs `enter` on the journal at `path`, which is made if need be, while nobody else joins or leaves.
    pub(super) fn at_door<T>(path: &Path, enter: impl FnOnce(&Arc<Self>) -> Result<T>) -> Result<T> {
        let (mut enter, failure) = (Some(enter), |cause| Error::system("open the cache's journal", cause));
        loop {
            let mut options = File::options();
            let file =
                options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path);
            let file = file.and_then(|file| check_own(&file).map(|()| file.into())).map_err(failure)?;
            let (path, locks, index) = (path.to_owned(), RangeLocks::default(), Mutex::default());
            let journal = Arc::new(Self { file, path, locks, index });
            let entered = journal.in_turn(Turn::Door, || {
                // The last member may have removed it meanwhile.
                let is_linked = journal.file.metadata().map_err(failure)?.nlink() > 0;
                enter.take_if(|_| is_linked).map(|enter| enter(&journal)).transpose()
            });
            if let Some(entered) = entered? {
                return Ok(entered);
            }
        }
    }

    /// For the last member, at the door.
    pub(super) fn remove(&self) {
        // One that stays has nothing pending.
        _ = fs::remove_file(&self.path);
    }

    pub(super) fn in_turn<T>(&self, turn: Turn, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.locked(turn as u64..turn as u64 + 1, Direction::Write, work)
    }

    /// Runs `work`, which reads or writes `range` of the copy, while nobody frees that.
    pub(super) fn using<T>(&self, range: &Range<u64>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.locked(data_lock(range), Direction::Read, work)
    }

    /// Runs `work` while nobody is [`using`](Self::using) `range`.
    pub(super) fn unused<T>(&self, range: &Range<u64>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.locked(data_lock(range), Direction::Write, work)
    }

    pub(super) fn set_role(&self, role: Role, has_it: bool) -> Result<()> {
        self.file.set_lock(role as u64..role as u64 + 1, has_it.then_some(Direction::Read))
    }

    /// Whether another open has the `role`. In doubt, one has.
    pub(super) fn has_other(&self, role: Role) -> bool {
        is_contested(&self.file, role as u64..role as u64 + 1, Direction::Write).unwrap_or(true)
    }

    pub(super) fn state(&self) -> Result<State> {
        self.in_turn(Turn::State, || self.read_state())
    }

    /// Returns the new state.
    pub(super) fn update(&self, change: impl FnOnce(&mut State)) -> Result<State> {
        self.in_turn(Turn::State, || {
            let mut state = self.read_state()?;
            change(&mut state);
            self.write_words(0, &state.encode()).map(|()| state)
        })
    }

    /// Records `runs`, none of which is empty, if the file is marked and the ring has room.
    pub(super) fn append(&self, runs: &[Range<u64>]) -> Result<Appended> {
        self.in_turn(Turn::State, || {
            let mut state = self.read_state()?;
            let records = state.head..state.head + runs.len() as u64;
            if !state.is_marked {
                return Ok(Appended::Unmarked);
            } else if records.end - state.tail > CAPACITY {
                return Ok(Appended::Full);
            }
            let words: Vec<_> = runs.iter().flat_map(|run| [run.start, run.end]).collect();
            laps(&records).try_for_each(|(position, part)| self.write_words(position, &words[part]))?;
            state.head = records.end;
            state.bytes = runs.iter().fold(state.bytes, |bytes, run| bytes.saturating_add(run.end - run.start));
            self.write_words(0, &state.encode()).map(|()| Appended::Done(state))
        })
    }

    /// The ranges of the pending `records`. The caller keeps the tail from moving, by the turn to flush or of the state.
    pub(super) fn ranges(&self, records: Range<u64>) -> Result<Vec<Range<u64>>> {
        let mut words = vec![0; 2 * (records.end - records.start) as usize];
        laps(&records)
            .try_for_each(|(position, part)| self.read_words(position, &mut words[part]))
            .map_err(unreadable)?;
        let ranges = words.as_chunks().0.iter().map(|&[start, end]| (start < end).then_some(start..end));
        ranges.collect::<Option<_>>().ok_or_else(|| unreadable(io::Error::other("a record is damaged")))
    }

    /// Shows `look` each pending byte, with the number of its newest record.
    pub(super) fn pending<T>(&self, look: impl FnOnce(&RangeMap<u64, u64>) -> T) -> Result<T> {
        let mut index = self.index.lock();
        let (records, ranges) = self.in_turn(Turn::State, || {
            let State { tail, head, .. } = self.read_state()?;
            if index.records.start != tail || index.records.end > head {
                *index = Index { records: tail..tail, newest: RangeMap::new() };
            }
            Ok((index.records.end..head, self.ranges(index.records.end..head)?))
        })?;
        index.records.end = records.end;
        index.newest.extend(ranges.into_iter().zip(records));
        Ok(look(&index.newest))
    }

    fn read_state(&self) -> Result<State> {
        let mut words = [0; STATE_WORDS];
        match self.read_words(0, &mut words) {
            Err(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => Err(unreadable(cause)),
            // The global file keeps the mark of one that is damaged.
            _ => Ok(State::decode(words).unwrap_or_default()),
        }
    }

    fn read_words(&self, position: u64, words: &mut [u64]) -> io::Result<()> {
        let mut bytes = vec![[0; 8]; words.len()];
        self.file.read_exact_at(bytes.as_flattened_mut(), position)?;
        words.iter_mut().zip(bytes).for_each(|(word, bytes)| *word = u64::from_le_bytes(bytes));
        Ok(())
    }

    fn write_words(&self, position: u64, words: &[u64]) -> Result<()> {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.file.write_all_at(&bytes, position).map_err(|cause| Error::system("write the cache's journal", cause))
    }

    fn locked<T>(&self, bytes: Range<u64>, intent: Direction, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (mut work, mut answer) = (Some(work), None);
        let mut guarded = || work.take().map(|work| work()).transpose().map(|done| answer = done);
        self.locks.with_lock(&*self.file, bytes, intent, &mut guarded)?;
        Ok(answer.expect("a lock runs its work once"))
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::system("read the cache's journal", cause)
}

fn data_lock(range: &Range<u64>) -> Range<u64> {
    range.start.saturating_add(FIRST_DATA_LOCK)..range.end.saturating_add(FIRST_DATA_LOCK)
}

/// The one or two stretches of the ring that hold `records`: where each lies in the journal, and among their words.
fn laps(records: &Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> + use<> {
    let (first, turn) = (records.start, (records.start + 1).next_multiple_of(CAPACITY).min(records.end));
    let word = move |record: u64| 2 * (record - first) as usize;
    let laps = [first..turn, turn..records.end].into_iter().filter(|lap| !lap.is_empty());
    laps.map(move |lap| (RING_AT + lap.start % CAPACITY * RECORD_BYTES, word(lap.start)..word(lap.end)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_open_finds_the_pending_records_across_the_end_of_the_ring() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Journal::at_door(&folder.path().join("journal"), |journal| Ok(journal.clone())).unwrap();
        let (writer, reader, first) = (open(), open(), CAPACITY - 2);
        let pending =
            || reader.pending(|pending| pending.iter().map(|(run, &n)| (run.clone(), n - first)).collect::<Vec<_>>());
        let runs = [0..10, 20..30, 5..25];
        assert!(matches!(writer.append(&runs), Ok(Appended::Unmarked)));
        writer.update(|state| (state.tail, state.head, state.is_marked) = (first, first, true)).unwrap();
        assert!(matches!(writer.append(&runs), Ok(Appended::Done(State { bytes: 40, .. }))));
        assert_eq!(pending().unwrap(), [(0..5, 0), (5..25, 2), (25..30, 1)]);
        assert!(matches!(writer.append(&vec![0..1; CAPACITY as usize - 2]), Ok(Appended::Full)));
        writer.update(|state| state.tail += 2).unwrap();
        assert_eq!(pending().unwrap(), [(5..25, 2)]);
    }
}
