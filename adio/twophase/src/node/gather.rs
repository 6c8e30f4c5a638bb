//! An all-gather in shared memory, which is also a barrier.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::atomic::AtomicU64;

const CONTRIBUTION_WORDS: usize = 126;
const WORD: usize = size_of::<u64>();

/// What one rank shows the others. Two suffice: nobody enters the gather after next while another rank still reads.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Contributions([Contribution; 2]);

#[repr(C, align(64))]
struct Contribution {
    gather: AtomicU64,
    len: AtomicU64,
    words: [AtomicU64; CONTRIBUTION_WORDS],
}

impl Default for Contribution {
    fn default() -> Self {
        Self { gather: AtomicU64::new(0), len: AtomicU64::new(0), words: std::array::from_fn(|_| AtomicU64::new(0)) }
    }
}

impl Contribution {
    fn write(&self, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(CONTRIBUTION_WORDS * WORD)];
        let (whole, rest) = bytes.as_chunks();
        let last = (!rest.is_empty()).then(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
        let words = whole.iter().copied().chain(last).map(u64::from_ne_bytes);
        self.words.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
        self.len.store(bytes.len() as u64, Relaxed);
    }

    fn read<'a>(&self, into: &'a mut [[u8; WORD]; CONTRIBUTION_WORDS]) -> &'a [u8] {
        let len = self.len.load(Relaxed) as usize;
        let cells = &self.words[..len.div_ceil(WORD)];
        into.iter_mut().zip(cells).for_each(|(word, cell)| *word = cell.load(Relaxed).to_ne_bytes());
        &into.as_flattened()[..len]
    }
}

/// One rank's side of a series of gathers.
#[derive(Default)]
pub(super) struct Gathers {
    started: u64,
    /// Ranks that differ in this never see each other arrive.
    pub(super) purpose: u8,
}

impl Gathers {
    /// Shows `mine` as `rank` of `all`. Returns whether this rank must wake the others, as the last to arrive.
    pub(super) fn start(&mut self, all: &[Contributions], rank: usize, mine: &[u8]) -> bool {
        self.started += 1;
        let own = self.current(&all[rank]);
        own.write(mine);
        own.gather.store(self.stamp(), SeqCst);
        self.have_arrived(all)
    }

    /// Passes each rank's bytes to `read`, if all have arrived.
    pub(super) fn test(&self, all: &[Contributions], mut read: impl FnMut(usize, &[u8])) -> Option<()> {
        self.have_arrived(all).then(|| {
            let mut room = [[0; WORD]; CONTRIBUTION_WORDS];
            all.iter().enumerate().for_each(|(rank, theirs)| read(rank, self.current(theirs).read(&mut room)));
        })
    }

    fn current<'a>(&self, contributions: &'a Contributions) -> &'a Contribution {
        &contributions.0[self.started as usize % 2]
    }

    fn have_arrived(&self, all: &[Contributions]) -> bool {
        all.iter().all(|theirs| self.current(theirs).gather.load(SeqCst) == self.stamp())
    }

    fn stamp(&self) -> u64 {
        self.started << u8::BITS | u64::from(self.purpose)
    }
}
