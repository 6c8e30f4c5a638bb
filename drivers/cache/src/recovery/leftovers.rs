//! What an open or a delete does about the caches that earlier jobs left of its file.

use std::io;
use std::path::Path;

use adio_core::{Error, ErrorKind, Result, log};

use super::marked;
use crate::journal::format::JournalKind;
use crate::journal::stamp::{self, Stamp};
use crate::keeping::eviction;
use crate::marking::site::MarkSite;
use crate::spilling::file::Spill;
use crate::storage::folder::CacheDir;
use crate::storage::local_file::Hold;
use crate::{advice, partner};

/// What is about to happen to the global file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
    Delete,
}

/// Tells of orphaned data without a mark of the file at the absolute `path`, and removes kept data that has lost its use. Fails
/// while the file is being recovered: a reader would miss data, and a writer's would be overwritten.
pub fn review(caches: &[CacheDir], path: &Path, now: &Stamp, intent: Intent) -> Result<()> {
    for dir in caches {
        match review_one(dir, path, now, intent) {
            Ok(()) => {}
            Err(cause) if cause.kind() == io::ErrorKind::ResourceBusy => {
                let cause =
                    format!("`adio cache` is at work on this file on {}; try again when it ends", advice::host());
                return Err(Error::new(ErrorKind::FileInUse, cause));
            }
            Err(cause) => log::note(format_args!("cannot examine {}: {cause}", dir.path().display())),
        }
    }
    Ok(())
}

fn review_one(dir: &CacheDir, path: &Path, now: &Stamp, intent: Intent) -> io::Result<()> {
    let file = dir.open_journal()?;
    let Ok((header, state)) = file.read_front()? else { return Ok(()) };
    // Without a time of birth, the same inode number may be another file system's file.
    let is_renamed = (state.seen.is_same_file(now) && now.born != 0) || state.seen.still_holds(now, true);
    let holder = file.lock().holder()?;
    if (header.path != path && !is_renamed) || holder == Some(Hold::Shared) {
        return Ok(());
    }
    if header.kind == JournalKind::Kept {
        // A predecessor's data is left to eviction: to look for its file would list the folder at each open.
        let is_of_use = state.seen.still_holds(now, header.path != path) && intent != Intent::Delete;
        return if is_of_use || !state.seen.is_same_file(now) { Ok(()) } else { eviction::evict(dir, &file) };
    }
    if let Ok(mut journal) = dir.read(&file)?
        && (header.kind == JournalKind::Pending && journal.is_empty() && journal.damage.is_empty())
    {
        journal.header.path = if is_renamed { path.to_owned() } else { journal.header.path };
        let spill = Spill::new(dir, &header, state.seen.inode).following(&journal.header.path);
        let remove = || {
            marked::unmark_empty(dir, &journal)?;
            spill.remove_with_cache(&file)
        };
        return if file.lock().seize()? { remove() } else { Ok(()) };
    }
    if header.kind == JournalKind::Partner && state.seen.is_same_file(now) {
        let is_current = || MarkSite::at(path)?.list().map(|listing| partner::is_current(&header, &listing));
        let is_spent = intent == Intent::Delete || !is_current()?;
        return if is_spent && file.lock().seize()? { dir.remove(Some(&file)) } else { Ok(()) };
    }
    // Its mark speaks for it.
    if header.token != 0 {
        return Ok(());
    }
    // The name has passed to a successor, and the data belongs to the file that bore it.
    if !state.seen.is_same_file(now) && stamp::new_name(&header.path, &state.seen, |_| false).is_some() {
        return Ok(());
    }
    if holder.is_some() {
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    let root = &dir.folder.root;
    let advice = if intent == Intent::Read && !dir.is_superseded() {
        format!("recover it with {}", advice::command("flush", root))
    } else {
        format!("it is now out of date: see {}", advice::command("list", root))
    };
    let host = advice::host();
    log::warn(format_args!(
        "{}: a cache on {host} holds orphaned data that never reached this file; {advice}",
        path.display()
    ));
    if intent == Intent::Read { Ok(()) } else { dir.mark_superseded() }
}
