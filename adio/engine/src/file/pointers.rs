//! The individual and the shared file pointer. Both count etypes of the view.

use std::sync::atomic::Ordering::SeqCst;

use adio_core::layout::Footprint;
use adio_core::view::View;
use adio_core::{Error, ErrorKind, Result};

use super::state::{File, non_negative};
use crate::comm::Word;
use crate::host::Update;

/// Where in the view a transfer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this etype.
    At(i64),
    /// At this process's pointer.
    Individual,
    /// At the shared pointer.
    Shared,
    /// At the shared pointer, after the lower ranks' data. Collective.
    Ordered,
}

/// What a seek counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    /// The start of the view.
    Start,
    /// The pointer.
    Current,
    /// The end of the file.
    End,
}

impl File {
    /// Moves the individual pointer. A binding passes on its failure to read `whence`.
    pub fn seek(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        self.call(|| {
            self.mode.permits_random_access()?;
            let mut position = self.position.lock();
            *position = self.seek_target(offset, whence?, || Ok(*position))?;
            Ok(())
        })
    }

    /// The individual pointer.
    pub fn position(&self) -> Result<u64> {
        self.call(|| self.mode.permits_random_access().map(|()| *self.position.lock()))
    }

    /// Collective. Moves the shared pointer.
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        self.call(|| {
            let whence = self.mode.permits_random_access().and(whence);
            self.insist_on_same("whence", whence.clone().map(|whence| whence as u64))?;
            self.insist_on_same("the offset", Ok(offset as u64))?;
            let target = || self.seek_target(offset, whence?, || self.comm.update(Word::SharedPointer, Update::Read));
            self.on_first_rank(|| self.move_shared(Update::Set(target()?))).map(drop)
        })
    }

    /// The shared pointer.
    pub fn shared_position(&self) -> Result<u64> {
        self.call(|| self.comm.update(Word::SharedPointer, Update::Read))
    }

    /// Collective.
    pub(super) fn seek_both_to_end(&self) -> Result<()> {
        let first_end = self.on_first_rank(|| {
            let size = self.size()?;
            // Without remote words there is no shared pointer, and whoever uses it is told so.
            drop(self.move_shared(Update::Set(size)));
            Ok(size)
        })?;
        *self.position.lock() = if self.storage.is_one_file { first_end } else { self.unite(self.size())? };
        Ok(())
    }

    /// Finds the file's bytes for a transfer of `bytes`, and moves the pointer past them. With
    /// [`Position::Ordered`] it is collective, even if `bytes` is an error.
    pub(super) fn locate(&self, view: &View, position: Position, bytes: Result<u64>) -> Result<Footprint> {
        let etypes = bytes.and_then(|bytes| whole_etypes(view, bytes));
        let footprint = |start: u64, etypes: u64| view.footprint(start, etypes * view.etype_size());
        match position {
            Position::At(start) => {
                self.mode.permits_random_access()?;
                footprint(non_negative("offset", start)?, etypes?)
            }
            Position::Individual => {
                self.mode.permits_random_access()?;
                let (etypes, mut position) = (etypes?, self.position.lock());
                footprint(*position, etypes).inspect(|_| *position += etypes)
            }
            Position::Shared => etypes.and_then(|etypes| footprint(self.move_shared(Update::Add(etypes))?, etypes)),
            Position::Ordered => {
                let etypes = self.unite(etypes)?;
                footprint(self.take_turn(etypes)?, etypes)
            }
        }
    }

    /// Collective. The last rank knows the sum, so it moves the pointer for all.
    fn take_turn(&self, etypes: u64) -> Result<u64> {
        let through_mine = self.comm.others().map_or(etypes, |peers| peers.running_sum(etypes));
        let is_last = self.comm.mpi.rank + 1 == self.comm.mpi.size;
        let start = if is_last { self.move_shared(Update::Add(through_mine)) } else { Ok(0) };
        let mine = *start.as_ref().unwrap_or(&0);
        let [start] = self.together(|group| group.agree(start.map(drop), [mine]))?;
        Ok(start + through_mine - etypes)
    }

    fn move_shared(&self, update: Update) -> Result<u64> {
        self.comm.update(Word::SharedPointer, update).inspect(|_| self.has_moved_shared.store(true, SeqCst))
    }

    fn seek_target(&self, offset: i64, whence: Whence, current: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current()?,
            Whence::End => self.typed_view().view.end_position(self.storage.size(self.is_atomic())?),
        };
        let target = origin.checked_add_signed(offset).filter(|&target| i64::try_from(target).is_ok());
        target.ok_or_else(|| {
            Error::new(ErrorKind::Argument, format_args!("seeking by {offset} from position {origin} leaves the view"))
        })
    }
}

fn whole_etypes(view: &View, bytes: u64) -> Result<u64> {
    let etype = view.etype_size();
    if !bytes.is_multiple_of(etype) {
        return Err(Error::new(
            ErrorKind::Datatype,
            format_args!("{bytes} bytes are not a whole number of the view's {etype}-byte etypes"),
        ));
    }
    Ok(bytes.checked_div(etype).unwrap_or(0))
}
