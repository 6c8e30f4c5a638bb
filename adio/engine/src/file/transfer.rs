//! Takes a blocking read or write along its route.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_core::layout::Footprint;
use adio_core::route::{self, Conditions, Route};
use adio_core::{Direction, Result, independent};
use adio_twophase::{Outcome, Plan};

use super::call::Call;
use super::state::File;
use crate::exchange::Job;
use crate::payload;
use crate::progress::FOR_NODE;
use crate::settings::Settings;
use crate::storage::ANYWHERE;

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

    fn transfer_alone(&self, access: &Access, hints: &Hints) -> Result<u64> {
        let (direction, store) = (access.direction, &**self.storage.on_node());
        let atomically = || Conditions { is_atomic: true, ..Conditions::alone(store, hints) };
        // In any other mode, the independent transfer asks for its route itself.
        if self.is_atomic() && route_of(direction, Ok(access), &atomically()) == Route::Locked {
            return self.transfer_atomically(access, hints);
        }
        self.storage.before_on_node(direction, access.file.bounds())?;
        let moved = independent::transfer(store, access, hints);
        self.storage.note_transfer(direction, access.file.bounds());
        moved
    }

    fn transfer_together(&self, direction: Direction, access: Result<Access>, settings: &Settings) -> Result<u64> {
        let (storage, plan) = (&self.storage, &settings.plan);
        let alone = |access: &Access| self.transfer_alone(access, &settings.hints);
        let bounds = access.as_ref().map_or(0..0, |access| access.file.bounds());
        let conditions = collective_conditions(direction, storage.for_aggregators(), settings, plan);
        self.await_collectives();
        match route_of(direction, access.as_ref(), &Conditions { is_atomic: self.is_atomic(), ..conditions }) {
            Route::Locked => self.unite(access).and_then(|access| self.unite(alone(&access))),
            Route::WithinNode => {
                let access = self.unite(storage.before_on_node(direction, bounds).and(access));
                let job = job_within_node(direction, &access, storage.on_node(), settings);
                let outcome = self.comm.within_node(FOR_NODE, |group| group.transfer(job, access, alone));
                storage.note_transfer(direction, ANYWHERE);
                self.unite(outcome.moved)
            }
            route => {
                let access = storage.before_exchange(direction, bounds).and(access);
                let (store, least_size) = (storage.for_aggregators(), storage.least_size());
                let job = Job { plan, wants_aggregation: route == Route::TwoPhase, store, least_size };
                let Outcome { moved, aggregated } = self.together(|group| group.transfer(job, access, alone));
                let Some(bounds) = aggregated.filter(|_| direction == Direction::Write) else { return moved };
                let published = storage.after_exchange(bounds, &plan.aggregators.ranks);
                moved.and_then(|moved| published.map(|()| moved))
            }
        }
    }
}

/// The route of an access. One that is faulty takes part as one without bytes.
pub(super) fn route_of(
    direction: Direction,
    access: Result<&Access, &adio_core::Error>,
    conditions: &Conditions<'_>,
) -> Route {
    let nothing = Footprint::default();
    route::choose(direction, access.map_or(&nothing, |access| &access.file), conditions).take(direction)
}

pub(super) fn collective_conditions<'a>(
    direction: Direction,
    store: &Arc<dyn Handle>,
    settings: &'a Settings,
    plan: &Plan,
) -> Conditions<'a> {
    Conditions {
        collective: Some(settings.collective(plan, direction)),
        ..Conditions::alone(&**store, &settings.hints)
    }
}

/// A collective call of this node's ranks alone.
pub(super) fn job_within_node<'a>(
    direction: Direction,
    access: &Result<Access>,
    store: &'a Arc<dyn Handle>,
    settings: &'a Settings,
) -> Job<'a> {
    let plan = &settings.node_plan;
    let route = route_of(direction, access.as_ref(), &collective_conditions(direction, store, settings, plan));
    Job { plan, wants_aggregation: route == Route::TwoPhase, store, least_size: 0 }
}
