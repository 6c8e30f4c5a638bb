//! A window of a local file in memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use crate::Direction;
use crate::driver::Mapping;
use crate::memory::Region;
use crate::route::LARGE_PAGE;
use memmap2::{Advice, MmapOptions, MmapRaw};

use super::fault_guard::FaultGuard;

/// A forked child does not get it. A fault in it kills nobody, unless the program takes over `SIGBUS` meanwhile.
pub struct MappedWindow {
    // Dropped first: the addresses must be off the watch before they can be given to someone else.
    guard: FaultGuard,
    map: MmapRaw,
    /// The part of the mapping that was asked for.
    wanted: Range<usize>,
}

impl MappedWindow {
    /// Maps `range` and brings in all its pages, which is where a full disk or a bad block shows as an error.
    pub fn new(file: &File, range: Range<u64>, intent: Direction) -> Option<Self> {
        let mut options = MmapOptions::new();
        // A large page that is mapped in part takes a fault for each small one, and every write fault visits all of it.
        let start = range.start / LARGE_PAGE * LARGE_PAGE;
        options.offset(start).len((range.end.next_multiple_of(LARGE_PAGE) - start) as usize);
        let wanted = (range.start - start) as usize..(range.end - start) as usize;
        let (map, populate) = match intent {
            Direction::Read => (options.map_raw_read_only(file).ok()?, Advice::PopulateRead),
            Direction::Write => (options.map_raw(file).ok()?, Advice::PopulateWrite),
        };
        // A child would keep the file open, and with that its locks.
        map.advise(Advice::DontFork).ok()?;
        // Large pages make populating several times cheaper, where the kernel has them. But a write to one, or to one
        // that was read ahead, allocates all its holes.
        let spares_holes = intent == Direction::Write && (wanted.len() as u64) < LARGE_PAGE && is_sparse(file);
        let _ = map.advise(if spares_holes { Advice::Random } else { Advice::HugePage });
        // Linux before 5.14 cannot populate. The copy then faults page by page, and the guard catches what fails.
        let populated = map.advise_range(populate, wanted.start, wanted.len());
        populated.err().is_none_or(|cause| cause.raw_os_error() == Some(libc::EINVAL)).then_some(())?;
        let guard = FaultGuard::watch(map.as_ptr() as usize..map.as_ptr() as usize + map.len())?;
        Some(Self { guard, map, wanted })
    }

    /// Whether its thread may keep it beyond the program's call: it has not had to change that thread's signal mask.
    pub fn may_be_kept(&self) -> bool {
        !self.guard.has_unblocked()
    }
}

/// Whether holes make up more than half of the file.
fn is_sparse(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.blocks() * 512 < metadata.len() / 2)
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
    use nix::sys::signal::{SigSet, Signal};

    use super::*;

    #[test]
    fn a_file_cut_under_its_mapping_is_noticed_and_kills_nobody() {
        cut_under_a_mapping();
    }

    #[test]
    fn nor_a_thread_that_blocks_all_signals() {
        SigSet::all().thread_block().unwrap();
        cut_under_a_mapping();
        assert!(SigSet::thread_get_mask().unwrap().contains(Signal::SIGBUS));
    }

    fn cut_under_a_mapping() {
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
