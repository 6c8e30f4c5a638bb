//! What the pieces of one independent transfer share.

use std::ops::Range;

use crate::access::Access;
use crate::driver::Handle;
use crate::hints::Hints;
use crate::route::{self, Conditions, Route, Rule};
use crate::{Direction, Result};

/// A buffer of this size is still in the processor's cache when it is copied again.
const CACHE_SIZED: u64 = 256 << 10;
/// A hint that asks for less would only multiply the calls.
const SMALLEST_BUFFER: u64 = 256;

/// Each route is a method, which returns the data bytes that it moved.
pub(super) struct Independent<'a> {
    pub(super) store: &'a dyn Handle,
    pub(super) conditions: Conditions<'a>,
    pub(super) scratch: Vec<u8>,
}

impl<'a> Independent<'a> {
    pub(super) fn new(store: &'a dyn Handle, hints: &'a Hints) -> Self {
        Self { store, conditions: Conditions::alone(store, hints), scratch: Vec::new() }
    }

    pub(super) fn rule(&self, access: &Access) -> &'static Rule {
        route::choose(access.direction, &access.file, &self.conditions)
    }

    /// The route where a mapping is out of the question.
    pub(super) fn unmapped_route(&self, access: &Access) -> Route {
        let mut conditions = self.conditions;
        conditions.store.mappable = false;
        route::choose(access.direction, &access.file, &conditions).take(access.direction)
    }

    /// The most that one call moves through `scratch`. Where calls are cheap, small ones are quicker.
    pub(super) fn buffer_size(&self, direction: Direction) -> u64 {
        let allowed = match direction {
            Direction::Read => self.conditions.hints.ind_rd_buffer_size.0,
            Direction::Write => self.conditions.hints.ind_wr_buffer_size.0,
        }
        .max(SMALLEST_BUFFER);
        if self.conditions.store.cheap_calls { allowed.min(CACHE_SIZED) } else { allowed }
    }

    pub(super) fn scratch(&mut self, len: u64) -> &mut [u8] {
        crate::memory::room(&mut self.scratch, len)
    }
}

/// Moves `0..len` piece by piece, up to the first that comes short. `end_of` says where a piece that starts at a
/// given byte ends.
pub(super) fn in_pieces(
    len: u64,
    end_of: impl Fn(u64) -> u64,
    mut carry: impl FnMut(Range<u64>) -> Result<u64>,
) -> Result<u64> {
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
