//! Reads and writes that return before they have ended. Workers run the same code as a blocking call does, and
//! never call MPI, so every request finishes while the program computes.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::independent::Batcher;
use adio_core::queue::Operation;
use adio_core::sync::{Ticket, Waiter, WorkQueue};
use adio_core::{Direction, Error, ErrorKind, Result, independent};

use super::visibility::ANYWHERE;
use super::{Call, File};
use crate::exchange::Job;
use crate::progress::FOR_NODE;
use crate::request::Request;

/// Up to this size, transfers gain from being made together, and one write into the local page cache takes less time
/// than waking a worker.
const SMALL: u64 = 64 << 10;

impl File {
    /// Starts a read or write. A collective one does not wait for the other ranks, unless it is ordered.
    ///
    /// # Safety
    /// The datatype is null or valid. The buffer is valid for `count` items of it, and left alone until the
    /// request has an outcome or the file has been synced or closed.
    pub unsafe fn start(&self, call: Call) -> Result<Request> {
        self.call(|| {
            // SAFETY: by the caller's word; the file keeps the staging until the ticket has finished.
            let (access, staging) = unsafe { self.prepare(call, false) };
            let access = access.and_then(|access| self.await_owners(&access).map(|()| access));
            let access = if call.direction == Direction::Read { self.refresh().and(access) } else { access };
            let (ticket, bounds) = if self.is_atomic() {
                // Locks may need MPI, which workers never call.
                (Ticket::finished(self.transfer_atomically(&access?, &self.settings().hints)), 0..0)
            } else if call.is_collective() && self.comm.place.node_ranks > 1 {
                // A rank whose call is faulty still takes part, so that the others are not left waiting.
                let ticket = self.start_together(access.clone());
                (access.map(|_| ticket)?, ANYWHERE)
            } else {
                let access = access?;
                let bounds = access.file.bounds();
                (self.start_alone(access), bounds)
            };
            let request = self.request(ticket, staging);
            self.note_written(call.direction, bounds);
            Ok(request)
        })
    }

    /// Begins a split collective.
    ///
    /// # Safety
    /// As for [`start`](Self::start), until [`end`](Self::end).
    pub unsafe fn begin(&self, call: Call) -> Result<()> {
        if self.split.lock().is_some() {
            return Err(Error::new(ErrorKind::Io, "another split collective is active").at(&self.name));
        }
        // SAFETY: by the caller's word.
        let request = unsafe {
            match self.comm.place.nodes {
                1 if !self.is_atomic() => self.start(call)?,
                // Exchanging across nodes gains more than overlapping would.
                _ => self.request(Ticket::finished(Ok(self.transfer(call)?)), None),
            }
        };
        *self.split.lock() = Some((call.direction, request));
        Ok(())
    }

    /// Ends the split collective, and returns its count of bytes.
    pub fn end(&self, direction: Direction) -> Result<u64> {
        self.call(|| {
            let active = self.split.lock().take_if(|(begun, _)| *begun == direction);
            active.ok_or_else(|| Error::new(ErrorKind::Io, "no such split collective is active"))?.1.wait()
        })
    }

    fn start_alone(&self, access: Access) -> Ticket {
        let (store, direction, len) = (self.unrouted_store(), access.direction, access.file.len());
        let contiguous = access.memory.contiguous().filter(|_| access.file.run_count() == 1);
        let operation = contiguous.map(|memory| Operation { direction, offset: access.file.bounds().start, memory });
        let is_quick = direction == Direction::Write && store.facts().local;
        let work = || {
            let (store, settings) = (store.clone(), self.settings());
            move || independent::transfer(&*store, &access, &settings.hints)
        };
        match (operation, &self.pump) {
            _ if len == 0 => Ticket::finished(Ok(0)),
            // SAFETY: the buffer is lent until the ticket has finished.
            (Some(operation), Some(pump)) => unsafe { pump.start(operation) },
            (Some(_), None) if len <= SMALL && is_quick => Ticket::finished(work()()),
            // SAFETY: as for the pump.
            (Some(operation), None) if len <= SMALL => unsafe { self.batcher().start(operation) },
            _ => self.independent_workers.spawn(work()),
        }
    }

    fn batcher(&self) -> Arc<Batcher> {
        let new = || {
            Batcher::new(self.unrouted_store().clone(), self.settings().hints.clone(), self.independent_workers.clone())
        };
        self.batcher.lock().get_or_insert_with(new).clone()
    }

    /// The plan stays within the node, whose ranks need no MPI to meet.
    fn start_together(&self, access: Result<Access>) -> Ticket {
        let (comm, store, settings) = (self.comm.clone(), self.unrouted_store().clone(), self.settings());
        let ticket = self.collective_workers.spawn(move || {
            let job = Job { plan: &settings.node_plan, hints: &settings.hints, store: &store, least_size: 0 };
            let alone = |access: &Access| independent::transfer(&*store, access, job.hints);
            let waiter = if WorkQueue::is_worker() { Waiter::WORKER } else { FOR_NODE };
            comm.within_node(waiter, |group| group.transfer(job, access, alone)).moved
        });
        *self.last_collective.lock() = Some(ticket.clone());
        ticket
    }
}
