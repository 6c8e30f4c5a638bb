//! Holds back the rename of a file until all nodes have flushed it: it may be about to replace the last whole checkpoint.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use adio_core::Result;
use adio_core::stats::Recorder;
use adio_core::sync::WorkQueue;
use parking_lot::Mutex;

use crate::closing;
use crate::marking::site::MarkSite;
use crate::marking::waiting::{self, Until};
use crate::storage::limits;

/// The process whose close has returned before every node had flushed, if any has. A child of a fork waits for nothing.
static GUARDED_PROCESS: AtomicU32 = AtomicU32::new(0);
/// The last files that were closed so, for the rename of a folder above them.
static CLOSED: Mutex<VecDeque<PathBuf>> = Mutex::new(VecDeque::new());

/// Notes a close of the file at the absolute `path` that does not wait for the flush.
pub fn guard(path: &Path) {
    let mut closed = CLOSED.lock();
    closed.push_back(path.to_owned());
    // No node that closes the same files has more of them left to flush.
    if closed.len() > 2 * limits::MOST_BACKGROUND_CLOSES {
        closed.pop_front();
    }
    GUARDED_PROCESS.store(std::process::id(), SeqCst);
}

/// Waits until the closed file at the path that `source` gives is whole, or each such file below it. Fails if one
/// will not be. In a process that has deferred no close, this is one atomic load.
#[inline]
pub fn before_rename(source: impl FnOnce() -> PathBuf) -> Result<()> {
    match GUARDED_PROCESS.load(SeqCst) {
        0 => Ok(()),
        process if process != std::process::id() => Ok(()),
        _ => await_whole(&source()),
    }
}

fn await_whole(source: &Path) -> Result<()> {
    // The call itself reports what is wrong with the name.
    let Ok(path) = source.canonicalize() else { return Ok(()) };
    // adio's own calls must not wait for a flush: its threads rename journals, and a lookup tries to link the root.
    if WorkQueue::is_worker() || path.parent().is_none() {
        return Ok(());
    }
    let below = || CLOSED.lock().iter().filter(|file| file.starts_with(&path)).cloned().collect();
    let files: Vec<_> = if path.is_dir() { below() } else { vec![path.clone()] };
    for file in files {
        closing::await_close(&file, Recorder::off())?;
        let Ok(site) = MarkSite::at(&file) else { continue };
        let holders = site.list().map(|listing| listing.holders()).unwrap_or_default();
        waiting::check_none(&waiting::abandoned(&site, holders, Until::Flushed)).map_err(|error| error.at(&file))?;
    }
    Ok(())
}
