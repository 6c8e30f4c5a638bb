//! Removes kept caches.

use std::io;

use crate::journal::record::MAX_LOGS;
use crate::storage::folder::{CacheDir, Folder, JournalFile};
use crate::storage::logs::Logs;
use crate::table::CacheTable;

/// Removes the oldest kept cache, and returns whether there was one.
pub fn evict_oldest(folder: &Folder, table: &CacheTable) -> bool {
    let Some(dir) = table.take_oldest_kept().map(|name| folder.cache(&name)) else { return false };
    // One that cannot be removed counts no more, like an orphan.
    let _ = dir.open_journal().and_then(|journal| evict(&dir, &journal));
    true
}

/// Removes a kept cache. Its space is free at once: whoever is reading it turns to the global file.
pub fn evict(dir: &CacheDir, journal: &JournalFile) -> io::Result<()> {
    let logs = Logs::of(dir);
    let files: Vec<_> = (0..MAX_LOGS).map_while(|log| logs.get(log).ok()).collect();
    dir.remove(Some(journal))?;
    files.iter().try_for_each(|log| log.resize(0))
}
