//! What recovery reports.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::SystemTime;

/// Is told how many bytes a flush has copied, and how many it has to copy.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Counts a flush's bytes for its [`Progress`].
pub struct Tally {
    copied: AtomicU64,
    total: u64,
    progress: Progress,
}

impl Tally {
    pub fn new(total: u64, progress: Progress) -> Self {
        Self { copied: 0.into(), total, progress }
    }

    pub fn count(&self, bytes: u64) {
        (self.progress)(self.copied.fetch_add(bytes, SeqCst) + bytes, self.total);
    }
}

/// What a cache holds, or what has just become of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// A running job or another recovery holds it.
    Live,
    /// It holds data that its global file lacks.
    Orphaned,
    /// It is orphaned, but its global file has been changed or replaced since.
    Stale,
    /// Its journal or some of its data is torn or damaged.
    Damaged,
    /// Its journal has a version that this program does not know.
    Unknown,
    /// It holds a copy of flushed data.
    Kept,
    /// It holds nothing.
    Empty,
    /// Its data is now in the global file, and it is gone.
    Flushed,
    /// It is gone.
    Discarded,
    /// A system call failed. Nothing is lost.
    Failed,
    /// It holds a second copy of another node's data.
    Copy,
}

impl Status {
    /// The status in a word.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// One cache.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// Its own folder.
    pub folder: PathBuf,
    /// Its global file, if the journal can be read.
    pub file: Option<PathBuf>,
    /// When it was made, if the journal can be read.
    pub created: Option<SystemTime>,
    /// The bytes of the global file that it holds.
    pub bytes: u64,
    /// How it stands.
    pub status: Status,
    /// What is wrong, a sentence each.
    pub problems: Vec<String>,
}

impl Entry {
    pub(super) fn blame(&mut self, status: Status, problem: impl ToString) {
        self.status = status;
        self.problems.push(problem.to_string());
    }
}
