//! A record of the journal, and its block.

use std::ops::Range;

use super::block::{seal, unseal};
use super::pattern::Pattern;

pub const RECORD_BYTES: usize = 64;
/// The most bytes that one record describes.
pub const MAX_RECORD_LEN: u64 = 1 << 20;
/// The most data files of a cache.
pub const MAX_LOGS: usize = 4;
/// No file reaches further.
pub const MAX_OFFSET: u64 = i64::MAX as u64;

/// The bytes of a block that hold the data's checksum. In a growing record they are all that changes, so that one store
/// makes a write count, whenever the writer is killed. They have a check of their own there.
pub const GROWTH_WORD: Range<usize> = 40..48;
const LEN_BITS: u32 = MAX_RECORD_LEN.ilog2() + 1;
const CHECK_BITS: u32 = 32 - LEN_BITS;

/// Writes to the bytes of `pattern`. Their data lies packed at `place` in the data file numbered `log`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub sequence: u64,
    pub pattern: Pattern,
    pub log: usize,
    pub place: u64,
    pub slack: Slack,
    pub checksum: u32,
}

/// The room after a record's data, for writes that continue its pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Slack {
    /// Whole runs, if there is a stride.
    pub bytes: u32,
    /// That of the pattern when it has grown; 0 for one run, or no room.
    pub stride: u64,
}

impl Record {
    /// The record that has the first `len` bytes of `reach`, and room for the rest.
    fn part_of(self, reach: Pattern, len: u64) -> Option<Self> {
        let (pattern, bytes) = (reach.first(len)?, (reach.len() - len) as u32);
        Some(Self { pattern, slack: Slack { bytes, stride: if bytes == 0 { 0 } else { reach.stride } }, ..self })
    }

    /// The pattern that it has once its slack is used up.
    pub fn reach(&self) -> Pattern {
        let (Slack { bytes, stride }, pattern) = (self.slack, self.pattern);
        match stride {
            0 => Pattern { run: pattern.run + u64::from(bytes), ..pattern },
            _ => Pattern { stride, count: pattern.count + u64::from(bytes) / pattern.run, ..pattern },
        }
    }

    /// The record with a further write of `data` to `run`, if that is the next in its reach.
    pub fn grown(&self, run: &Range<u64>, data: &[u8]) -> Option<Self> {
        let longer = self.part_of(self.reach(), self.pattern.len() + data.len() as u64)?;
        (self.pattern.followed_by(run)? == longer.pattern).then_some(())?;
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(data);
        Some(Self { checksum: checksum.finalize(), ..longer })
    }

    /// Where the next record's data may start.
    pub fn place_after(&self) -> u64 {
        self.place + self.pattern.len() + u64::from(self.slack.bytes)
    }

    /// What stands at [`GROWTH_WORD`] of a block that was written with slack.
    pub fn growth_word(&self) -> u64 {
        let word = u64::from(self.checksum) | self.pattern.len() << 32;
        // Any damage within as many neighbouring bits changes it.
        let check = (0..64).step_by(CHECK_BITS as usize).fold(0, |check, shift| check ^ word >> shift);
        word | check << (64 - CHECK_BITS)
    }

    pub fn encode(self) -> [u8; RECORD_BYTES] {
        let (Pattern { offset, run, stride, count }, grows) = (self.reach(), self.slack.bytes > 0);
        let (runs, checksum) = (run | (count - 1) << 32, if grows { 0 } else { self.checksum.into() });
        let mut block = seal(&[self.sequence, offset, runs, self.log as u64, self.place, checksum, stride], &[]);
        if grows {
            block[GROWTH_WORD].copy_from_slice(&self.growth_word().to_le_bytes());
        }
        block
    }

    pub fn decode(block: &[u8]) -> Option<Self> {
        let mut block: [u8; RECORD_BYTES] = block.try_into().ok()?;
        let word = u64::from_le_bytes(block[GROWTH_WORD].try_into().ok()?);
        if word >> 32 == 0 {
            return Self::decode_sealed(&block);
        }
        block[GROWTH_WORD].fill(0);
        let full = Self { checksum: word as u32, ..Self::decode_sealed(&block)? };
        full.part_of(full.pattern, word >> 32 & ((1 << LEN_BITS) - 1)).filter(|record| record.growth_word() == word)
    }

    fn decode_sealed(block: &[u8]) -> Option<Self> {
        let [sequence, offset, runs, file, place, checksum, stride] = unseal(block)?.0;
        let pattern = Pattern { offset, run: (runs as u32).into(), stride, count: (runs >> 32) + 1 };
        let pattern = pattern.checked(MAX_RECORD_LEN)?;
        // Versions 2 and 3 have the slack in the high half, which only their own writers need.
        let log = file as u32 as usize;
        (log < MAX_LOGS && place <= MAX_OFFSET - pattern.len()).then_some(Self {
            sequence,
            pattern,
            log,
            place,
            slack: Slack::default(),
            checksum: checksum as u32,
        })
    }
}
