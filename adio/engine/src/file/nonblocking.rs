//! Reads and writes that return before they have ended. Workers run the same code as a blocking call does, and
//! never call MPI, so every request finishes while the program computes.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::independent::Batcher;
use adio_core::queue::Operation;
use adio_core::route::{Conditions, Nonblocking, Route};
use adio_core::sync::{Ticket, Waiter, WorkQueue};
use adio_core::{Direction, Error, ErrorKind, Result, independent};

use super::call::Call;
use super::state::File;
use super::transfer::{job_within_node, route_of};
use crate::progress::FOR_NODE;
use crate::request::Request;
use crate::settings::Settings;
use crate::storage::ANYWHERE;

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
            let (direction, settings) = (call.direction, self.settings());
            let mut bounds = access.as_ref().map_or(0..0, |access| access.file.bounds());
            if call.is_collective() {
                bounds = self.storage.reach_within_node(direction, bounds);
            }
            let access = self.storage.before_on_node(direction, bounds.clone()).and(access);
            let is_contiguous = access.as_ref().is_ok_and(|access| access.memory.contiguous().is_some());
            let conditions = Conditions {
                is_atomic: self.is_atomic(),
                nonblocking: Some(Nonblocking { is_contiguous, has_queue: self.pump.is_some() }),
                collective: call.is_collective().then(|| settings.collective(&settings.node_plan, direction)),
                ..Conditions::alone(&**self.storage.on_node(), &settings.hints)
            };
            let ticket = match route_of(direction, access.as_ref(), &conditions) {
                // Locks may need MPI, which workers never call.
                Route::Locked => Ticket::finished(self.transfer_atomically(&access?, &settings.hints)),
                Route::NodeWorkers => {
                    // A rank whose call is faulty still takes part, so that the others are not left waiting.
                    let ticket = self.start_together(direction, access.clone(), settings);
                    bounds = ANYWHERE;
                    access.map(|_| ticket)?
                }
                route => self.start_alone(route, access?, settings),
            };
            let request = self.request(ticket, staging);
            self.storage.note_transfer(direction, bounds);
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

    fn start_alone(&self, route: Route, access: Access, settings: Arc<Settings>) -> Ticket {
        let (store, direction, offset) = (self.storage.on_node(), access.direction, access.file.bounds().start);
        let operation = access.memory.contiguous().map(|memory| Operation { direction, offset, memory });
        match (route, operation, &self.pump) {
            (Route::AtOnce, ..) => Ticket::finished(independent::transfer(&**store, &access, &settings.hints)),
            // SAFETY: the buffer is lent until the ticket has finished.
            (Route::Queue, Some(operation), Some(pump)) => unsafe { pump.start(operation) },
            // SAFETY: as for the pump.
            (Route::Batch, Some(operation), _) => unsafe { self.batcher(&settings).start(operation) },
            _ => {
                let store = store.clone();
                self.independent_workers.spawn(move || independent::transfer(&*store, &access, &settings.hints))
            }
        }
    }

    fn batcher(&self, settings: &Settings) -> Arc<Batcher> {
        let new =
            || Batcher::new(self.storage.on_node().clone(), settings.hints.clone(), self.independent_workers.clone());
        self.batcher.lock().get_or_insert_with(new).clone()
    }

    /// The plan stays within the node, whose ranks need no MPI to meet.
    fn start_together(&self, direction: Direction, access: Result<Access>, settings: Arc<Settings>) -> Ticket {
        let (comm, store) = (self.comm.clone(), self.storage.on_node().clone());
        let ticket = self.collective_workers.spawn(move || {
            let job = job_within_node(direction, &access, &store, &settings);
            let alone = |access: &Access| independent::transfer(&*store, access, &settings.hints);
            let waiter = if WorkQueue::is_worker() { Waiter::WORKER } else { FOR_NODE };
            comm.within_node(waiter, |group| group.transfer(job, access, alone)).moved
        });
        *self.last_collective.lock() = Some(ticket.clone());
        ticket
    }
}
