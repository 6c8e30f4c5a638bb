//! Takes a blocking read or write along its route.

use adio_core::access::Access;
use adio_core::hints::{Hints, Toggle};
use adio_core::route::{Conditions, Route};
use adio_core::{Direction, Error, Result};

use super::call::{Call, Form};
use super::collective::{CollectiveTransfer, bounds_of, route_of};
use super::state::File;
use crate::payload::Staging;
use crate::progress::FOR_NODE;
use crate::settings::Settings;
use crate::storage::ANYWHERE;

impl File {
    /// Reads or writes, and returns the number of bytes of the program's buffer that were moved.
    ///
    /// # Safety
    /// The datatype is null or valid. The buffer is valid for `count` items of it, and left alone meanwhile.
    pub unsafe fn transfer(&self, call: Call) -> Result<u64> {
        self.call_to_transfer(call, Form::Blocking, || {
            // SAFETY: by the caller's word.
            let prepared = unsafe { self.prepare(call, true) };
            let (direction, settings) = (call.direction, self.settings());
            let together = |access| self.transfer_together(direction, access, &settings);
            let may_aggregate = || !self.is_atomic() && settings.hints.two_phase(direction) != Toggle::Disable;
            if prepared.any_stages && call.is_collective() && may_aggregate() {
                return self.move_pieces_together(direction, prepared, together);
            }
            let (access, staging) = self.move_pieces_alone(prepared, &settings.hints);
            let moved = match call.is_collective() {
                true => together(access),
                false => self.transfer_alone(&access?, &settings.hints),
            };
            Staging::deliver(staging, moved)
        })
    }

    fn transfer_alone(&self, access: &Access, hints: &Hints) -> Result<u64> {
        let atomically = || Conditions { is_atomic: true, ..Conditions::alone(&**self.storage.on_node(), hints) };
        // In any other mode, the independent transfer asks for its route itself.
        if self.is_atomic() && route_of(access.direction, Some(access), &atomically(), &self.stats) == Route::Locked {
            return self.transfer_atomically(access, hints);
        }
        self.storage.transfer_alone(access, hints, self.is_atomic())
    }

    fn transfer_together(&self, direction: Direction, access: Result<Access>, settings: &Settings) -> Result<u64> {
        let (storage, bounds) = (&self.storage, bounds_of(&access));
        let mut transfer = CollectiveTransfer { comm: &self.comm, storage, settings, direction, access };
        self.await_collectives();
        match transfer.route(self.is_atomic()) {
            Route::Locked if settings.hints.two_phase(direction) == Toggle::Disable => {
                self.transfer_atomically(&transfer.access?, &settings.hints)
            }
            Route::Alone => {
                if direction == Direction::Write {
                    storage.after_exchange(None);
                }
                self.transfer_alone(&transfer.access?, &settings.hints)
            }
            Route::Locked => self
                .unite(transfer.access)
                .and_then(|access| self.unite(self.transfer_atomically(&access, &settings.hints))),
            route @ (Route::WithinNode | Route::PastCache) => {
                let access = storage.before_on_node(direction, bounds).and(transfer.access);
                let (outcome, floods) = (access.as_ref().map(drop).map_err(Error::clone), route == Route::PastCache);
                let [any_floods] = self.together(|group| group.agree(outcome, [floods.into()]))?;
                transfer.access = access;
                if let Some((plan, store)) = storage.past_cache().filter(|_| any_floods != 0) {
                    storage.drain()?;
                    return transfer.through(plan, store, Route::TwoPhase);
                }
                let moved = transfer.within_node(FOR_NODE);
                storage.note_transfer(direction, ANYWHERE);
                self.unite(moved)
            }
            route => transfer.by_all_ranks(route),
        }
    }
}
