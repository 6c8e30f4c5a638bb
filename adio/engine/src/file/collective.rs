//! A collective read or write, on the program's thread or on a worker.

use std::sync::Arc;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::layout::Footprint;
use adio_core::route::{self, Conditions, Route};
use adio_core::stats::{Event, PastCache, Recorder};
use adio_core::sync::Waiter;
use adio_core::{Direction, Error, Result, catch_panic, independent};
use adio_twophase::{Outcome, Plan, Preference};

use crate::comm::FileComm;
use crate::exchange::Job;
use crate::settings::Settings;
use crate::storage::Storage;

/// One rank's part. Its `access` may be an error: the others must not be left waiting.
pub(super) struct CollectiveTransfer<'a> {
    pub(super) comm: &'a FileComm,
    pub(super) storage: &'a Arc<Storage>,
    pub(super) settings: &'a Settings,
    pub(super) direction: Direction,
    pub(super) access: Result<Access>,
}

impl CollectiveTransfer<'_> {
    /// The route of a blocking call of all ranks.
    pub(super) fn route(&self, is_atomic: bool) -> Route {
        self.route_by(&self.settings.plan, self.storage.for_aggregators(), is_atomic)
    }

    /// The ranks of all nodes make the call together, along its `route`.
    pub(super) fn by_all_ranks(mut self, route: Route) -> Result<u64> {
        let (plan, store) = (&self.settings.plan, self.storage.for_aggregators());
        if !self.storage.may_read_first() {
            return self.through(plan, store, route);
        }
        // One agreement then serves for the route and for the outcome.
        let is_alone = preference(route) == Preference::Independent;
        let read = |access| catch_panic(|| self.storage.transfer_on_node(access, &self.settings.hints));
        let own = self.access.as_ref().map_err(Error::clone).and_then(|it| if is_alone { read(it) } else { Ok(0) });
        if self.comm.together(|group| group.agree(own.clone().map(drop), [(!is_alone).into()]))? == [0] {
            return own;
        }
        if is_alone {
            self.access = self.access.map(|access| access.part(0..0));
        }
        Ok(self.through(plan, store, route)? + own?)
    }

    /// The same with aggregators that follow `plan`, and use `store`.
    pub(super) fn through(self, plan: &Plan, store: &Arc<dyn Handle>, route: Route) -> Result<u64> {
        let Self { comm, storage, settings: Settings { hints, .. }, direction, access } = self;
        let access = storage.before_exchange(direction, bounds_of(&access)).and(access);
        let (least_size, client) = (storage.least_size(), storage.caching_client());
        let job =
            Job { plan, preference: preference(route), store, hints, least_size, publishes: client.is_some(), client };
        let alone = |access: &Access| storage.transfer_on_node(access, hints);
        let Outcome { moved, aggregated } = comm.together(|group| group.transfer(job, access.map(Into::into), alone));
        if aggregated.is_some() {
            store.stats().count(Event::two_phase(direction), 1);
            // Only a write that would flood the journal is given another store.
            if !Arc::ptr_eq(store, storage.for_aggregators()) {
                moved.iter().for_each(|&bytes| store.stats().past_cache(PastCache::ShortRuns, bytes));
            }
        }
        if direction == Direction::Write {
            storage.after_exchange(aggregated);
        }
        moved
    }

    /// This node's ranks make the call on their own, after [`Storage::before_on_node`].
    pub(super) fn within_node(self, waiter: Waiter) -> Result<u64> {
        let (Settings { hints, node_plan: plan, .. }, store) = (self.settings, self.storage.on_node());
        let preference = preference(self.route_by(plan, store, false));
        let job = Job { plan, preference, store, hints, least_size: 0, publishes: false, client: None };
        let alone = |access: &Access| independent::transfer(&**store, access, hints);
        let Outcome { moved, aggregated } =
            self.comm.within_node(waiter, |group| group.transfer(job, self.access.map(Into::into), alone));
        store.stats().count(Event::two_phase(self.direction), aggregated.is_some().into());
        moved
    }

    fn route_by(&self, plan: &Plan, store: &Arc<dyn Handle>, is_atomic: bool) -> Route {
        let collective = Some(self.settings.collective(plan, self.direction));
        let conditions = Conditions { collective, is_atomic, ..Conditions::alone(&**store, &self.settings.hints) };
        route_of(self.direction, self.access.as_ref().ok(), &conditions, store.stats())
    }
}

/// The route of an access. One that is faulty takes part as one without bytes.
pub(super) fn route_of(
    direction: Direction,
    access: Option<&Access>,
    conditions: &Conditions<'_>,
    stats: &Recorder,
) -> Route {
    let nothing = Footprint::default();
    let rule = route::choose(direction, access.map_or(&nothing, |access| &access.file), conditions);
    access.iter().for_each(|access| rule.count(direction, &access.file, stats));
    rule.take(direction)
}

pub(super) fn bounds_of(access: &Result<Access>) -> std::ops::Range<u64> {
    access.as_ref().map_or(0..0, |access| access.file.bounds())
}

fn preference(route: Route) -> Preference {
    match route {
        Route::TwoPhase => Preference::TwoPhase,
        Route::TwoPhaseIfDense => Preference::IfDense,
        _ => Preference::Independent,
    }
}
