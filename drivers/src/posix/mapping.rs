//! A window of a local file in memory.

use std::fs::File;
use std::ops::Range;

use adio_core::Direction;
use adio_core::driver::Mapping;
use adio_core::memory::Region;
use adio_core::route::LARGE_PAGE;
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::fault_guard::FaultGuard;

pub(super) struct MappedWindow {
    // Dropped first: the addresses must be off the watch before they can be given to someone else.
    guard: FaultGuard,
    map: MmapRaw,
    /// The part of the mapping that was asked for.
    wanted: Range<usize>,
}

impl MappedWindow {
    /// Maps `range` and brings in all its pages, which is where a full disk or a bad block shows as an error.
    pub(super) fn new(file: &File, range: Range<u64>, intent: Direction) -> Option<Self> {
        let mut options = MmapOptions::new();
        // A large page that is mapped in part takes a fault for each small one, and every write fault visits all of it.
        let start = range.start / LARGE_PAGE * LARGE_PAGE;
        options.offset(start).len((range.end.next_multiple_of(LARGE_PAGE) - start) as usize);
        let wanted = (range.start - start) as usize..(range.end - start) as usize;
        let (map, populate) = match intent {
            Direction::Read => (options.map_raw_read_only(file).ok()?, Advice::PopulateRead),
            Direction::Write => (options.map_raw(file).ok()?, Advice::PopulateWrite),
        };
        // Large pages make populating several times cheaper, where the kernel has them.
        let _ = map.advise(Advice::HugePage);
        map.advise_range(populate, wanted.start, wanted.len()).ok()?;
        let guard = FaultGuard::watch(map.as_ptr() as usize..map.as_ptr() as usize + map.len())?;
        Some(Self { guard, map, wanted })
    }
}

impl Mapping for MappedWindow {
    fn region(&self) -> Region<'_> {
        // SAFETY: the mapping lives as long as `self`, and the guard keeps its pages accessible.
        unsafe { Region::from_raw(self.map.as_mut_ptr(), self.map.len()) }.part(self.wanted.clone())
    }

    fn is_intact(&self) -> bool {
        !self.guard.has_faulted()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_cut_under_its_mapping_is_noticed_and_kills_nobody() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        let window = MappedWindow::new(&file, 100..1 << 20, Direction::Write).unwrap();
        // SAFETY: nobody else knows the file.
        let fill = || unsafe { window.region().as_mut_slice() }.fill(7);
        fill();
        assert!(window.is_intact());
        file.set_len(0).unwrap();
        fill();
        assert!(!window.is_intact());
    }
}
