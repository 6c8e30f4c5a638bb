//! Gives back the space of what has been retired. The caller has the slot's flush lock.

use crate::journal::extent::Extent;
use crate::node::NodeCache;

/// File systems free whole blocks only.
const BLOCK: u64 = 4096;

/// A reader that was using the space finds `retired` moved, and reads again.
pub fn free_logs(node: &NodeCache) {
    let slot = node.slot();
    for (number, log) in slot.logs.iter().enumerate() {
        let (start, end) = (log.freed.get(), log.flushed.get());
        let Some(Ok(file)) = (start < end).then(|| node.logs.get(number)) else { continue };
        let whole_blocks = start..end - end % BLOCK;
        // A data file with nothing pending starts afresh. That also serves file systems that punch no holes.
        let idle = log.lock.try_hold().filter(|_| log.end.get() == end);
        if idle.is_some() && file.resize(0).is_ok() {
            [&log.flushed, &log.freed, &log.end].into_iter().for_each(|place| place.set(0));
            node.table.give_back(node.index, end - start);
        } else if !whole_blocks.is_empty() && file.punch(whole_blocks.clone()).is_ok() {
            log.freed.set(whole_blocks.end);
            node.table.give_back(node.index, whole_blocks.end - start);
        }
    }
    slot.freed.set(slot.retired.get());
}

/// Frees the spill up to the `oldest` extent that is pending: under a quota, the rest of the flush may need that space.
/// Whatever stays goes with the cache.
pub fn free_spill(node: &NodeCache, oldest: Option<&Extent>) {
    let _ = match oldest {
        Some(oldest) => node.spill.reopen().and_then(|file| file.punch(0..oldest.body.start / BLOCK * BLOCK)),
        None => node.spill.remove(),
    };
}
