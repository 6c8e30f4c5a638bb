//! Copying straight to and from the page cache, a window at a time.

use super::{Independent, in_pieces, span};
use crate::access::Access;
use crate::driver::Facts;
use crate::layout::Footprint;
use crate::stats::Phase;
use crate::{Direction, MIB, Result};

/// Windows are aligned to their size, so that they hold whole large pages.
const WINDOW: u64 = 8 * MIB;
/// A large page is cheap to map. A small one costs about as much as two calls.
pub const LARGE_PAGE: u64 = 2 * MIB;
/// Making and dropping even the smallest mapping costs as much as some tens of calls.
const FEWEST_RUNS: u64 = 32;
/// A mapping brings in its holes too. A small one may span this much for each run, a large one twice that.
const SPAN_A_RUN: u64 = 2 << 10;
/// Up to this span, a sieve reads faster than a mapping.
const SIEVED_SPAN: u64 = 512 << 10;

/// Whether [`transfer`](super::transfer) tries to map the file for this footprint, which then moves at about the
/// speed of memory however short its runs are.
pub fn would_map(facts: &Facts, file: &Footprint) -> bool {
    let (runs, span) = (file.run_count(), span(file));
    let for_runs = runs.saturating_mul(SPAN_A_RUN);
    let has_large_page = file.bounds().start.div_ceil(LARGE_PAGE) < file.bounds().end / LARGE_PAGE;
    let pays = match has_large_page {
        false => runs >= FEWEST_RUNS && span <= for_runs,
        true => span / 2 <= for_runs.saturating_add(file.len()),
    };
    // A mapped write takes no lock, so a neighbour's read-modify-write could undo it.
    pays && facts.local && !facts.writes_lock && file.is_ordered()
}

impl Independent<'_> {
    pub(super) fn should_map(&self, access: &Access) -> bool {
        would_map(self.store.facts(), &access.file) && !(span(&access.file) <= SIEVED_SPAN && self.may_sieve(access))
    }

    pub(super) fn mapped(&mut self, access: &Access) -> Result<u64> {
        let file = &access.file;
        let len = match access.direction {
            Direction::Read => file.bytes_below(self.store.size()?),
            Direction::Write => file.len(),
        };
        let end_of = |start| file.bytes_below((file.offset_of(start) + 1).next_multiple_of(WINDOW));
        in_pieces(len, end_of, |data| {
            let piece = access.part(data);
            // A large page needs the file to cover all of it, and a write will take the file that far anyway.
            let mut end = piece.file.bounds().end;
            if access.direction == Direction::Write && span(&piece.file) >= LARGE_PAGE {
                end = end.next_multiple_of(LARGE_PAGE).min(file.bounds().end);
            }
            if self.try_window(&piece, end) { Ok(piece.file.len()) } else { self.by_calls(&piece) }
        })
    }

    /// False if the access is still to be made, whatever was copied.
    fn try_window(&self, access: &Access, end: u64) -> bool {
        self.should_map(access)
            && self.store.map(access.file.bounds().start..end, access.direction).is_some_and(|mapping| {
                let _copying = self.store.stats().span(Phase::Copy);
                // SAFETY: mapped for this direction. MPI leaves conflicting accesses to a byte undefined.
                unsafe { access.copy(mapping.region(), access.file.bounds().start) };
                mapping.is_intact()
            })
    }
}
