//! Holds back the rename of a file until all nodes have flushed it: it may be about to replace the last whole checkpoint.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use adio_core::stats::Recorder;
use adio_core::sync::WorkQueue;
use adio_core::{Error, Result};

use crate::closing;
use crate::marking::site::{MarkSite, is_gone};
use crate::marking::waiting::{self, Until};

/// The process that has opened a file whose flush may outlast its close, if any has. A child of a fork waits for nothing.
static GUARDED_PROCESS: AtomicU32 = AtomicU32::new(0);

pub fn guard() {
    GUARDED_PROCESS.store(std::process::id(), SeqCst);
}

/// Waits until the closed file at the path that `source` gives is whole, or each such file below it. Fails if one
/// will not be. In a process that defers no close, this is one atomic load.
#[inline]
pub fn before_rename(source: impl FnOnce() -> PathBuf) -> Result<()> {
    match GUARDED_PROCESS.load(SeqCst) {
        0 => Ok(()),
        // adio's own threads rename only journals, and must not wait for themselves.
        process if process != std::process::id() || WorkQueue::is_worker() => Ok(()),
        _ => await_all_below(source()),
    }
}

/// What cannot be looked at is left to the call itself to report. A lookup tries to link the root, which nothing renames.
fn await_all_below(source: PathBuf) -> Result<()> {
    let mut unvisited = Vec::from_iter(source.canonicalize().ok().filter(|path| path.parent().is_some()));
    while let Some(path) = unvisited.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => {
                unvisited.extend(path.read_dir().into_iter().flatten().flatten().map(|it| it.path()))
            }
            Ok(found) if found.is_file() => await_whole(&path)?,
            _ => {}
        }
    }
    Ok(())
}

fn await_whole(file: &Path) -> Result<()> {
    closing::await_close(file, Recorder::off())?;
    let checked = match MarkSite::at(file).and_then(|site| Ok((site.list()?, site))) {
        Ok((listing, site)) => waiting::check_none(&waiting::abandoned(&site, listing.holders(), Until::Flushed)),
        Err(cause) if is_gone(&cause) => Ok(()),
        Err(cause) => Err(Error::system("read the file's marks", cause)),
    };
    checked.map_err(|error| error.at(file))
}
