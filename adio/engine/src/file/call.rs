//! A read or write as the program describes it, and the access that it comes down to.

use adio_core::access::Access;
use adio_core::stats::CallKind;
use adio_core::{Direction, Result, catch_panic};

use super::pointers::Position;
use super::state::File;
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
}

impl File {
    /// Checks a call and finds its bytes, in memory and in the file. The staging must outlive the access.
    ///
    /// # Safety
    /// As for [`transfer`](Self::transfer), for as long as the access is used.
    pub(super) unsafe fn prepare(&self, call: Call, blocking: bool) -> (Result<Access>, Option<Staging>) {
        let (typed, direction) = (self.typed_view(), call.direction);
        let mut staging = None;
        let memory = catch_panic(|| {
            self.mode.permits(direction)?;
            // SAFETY: by the caller's word.
            let payload =
                unsafe { Payload::new(direction, call.base, call.count, call.datatype, &typed.representation) }?;
            staging = payload.staging;
            Ok(payload.memory)
        });
        let bytes = memory.as_ref().map(|memory| memory.len()).map_err(Clone::clone);
        let access = self.locate(&typed.view, call.position, bytes).and_then(|file| {
            self.stats.call(
                CallKind { direction, collective: call.is_collective(), blocking },
                file.len(),
                file.run_count(),
            );
            self.storage.before_access(direction, file.bounds(), self.is_atomic())?;
            Ok(Access { direction, file, memory: memory? })
        });
        (access, staging)
    }
}
