//! Copying straight to and from the page cache, a window at a time.

use super::state::{Independent, in_pieces};
use crate::access::Access;
use crate::route::{LARGE_PAGE, Route};
use crate::stats::Phase;
use crate::{Direction, MIB, Result};

/// Windows are aligned to their size, so that they hold whole large pages.
const WINDOW: u64 = 8 * MIB;

impl Independent<'_> {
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
            if access.direction == Direction::Write && piece.file.span() >= LARGE_PAGE {
                end = end.next_multiple_of(LARGE_PAGE).min(file.bounds().end);
            }
            if self.try_window(&piece, end) { Ok(piece.file.len()) } else { self.by_calls(&piece) }
        })
    }

    /// False if the access is still to be made, whatever was copied.
    fn try_window(&self, access: &Access, end: u64) -> bool {
        self.route(access) == Route::Map
            && self.store.map(access.file.bounds().start..end, access.direction).is_some_and(|mapping| {
                let _copying = self.store.stats().span(Phase::Copy);
                // SAFETY: mapped for this direction. MPI leaves conflicting accesses to a byte undefined.
                unsafe { access.copy(mapping.region(), access.file.bounds().start) };
                mapping.is_intact()
            })
    }
}
