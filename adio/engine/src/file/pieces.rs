//! A transfer whose data is converted or lies on a GPU, and is too large to be staged whole.

use std::cell::RefCell;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_core::layout::Footprint;
use adio_core::memory::Buffer;
use adio_core::{Direction, Error, Result, independent};

use super::call::Prepared;
use super::state::File;
use crate::payload::{Pieces, Staging};

impl File {
    /// Moves all pieces now, if the call has several and without other ranks. That leaves a call of no bytes, or of
    /// their failure, to be made with those ranks.
    pub(super) fn move_pieces_alone(&self, prepared: Prepared, hints: &Hints) -> (Result<Access>, Option<Staging>) {
        let (Ok(access), Some(Staging::Pieces(converter))) = (&prepared.access, &prepared.staging) else {
            return (prepared.access, prepared.staging);
        };
        let pieces = RefCell::new(Pieces::new(access, converter));
        let through = |carry: &dyn Fn(&Access) -> Result<u64>| {
            let mut pieces = pieces.borrow_mut();
            while pieces.next(|piece| carry(&piece?))? {}
            Ok(pieces.delivered())
        };
        let delivered = match self.is_atomic() {
            true => self
                .atomically(access, |store: &dyn Handle| through(&|piece| independent::transfer(store, piece, hints))),
            false => through(&|piece| self.storage.transfer_on_node(piece, hints)),
        };
        (delivered.clone().map(|_| nothing(access.direction)), delivered.ok().map(Staging::Delivered))
    }

    /// Collective. Makes one call `together` for each piece of the rank that has most.
    pub(super) fn move_pieces_together(
        &self,
        direction: Direction,
        Prepared { access, staging, .. }: Prepared,
        together: impl Fn(Result<Access>) -> Result<u64>,
    ) -> Result<u64> {
        let (Ok(whole), Some(Staging::Pieces(converter))) = (&access, &staging) else {
            let moved = together(access);
            let delivered = Staging::deliver(staging, moved);
            self.until_all_are_done(delivered.clone().map(|_| false), || {
                together(Ok(nothing(direction))).map(|_| false)
            })?;
            return delivered;
        };
        let mut pieces = Pieces::new(whole, converter);
        self.until_all_are_done(pieces.next(&together), || pieces.next(&together))?;
        Ok(pieces.delivered())
    }

    fn until_all_are_done(&self, mut has_more: Result<bool>, mut next: impl FnMut() -> Result<bool>) -> Result<()> {
        loop {
            let (outcome, mine) = (has_more.as_ref().map(drop).map_err(Error::clone), matches!(has_more, Ok(true)));
            if self.together(|group| group.agree(outcome, [mine.into()]))? == [0] {
                return Ok(());
            }
            has_more = next();
        }
    }
}

fn nothing(direction: Direction) -> Access {
    Access { direction, file: Footprint::default(), memory: Buffer::empty() }
}
