//! The individual and the shared file pointer. The program counts them in etypes. They hold data bytes of the view,
//! since programs also move parts of an etype.

use std::sync::atomic::Ordering::SeqCst;

use adio_core::layout::Footprint;
use adio_core::view::View;
use adio_core::{Error, ErrorKind, Result};

use super::state::{File, non_negative};
use crate::Mode;
use crate::comm::{Routine, Word};
use crate::host::Update;

/// Where in the view a transfer starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// At this etype.
    At(i64),
    /// At this byte of the file, whatever the view.
    Byte(i64),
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
        self.call("MPI_File_seek", || {
            let mut position = self.position.lock();
            *position = self.seek_target(offset, whence?, || Ok(*position))?;
            Ok(())
        })
    }

    /// The individual pointer.
    pub fn position(&self) -> Result<u64> {
        self.call("MPI_File_get_position", || Ok(self.in_etypes(*self.position.lock())))
    }

    /// Collective. Moves the shared pointer.
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        self.call_as(Routine::SeekShared, || {
            self.insist_on_same("whence", whence.clone().map(|whence| whence as u64))?;
            self.insist_on_same("the offset", Ok(offset as u64))?;
            let target = || self.seek_target(offset, whence?, || self.comm.update(Word::SharedPointer, Update::Read));
            self.on_first_rank(|| self.move_shared(Update::Set(target()?))).map(drop)
        })
    }

    /// The shared pointer.
    pub fn shared_position(&self) -> Result<u64> {
        self.call("MPI_File_get_position_shared", || {
            Ok(self.in_etypes(self.comm.update(Word::SharedPointer, Update::Read)?))
        })
    }

    fn in_etypes(&self, pointer: u64) -> u64 {
        pointer / self.typed_view().view.etype_size()
    }

    /// Collective.
    pub(super) fn seek_both_to_end(&self) -> Result<()> {
        let first_end = self.on_first_rank(|| {
            let size = self.size()?;
            // Without remote words there is no shared pointer, and whoever uses it is told so.
            drop(self.move_shared(Update::Set(size)));
            Ok(size)
        })?;
        let end = if self.storage.is_one_file { first_end } else { self.unite(self.size())? };
        *self.position.lock() = if self.mode.contains(Mode::APPEND) { end } else { 0 };
        Ok(())
    }

    /// Collective. Moves both pointers past all that any rank has written, whether or not this node sees it yet.
    pub fn seek_past_all_writes(&self) -> Result<()> {
        self.call_as(Routine::SeekShared, || {
            self.storage.requests.await_all();
            let size = self.size();
            let own_end = *size.as_ref().unwrap_or(&0);
            let [last_end] = self.together(|group| group.agree(size.map(drop), [own_end]))?;
            let (view, end) = (&self.typed_view().view, if self.storage.is_one_file { last_end } else { own_end });
            let pointer = view.end_position(end).saturating_mul(view.etype_size());
            *self.position.lock() = pointer;
            self.on_first_rank(|| Ok(self.move_shared(Update::Set(pointer)).unwrap_or(0))).map(drop)
        })
    }

    /// Finds the file's bytes for a transfer of `bytes`, and moves the pointer past them. With
    /// [`Position::Ordered`] it is collective, even if `bytes` is an error.
    pub(super) fn locate(&self, view: &View, position: Position, bytes: Result<u64>) -> Result<Footprint> {
        match position {
            Position::At(start) => match bytes? {
                // A rank that has nothing to move may pass any offset.
                0 => Ok(Footprint::default()),
                bytes => view.footprint(non_negative("offset", start)?, bytes),
            },
            Position::Byte(start) => View::default().footprint(non_negative("offset", start)?, bytes?),
            Position::Individual => {
                let (bytes, mut position) = (bytes?, self.position.lock());
                view.footprint_after(*position, bytes).inspect(|_| *position += bytes)
            }
            Position::Shared => {
                bytes.and_then(|bytes| view.footprint_after(self.move_shared(Update::Add(bytes))?, bytes))
            }
            Position::Ordered => {
                let bytes = self.unite(bytes)?;
                view.footprint_after(self.take_turn(bytes)?, bytes)
            }
        }
    }

    /// Collective. The last rank knows the sum, so it moves the pointer for all.
    fn take_turn(&self, bytes: u64) -> Result<u64> {
        let through_mine = self.comm.others().map_or(bytes, |peers| peers.running_sum(bytes));
        let is_last = self.comm.mpi.rank + 1 == self.comm.mpi.size;
        let start = if is_last { self.move_shared(Update::Add(through_mine)) } else { Ok(0) };
        let mine = *start.as_ref().unwrap_or(&0);
        let [start] = self.together(|group| group.agree(start.map(drop), [mine]))?;
        Ok(start + through_mine - bytes)
    }

    fn move_shared(&self, update: Update) -> Result<u64> {
        self.comm.update(Word::SharedPointer, update).inspect(|_| self.has_moved_shared.store(true, SeqCst))
    }

    fn seek_target(&self, offset: i64, whence: Whence, current: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let view = &self.typed_view().view;
        let etype = i128::from(view.etype_size());
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current()?.into(),
            Whence::End => i128::from(view.end_position(self.storage.size(self.is_atomic())?)) * etype,
        };
        let target = i64::try_from(origin + i128::from(offset) * etype).ok();
        target.and_then(|target| u64::try_from(target).ok()).ok_or_else(|| {
            let cause = format!("seeking by {offset} from position {} leaves the view", origin / etype);
            Error::new(ErrorKind::Argument, cause)
        })
    }
}
