//! The sparse file that holds a node's copy. Before each 4,096 pages lies one with a byte for each, which is its state.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::journal::index::within;
use crate::journal::pattern::cut;
use crate::storage::folder::CacheDir;
use crate::storage::limits;
use crate::storage::logs::Logs;

pub const PAGE: u64 = 4096;
const SEGMENT: u64 = PAGE * PAGE;

/// The state of a page, which says why it was fetched.
pub const ABSENT: u8 = 0;
pub const READ_AHEAD: u8 = 1;
pub const ASKED_FOR: u8 = 2;

pub struct Pages(Arc<Logs>);

impl Pages {
    pub fn of(dir: &CacheDir) -> Self {
        Self(Logs::of(dir))
    }

    pub fn create(&self) -> io::Result<()> {
        self.0.create(0).map(drop)
    }

    /// The states of the pages of `range`, which starts on one.
    pub fn states(&self, range: &Range<u64>) -> io::Result<Vec<u8>> {
        let mut states = vec![ABSENT; numbers(range).count()];
        for part in cut(range.clone(), SEGMENT) {
            match self.0.get(0)?.read_at(state_at(part.start), within(&mut states, range.start / PAGE, &numbers(&part)))
            {
                Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => break,
                read => read?,
            }
        }
        Ok(states)
    }

    pub fn set_states(&self, range: &Range<u64>, states: &mut [u8]) -> io::Result<()> {
        cut(range.clone(), SEGMENT).try_for_each(|part| {
            self.0.get(0)?.write_at(state_at(part.start), within(states, range.start / PAGE, &numbers(&part)))
        })
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        let mut parts = cut(offset..offset + into.len() as u64, SEGMENT);
        parts.try_for_each(|part| self.0.get(0)?.read_at(place_of(part.start), within(into, offset, &part)))
    }

    pub fn write(&self, offset: u64, from: &mut [u8]) -> io::Result<()> {
        let end = offset + from.len() as u64;
        if place_of(end) > limits::longest_file() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        cut(offset..end, SEGMENT)
            .try_for_each(|part| self.0.get(0)?.write_at(place_of(part.start), within(from, offset, &part)))
    }

    pub fn punch(&self, range: &Range<u64>) -> io::Result<()> {
        cut(range.clone(), SEGMENT)
            .try_for_each(|part| self.0.get(0)?.punch(place_of(part.start)..place_of(part.end - 1) + 1))
    }

    pub fn clear(&self) -> io::Result<()> {
        self.0.get(0)?.resize(0)
    }
}

/// The whole pages around `range`.
pub fn around(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE * PAGE..range.end.next_multiple_of(PAGE)
}

fn numbers(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE..range.end.div_ceil(PAGE)
}

fn place_of(offset: u64) -> u64 {
    offset + (offset / SEGMENT + 1) * PAGE
}

fn state_at(offset: u64) -> u64 {
    offset / SEGMENT * (SEGMENT + PAGE) + offset % SEGMENT / PAGE
}
