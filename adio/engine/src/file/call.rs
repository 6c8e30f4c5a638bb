//! A read or write as the program describes it, and the access that it comes down to.

use adio_core::access::Access;
use adio_core::memory::Buffer;
use adio_core::stats::CallKind;
use adio_core::{Direction, Result, catch_panic};

use super::pointers::Position;
use super::state::File;
use crate::comm::Routine;
use crate::ffi::MPI_Datatype;
use crate::payload::{Payload, Staging};

/// A read or write, as the program describes it.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Which way the bytes move.
    pub direction: Direction,
    /// Where in the view they start.
    pub position: Position,
    /// Whether every rank makes the call.
    pub collective: bool,
    /// The buffer's address.
    pub base: *mut u8,
    /// How many items it holds.
    pub count: i64,
    /// The type of each.
    pub datatype: MPI_Datatype,
}

/// How a read or write is spread over the program's calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Blocking,
    Nonblocking,
    /// The halves of a split collective.
    Begin,
    End,
}

impl Call {
    pub(super) fn is_collective(&self) -> bool {
        self.collective || self.position == Position::Ordered
    }

    /// What MPI calls it.
    #[inline]
    pub(super) fn name(&self, form: Form) -> &'static str {
        macro_rules! named {
            ($suffix:literal) => {
                match (self.direction, form) {
                    (Direction::Read, Form::Blocking) => concat!("MPI_File_read", $suffix),
                    (Direction::Read, Form::Nonblocking) => concat!("MPI_File_iread", $suffix),
                    (Direction::Read, Form::Begin) => concat!("MPI_File_read", $suffix, "_begin"),
                    (Direction::Read, Form::End) => concat!("MPI_File_read", $suffix, "_end"),
                    (Direction::Write, Form::Blocking) => concat!("MPI_File_write", $suffix),
                    (Direction::Write, Form::Nonblocking) => concat!("MPI_File_iwrite", $suffix),
                    (Direction::Write, Form::Begin) => concat!("MPI_File_write", $suffix, "_begin"),
                    (Direction::Write, Form::End) => concat!("MPI_File_write", $suffix, "_end"),
                }
            };
        }
        match (self.position, self.collective) {
            (Position::At(_) | Position::Byte(_), false) => named!("_at"),
            (Position::At(_) | Position::Byte(_), true) => named!("_at_all"),
            (Position::Individual, false) => named!(""),
            (Position::Individual, true) => named!("_all"),
            (Position::Shared, _) => named!("_shared"),
            (Position::Ordered, _) => named!("_ordered"),
        }
    }

    /// What it is, if it is collective.
    fn routine(&self, blocking: bool) -> Option<Routine> {
        let [read, write] = match (self.position, blocking) {
            (Position::Ordered, _) => [Routine::ReadOrdered, Routine::WriteOrdered],
            (Position::At(_), true) => [Routine::ReadAtAll, Routine::WriteAtAll],
            (Position::At(_), false) => [Routine::IreadAtAll, Routine::IwriteAtAll],
            (_, true) => [Routine::ReadAll, Routine::WriteAll],
            (_, false) => [Routine::IreadAll, Routine::IwriteAll],
        };
        self.is_collective().then_some(if self.direction == Direction::Read { read } else { write })
    }
}

/// A call that has been checked.
pub(super) struct Prepared {
    /// Its memory is empty if the data goes in pieces.
    pub(super) access: Result<Access>,
    /// It must outlive the access.
    pub(super) staging: Option<Staging>,
    /// Whether some rank of a collective call may need several pieces.
    pub(super) any_stages: bool,
}

impl File {
    /// The frame of a read or write.
    pub(super) fn call_to_transfer<T>(&self, call: Call, form: Form, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let framed = || self.call(if self.stats.is_on() { call.name(form) } else { "" }, body);
        match call.routine(form == Form::Blocking) {
            Some(routine) => routine.run(framed),
            None => framed(),
        }
    }

    /// Checks a call and finds its bytes, in memory and in the file.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), for as long as the access is used.
    pub(super) unsafe fn prepare(&self, call: Call, blocking: bool) -> Prepared {
        let (typed, direction) = (self.typed_view(), call.direction);
        let mut staging = None;
        let memory = catch_panic(|| {
            if call.count == 0 {
                return self.joint_mode.permits(direction).map(|()| Buffer::empty());
            }
            self.mode.permits(direction)?;
            // SAFETY: by the caller's word.
            let payload =
                unsafe { Payload::new(direction, call.base, call.count, call.datatype, &typed.representation) }?;
            staging = payload.staging;
            Ok(payload.memory)
        });
        let len = |memory: &Buffer| staging.as_ref().map_or(memory.len(), Staging::file_len);
        let bytes = memory.as_ref().map(len).map_err(Clone::clone);
        let access = self.locate(&typed.view, call.position, bytes).and_then(|file| {
            if self.stats.is_on() {
                let kind = CallKind { direction, collective: call.is_collective(), blocking };
                self.stats.call(kind, file.len(), file.run_count());
            }
            self.storage.before_access(direction, file.bounds(), self.is_atomic())?;
            Ok(Access { direction, file, memory: memory? })
        });
        Prepared { access, staging, any_stages: typed.any_stages }
    }
}
