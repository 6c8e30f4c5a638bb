//! Copying straight to and from the page cache, a window at a time.

use super::{Transfer, in_pieces};
use crate::access::Access;
use crate::driver::Facts;
use crate::layout::Footprint;
use crate::{Direction, MIB, Result};

/// Windows are aligned to their size, so that they hold whole large pages.
const WINDOW: u64 = 8 * MIB;
/// Making and dropping a mapping pays from this many bytes, or this many runs, on.
const FEWEST_BYTES: u64 = MIB;
const FEWEST_RUNS: u64 = 64;
/// A mapping brings in its holes too. It may span this much for each run, or this multiple of its data.
const SPAN_A_RUN: u64 = 4 << 10;
const SPAN_A_BYTE: u64 = 2;

/// Whether [`transfer`](super::transfer) tries to map the file for this footprint, which then moves at about the
/// speed of memory however short its runs are.
pub fn would_map(facts: &Facts, file: &Footprint) -> bool {
    // A mapped write takes no lock, so a neighbour's read-modify-write could undo it.
    if !facts.local || facts.writes_lock {
        return false;
    }
    let (runs, bounds) = (file.run_count(), file.bounds());
    let worth = runs.saturating_mul(SPAN_A_RUN).saturating_add(file.len().saturating_mul(SPAN_A_BYTE));
    (file.len() >= FEWEST_BYTES || runs >= FEWEST_RUNS) && bounds.end - bounds.start <= worth && file.is_ordered()
}

impl Transfer<'_> {
    pub(super) fn mapped(&mut self, access: &Access) -> Result<u64> {
        let file = &access.file;
        let len = match access.direction {
            Direction::Read => file.bytes_below(self.store.size()?),
            Direction::Write => file.len(),
        };
        let end_of = |start| file.bytes_below((file.offset_of(start) + 1).next_multiple_of(WINDOW));
        in_pieces(len, end_of, |data| {
            let piece = access.part(data);
            if self.try_window(&piece) { Ok(piece.file.len()) } else { self.by_calls(&piece) }
        })
    }

    /// False if the access is still to be made, whatever was copied.
    fn try_window(&self, access: &Access) -> bool {
        would_map(self.store.facts(), &access.file)
            && self.store.map(access.file.bounds(), access.direction).is_some_and(|mapping| {
                // SAFETY: mapped for this direction. MPI leaves conflicting accesses to a byte undefined.
                unsafe { access.copy(mapping.region(), access.file.bounds().start) };
                mapping.is_intact()
            })
    }
}
