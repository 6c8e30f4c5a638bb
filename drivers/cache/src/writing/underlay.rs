//! What lies beneath a cache's records: the spilled extents, over the global file.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

use adio_core::Result;
use adio_core::driver::Handle;
use parking_lot::Mutex;

use crate::flushing::copier::persist;
use crate::journal::extent::Extent;
use crate::journal::index::within;
use crate::node::NodeCache;
use crate::spilling::file::Loaded;
use crate::storage::logs::{from_origin, overlay_spilled};

/// Keeps the extents that it has loaded last, since small reads come back to them.
#[derive(Default)]
pub struct Underlay(Mutex<HashMap<u64, Loaded>>);

impl Underlay {
    /// As [`Handle::read_at`]. It has all that had left the journal when the call began.
    pub fn read_at(&self, node: &NodeCache, global: &dyn Handle, offset: u64, into: &mut [u8]) -> Result<usize> {
        let (mut rest, mut count) = (offset..offset.saturating_add(into.len() as u64), 0);
        while !rest.is_empty() {
            // Before the global file, so that an extent which is flushed meanwhile is found in one of the two.
            let (spilled_end, (end, extents)) = node.spilled(|it| (it.end(), it.window(rest.clone())))?;
            let (range, oldest) = (rest.start..end, extents.first().map(|extent| extent.number));
            let window = within(into, offset, &range);
            let stored = global.read_at(range.start, window)?;
            // Between the global file's end and the spilled bytes lies a hole.
            let filled = stored.max((spilled_end.clamp(range.start, end) - range.start) as usize);
            window[stored..filled].fill(0);
            let overlay = |Loaded { index, data }: &Loaded| {
                for fragment in index.fragments(range.clone()) {
                    overlay_spilled(data, &fragment, window, from_origin(range.start));
                }
            };
            match self.for_each_loaded(node, &extents, overlay) {
                Err(_) if oldest < Some(node.slot().spilled().start) => {}
                overlaid => (count, rest.start) = overlaid.map(|()| ((range.start - offset) as usize + filled, end))?,
            }
        }
        Ok(count)
    }

    /// False only if no byte of `range` is in the spill.
    pub fn may_hold(&self, node: &NodeCache, range: Range<u64>) -> bool {
        let Ok((end, extents)) = node.spilled(|extents| extents.window(range.clone())) else { return true };
        let mut holds = false;
        let look = |loaded: &Loaded| holds |= !loaded.index.fragments(range.clone()).is_empty();
        end < range.end || self.for_each_loaded(node, &extents, look).is_err() || holds
    }

    pub fn forget(&self) {
        self.0.lock().clear();
    }

    /// Oldest first.
    fn for_each_loaded(&self, node: &NodeCache, extents: &[Extent], mut visit: impl FnMut(&Loaded)) -> Result<()> {
        if extents.is_empty() {
            return Ok(());
        }
        let mut loaded = self.0.lock();
        loaded.retain(|number, _| extents.binary_search_by_key(number, |extent| extent.number).is_ok());
        for extent in extents {
            visit(match loaded.entry(extent.number) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(persist(|| node.spill.load(std::slice::from_ref(extent)))?),
            });
        }
        Ok(())
    }
}
