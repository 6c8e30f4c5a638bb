//! Finds a live cache without pinning it, and asks the table again only after another has started.

use parking_lot::Mutex;

use super::key::FileKey;
use super::registry::CacheTable;

pub struct Lookup {
    key: FileKey,
    /// The table's count of starts, and the slot and the epoch that were found then.
    known: Mutex<(u64, Option<(usize, u64)>)>,
}

impl Lookup {
    pub fn new(key: FileKey) -> Self {
        Self { key, known: Mutex::default() }
    }

    /// The slot and the epoch of a cache that has not been seen to end.
    pub fn find(&self, table: &CacheTable) -> Option<(usize, u64)> {
        let (starts, mut known) = (table.starts(), self.known.lock());
        if known.0 != starts {
            *known = (starts, table.find_live(self.key));
        }
        known.1.filter(|&(index, epoch)| table.slot(index).epoch.get() == epoch)
    }
}
