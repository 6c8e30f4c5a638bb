//! One process's access, carried out alone: through mappings, through a sieve, or with a call for each run.

mod batch;
mod mapped;
mod plain;
mod sieve;

use std::ops::Range;

pub use batch::Batcher;
pub use mapped::{LARGE_PAGE, would_map};

use crate::access::Access;
use crate::driver::Handle;
use crate::hints::Hints;
use crate::layout::Footprint;
use crate::{Direction, Result};

/// A buffer of this size is still in the processor's cache when it is copied again.
const CACHE_SIZED: u64 = 256 << 10;

/// Carries out `access`, and returns the data bytes moved.
///
/// The count is short only at the end of the file; memory past it is not touched. A write changes no bytes but
/// its own. Extra memory is at most `ind_rd_buffer_size` or `ind_wr_buffer_size`.
pub fn transfer(store: &dyn Handle, access: &Access, hints: &Hints) -> Result<u64> {
    if access.file.is_empty() {
        return Ok(0);
    }
    let mut transfer = Independent { store, hints, scratch: Vec::new() };
    if transfer.should_map(access) { transfer.mapped(access) } else { transfer.by_calls(access) }
}

/// What the pieces of one transfer share. Each route returns the data bytes that it moved.
struct Independent<'a> {
    store: &'a dyn Handle,
    hints: &'a Hints,
    scratch: Vec<u8>,
}

impl Independent<'_> {
    fn by_calls(&mut self, access: &Access) -> Result<u64> {
        if self.may_sieve(access) { self.sieved(access) } else { self.plain(access) }
    }

    /// The most that one call moves through `scratch`. Where calls are cheap, small ones are quicker.
    fn buffer_size(&self, direction: Direction) -> u64 {
        let allowed = match direction {
            Direction::Read => self.hints.ind_rd_buffer_size.0,
            Direction::Write => self.hints.ind_wr_buffer_size.0,
        };
        if self.store.facts().local { allowed.min(CACHE_SIZED) } else { allowed }
    }

    fn scratch(&mut self, len: u64) -> &mut [u8] {
        if (self.scratch.len() as u64) < len {
            // Freed first, so that the two never add up.
            self.scratch = Vec::new();
            self.scratch = vec![0; len as usize];
        }
        &mut self.scratch[..len as usize]
    }
}

fn span(file: &Footprint) -> u64 {
    file.bounds().end - file.bounds().start
}

/// Moves `0..len` piece by piece, up to the first that comes short. `end_of` says where a piece that starts at a
/// given byte ends.
fn in_pieces(len: u64, end_of: impl Fn(u64) -> u64, mut carry: impl FnMut(Range<u64>) -> Result<u64>) -> Result<u64> {
    let mut done = 0;
    while done < len {
        let end = end_of(done).min(len);
        done += carry(done..end)?;
        if done < end {
            break;
        }
    }
    Ok(done)
}
