//! Reads and writes that return before they have ended. Workers run the same code as a blocking call does.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::independent::Batcher;
use adio_core::queue::Operation;
use adio_core::route::{Conditions, Nonblocking, Progress, Route};
use adio_core::sync::{Ticket, Waiter, WorkQueue};
use adio_core::{Direction, Error, ErrorKind, Result, independent};

use super::call::{Call, Form};
use super::collective::{CollectiveTransfer, bounds_of, route_of};
use super::state::File;
use crate::comm::Routine;
use crate::progress::{FOR_NODE, MessagesDue};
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
        self.call_to_transfer(call, Form::Nonblocking, || {
            // SAFETY: by the caller's word; the file keeps the staging until the ticket has finished.
            let prepared = unsafe { self.prepare(call, false) };
            let (direction, settings) = (call.direction, self.settings());
            // Workers may not call a conversion function, and the program may not come back before it needs the data.
            let (access, staging) = self.move_pieces_alone(prepared, &settings.hints);
            let route = self.nonblocking_route(call, access.as_ref().ok(), &settings);
            if route == Route::AllWorkers {
                // A rank whose call is faulty still takes part, so that the others are not left waiting.
                let ticket = self.start_together(route, direction, access.clone(), settings);
                return access.map(|_| self.request(ticket, staging));
            }
            let mut bounds = bounds_of(&access);
            if call.is_collective() {
                bounds = self.storage.reach_within_node(direction, bounds);
            }
            let access = self.storage.before_on_node(direction, bounds.clone()).and(access);
            access.iter().filter(|_| route != Route::Locked).for_each(|access| self.storage.count_past_owners(access));
            let ticket = match route {
                // Locks may need MPI, which a worker cannot count on.
                Route::Locked => Ticket::finished(self.transfer_atomically(&access?, &settings.hints)),
                Route::NodeWorkers => {
                    let ticket = self.start_together(route, direction, access.clone(), settings);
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
        let _blocked = self.stats.routine(call.name(Form::Begin));
        if self.split.lock().is_some() {
            return Err(Error::new(ErrorKind::Io, "another split collective is active").at(&self.name));
        }
        let overlaps = match self.comm.place.nodes {
            // Only a blocking call can aggregate piece by piece.
            _ if self.typed_view().any_stages => false,
            1 => !self.is_atomic(),
            // Exchanging across nodes gains more than overlapping would.
            _ => self.nonblocking_route(call, None, &self.settings()) == Route::AllWorkers,
        };
        // SAFETY: by the caller's word.
        let request = unsafe {
            if overlaps { self.start(call)? } else { self.request(Ticket::finished(Ok(self.transfer(call)?)), None) }
        };
        *self.split.lock() = Some((call.direction, call.name(Form::End), request));
        Ok(())
    }

    /// Ends the split collective, and returns its count of bytes.
    pub fn end(&self, direction: Direction) -> Result<u64> {
        let name = self.split.lock().as_ref().map_or("MPI_File_write_all_end", |(_, name, _)| name);
        self.call(name, || {
            let active = self.split.lock().take_if(|(begun, ..)| *begun == direction);
            active.ok_or_else(|| Error::new(ErrorKind::Io, "no such split collective is active"))?.2.wait()
        })
    }

    /// Whether a collective call crosses nodes depends only on what all ranks have agreed on.
    fn nonblocking_route(&self, call: Call, access: Option<&Access>, settings: &Settings) -> Route {
        let nonblocking = Nonblocking {
            is_contiguous: access.is_some_and(|access| access.memory.contiguous().is_some()),
            has_queue: self.pump.is_some(),
            progress: self.comm.progress,
            has_dear_view: !self.storage.capabilities.cheap_calls && self.typed_view().any_has_short_runs,
        };
        let conditions = Conditions {
            is_atomic: self.is_atomic(),
            nonblocking: Some(nonblocking),
            collective: call.is_collective().then(|| settings.collective(&settings.plan, call.direction)),
            ..Conditions::alone(&**self.storage.on_node(), &settings.hints)
        };
        route_of(call.direction, access, &conditions, &self.stats)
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
        let new = || {
            Batcher::new(self.storage.on_node().clone(), (*settings.hints).clone(), self.independent_workers.clone())
        };
        self.batcher.lock().get_or_insert_with(new).clone()
    }

    fn start_together(
        &self,
        route: Route,
        direction: Direction,
        access: Result<Access>,
        settings: Arc<Settings>,
    ) -> Ticket {
        let (comm, storage) = (self.comm.clone(), self.storage.clone());
        let due = (route == Route::AllWorkers && comm.progress == Progress::Hook).then(MessagesDue::new);
        let routine = Routine::current();
        let work = move || {
            let (_due, storage, settings) = (due, &storage, &*settings);
            let transfer = CollectiveTransfer { comm: &comm, storage, settings, direction, access };
            if route == Route::NodeWorkers {
                return transfer.within_node(if WorkQueue::is_worker() { Waiter::WORKER } else { FOR_NODE });
            }
            let route = transfer.route(false);
            transfer.by_all_ranks(route)
        };
        let ticket = self.collective_workers.spawn(move || routine.run(work));
        *self.last_collective.lock() = Some(ticket.clone());
        ticket
    }
}
