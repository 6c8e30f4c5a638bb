//! Copying straight to and from the page cache, a window at a time.

use super::sieve::cluster_end;
use super::state::{Independent, in_pieces};
use crate::access::Access;
use crate::layout::Footprint;
use crate::route::{LARGE_PAGE, Route};
use crate::stats::Phase;
use crate::{Direction, MIB, Result};

/// Windows are aligned to their size, so that they hold whole large pages.
const WINDOW: u64 = 8 * MIB;
/// A mapping for writing allocates its holes, so a sparse write leaves out those of twice this size.
const LARGE_HOLE: u64 = 16 << 10;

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
            let mut end = piece.file.bounds().end;
            if access.direction == Direction::Write && is_sparse(&piece.file) {
                return self.by_clusters(&piece);
            }
            // A large page needs the file to cover all of it, and a write will take the file that far anyway.
            if access.direction == Direction::Write && piece.file.span() >= LARGE_PAGE {
                end = end.next_multiple_of(LARGE_PAGE).min(file.bounds().end);
            }
            self.window(&piece, end)
        })
    }

    fn by_clusters(&mut self, write: &Access) -> Result<u64> {
        let end_of = |start| cluster_end(&write.file, start, WINDOW, LARGE_HOLE);
        in_pieces(write.file.len(), end_of, |data| {
            let cluster = write.part(data);
            self.window(&cluster, cluster.file.bounds().end)
        })
    }

    fn window(&mut self, access: &Access, end: u64) -> Result<u64> {
        if self.try_window(access, end) { Ok(access.file.len()) } else { self.by_calls(access) }
    }

    /// False if the access is still to be made, whatever was copied.
    fn try_window(&self, access: &Access, end: u64) -> bool {
        self.rule(access).take(access.direction) == Route::Map
            && self.store.map(access.file.bounds().start..end, access.direction).is_some_and(|mapping| {
                let _copying = self.store.stats().span(Phase::Copy);
                // SAFETY: mapped for this direction. MPI leaves conflicting accesses to a byte undefined.
                unsafe { access.copy(mapping.region(), access.file.bounds().start) };
                mapping.is_intact()
            })
    }
}

/// Whether large holes make up more than half of a window's span.
fn is_sparse(file: &Footprint) -> bool {
    let (mut done, mut covered) = (0, 0);
    if file.len() >= file.span() / 2 {
        return false;
    }
    while done < file.len() {
        let end = cluster_end(file, done, WINDOW, LARGE_HOLE);
        covered += file.offset_of(end - 1) + 1 - file.offset_of(done);
        done = end;
    }
    covered < file.span() / 2
}
