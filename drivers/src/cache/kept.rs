//! Flushed data that stays on the node for a later job's reads.
//!
//! A kept cache is sealed with the global file's stamp, and is served only while the file still has that stamp.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use super::folder::{CacheDir, Folder, JournalFile};
use super::journal::JournalKind;
use super::space_table::SpaceTable;

/// Brings the space table's figure for kept caches up to date.
pub fn recount(folder: &Folder, space: &SpaceTable) {
    space.kept().store(all(folder).map(|(dir, ..)| dir.data_bytes()).sum(), SeqCst);
}

/// Removes the oldest kept cache, and returns whether there was one.
pub fn evict_oldest(folder: &Folder, space: &SpaceTable) -> bool {
    let oldest = all(folder).min_by_key(|&(.., created)| created);
    let evicted = oldest.is_some_and(|(dir, journal, _)| evict(&dir, &journal).is_ok());
    recount(folder, space);
    evicted
}

/// Removes a kept cache. Its space is free at once: whoever is reading it turns to the global file.
pub fn evict(dir: &CacheDir, journal: &JournalFile) -> io::Result<()> {
    let logs = dir.open_logs()?;
    dir.remove(Some(journal))?;
    logs.0.iter().try_for_each(|log| log.resize(0))
}

fn all(folder: &Folder) -> impl Iterator<Item = (CacheDir, JournalFile, u64)> {
    folder.caches().unwrap_or_default().into_iter().filter_map(|dir| {
        let journal = dir.open_journal().ok()?;
        let (header, _) = journal.read_front().ok()?.ok()?;
        (header.kind == JournalKind::Kept).then_some((dir, journal, header.created))
    })
}
