//! A few words on every rank that any rank can update.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::progress;

/// One rank's words.
pub(crate) type Words = [AtomicU64; 8];

/// An atomic change to a word.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Update {
    Read,
    Add(u64),
    Set(u64),
    /// To at least this value.
    Raise(u64),
}

impl Update {
    /// Returns what the word held.
    pub(crate) fn apply(self, word: &AtomicU64) -> u64 {
        match self {
            Self::Read => word.load(SeqCst),
            Self::Add(amount) => word.fetch_add(amount, SeqCst),
            Self::Set(value) => word.swap(value, SeqCst),
            Self::Raise(value) => word.fetch_max(value, SeqCst),
        }
    }
}

/// An update under way. It gives what the word held, once, and never blocks.
pub(crate) type Fetch = Box<dyn FnMut() -> Option<u64> + Send>;

/// The way to the other ranks' words. Without hardware for it, an update lasts until its owner's next MPI call.
pub(crate) trait RemoteWords: Send + Sync {
    /// This rank's words. Worker threads use them directly; a word has either a remote writer or a local one.
    fn own(&self) -> &Arc<Words>;

    /// Starts to change a word of `rank`. The fetch must be called until it answers.
    fn start(&self, rank: usize, word: usize, update: Update) -> Fetch;

    /// Changes a word of `rank`, and returns what it held.
    fn update(&self, rank: usize, word: usize, update: Update) -> u64 {
        progress::poll_for(self.start(rank, word, update))
    }

    /// Says whether other ranks may be updating this one's words from now on.
    fn set_in_use(&self, _is_in_use: bool) {}

    /// Collective.
    ///
    /// # Safety
    /// No word is updated again.
    unsafe fn free(&self);
}
