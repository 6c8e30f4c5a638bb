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

impl Call {
    pub(super) fn is_collective(&self) -> bool {
        self.collective || self.position == Position::Ordered
    }

    /// What it is, if it is collective.
    pub(super) fn routine(&self, blocking: bool) -> Option<Routine> {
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
            self.stats.call(
                CallKind { direction, collective: call.is_collective(), blocking },
                file.len(),
                file.run_count(),
            );
            self.storage.before_access(direction, file.bounds(), self.is_atomic())?;
            Ok(Access { direction, file, memory: memory? })
        });
        Prepared { access, staging, any_stages: typed.any_stages }
    }
}
