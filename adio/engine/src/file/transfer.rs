//! The one path of every read and write, and its blocking end.

use std::ops::Range;
use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_core::stats::CallKind;
use adio_core::{Direction, Result, catch_panic, independent};
use adio_twophase::Outcome;

use super::settings::Settings;
use super::visibility::ANYWHERE;
use super::{File, Position};
use crate::exchange::Job;
use crate::ffi::MPI_Datatype;
use crate::payload::{self, Payload, Staging};
use crate::progress::FOR_NODE;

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
    /// Reads or writes, and returns the number of bytes of the program's buffer that were moved.
    ///
    /// # Safety
    /// The datatype is null or valid. The buffer is valid for `count` items of it, and left alone meanwhile.
    pub unsafe fn transfer(&self, call: Call) -> Result<u64> {
        self.call(|| {
            // SAFETY: by the caller's word.
            let (access, staging) = unsafe { self.prepare(call, true) };
            let settings = self.settings();
            let moved = match call.is_collective() {
                true => self.transfer_together(call.direction, access, &settings),
                false => self.transfer_alone(&access?, &settings.hints),
            };
            payload::deliver(staging, moved)
        })
    }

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
            // What a read finds in a hole depends on later bytes too.
            let Range { start, end } = file.bounds();
            self.await_other_opens(start..if direction == Direction::Read && start < end { u64::MAX } else { end })?;
            Ok(Access { direction, file, memory: memory? })
        });
        (access, staging)
    }

    pub(super) fn transfer_alone(&self, access: &Access, hints: &Hints) -> Result<u64> {
        if self.is_atomic() {
            return self.transfer_atomically(access, hints);
        }
        self.await_owners(access)?;
        if access.direction == Direction::Read {
            self.refresh()?;
        }
        let moved = independent::transfer(&**self.unrouted_store(), access, hints);
        self.note_written(access.direction, access.file.bounds());
        moved
    }

    fn transfer_together(&self, direction: Direction, access: Result<Access>, settings: &Settings) -> Result<u64> {
        let hints = &settings.hints;
        let alone = |access: &Access| self.transfer_alone(access, hints);
        if self.is_atomic() {
            let access = self.unite(access)?;
            return self.unite(alone(&access));
        }
        let job = Job { plan: &settings.plan, hints, store: &self.store, least_size: self.cached_end() };
        if self.is_cached && self.comm.place.nodes > 1 && !job.plan.has_owners {
            // A relaxed cache must hold its own ranks' writes, or they could not read them back.
            let access = self.unite(if direction == Direction::Read { self.refresh().and(access) } else { access });
            let job = Job { plan: &settings.node_plan, ..job };
            let outcome = self.comm.within_node(FOR_NODE, |group| group.transfer(job, access, alone));
            self.note_written(direction, ANYWHERE);
            return self.unite(outcome.moved);
        }
        let access = self.before_exchange(direction, access);
        let Outcome { moved, aggregated } = self.together(|group| group.transfer(job, access, alone));
        let Some(bounds) = aggregated.filter(|_| direction == Direction::Write) else { return moved };
        self.coherence.iter().for_each(|coherence| coherence.note_write(bounds.clone()));
        if self.comm.place.nodes == 1 {
            self.note_written(direction, ANYWHERE);
        }
        let published = self.after_exchange(|| job.plan.aggregators.ranks.contains(&self.comm.mpi.rank));
        moved.and_then(|moved| published.map(|()| moved))
    }

    /// The store for an access that does not pass through its bytes' owners.
    pub(super) fn unrouted_store(&self) -> &Arc<dyn Handle> {
        if self.coherence.is_some() { &self.global } else { &self.store }
    }

    /// Waits until [`unrouted_store`](Self::unrouted_store) is up to date for `access`.
    pub(super) fn await_owners(&self, access: &Access) -> Result<()> {
        let Some(coherence) = self.coherence.as_ref().filter(|_| !access.file.is_empty()) else { return Ok(()) };
        let bounds = access.file.bounds();
        // A read past the end of the global file may lie in a hole before a cached write.
        let needs_size = access.direction == Direction::Read
            && coherence.cached_end() > bounds.end
            && self.global.size()? < bounds.end;
        coherence.await_flush(bounds.start..if needs_size { u64::MAX } else { bounds.end }, || self.note_stale())
    }
}
