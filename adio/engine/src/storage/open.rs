//! The second half of an open: the layers, and what the hints may ask of them.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use adio_core::driver::{Capabilities, Driver, Facts, Handle, OpenOptions, ReadCache, Stripes};
use adio_core::hints::{CacheMode, ClientCache, ClosePolicy, FlushPolicy, Hints, PrefetchPolicy, SyncPolicy, Toggle};
use adio_core::route::Placement;
use adio_core::{Error, Result, catch_panic, log};

use adio_twophase::Plan;

use super::client::Client;
use super::missing::{Inquiry, Missing};
use super::other_opens::has_writer;
use super::owners::Owners;
use super::state::{PlansPastCache, Storage};
use crate::comm::{CommLease, FileComm};
use crate::survey::Sharing;

/// Takes from the `hints` whatever would let a flush outlast the close. A driver with its own cache reads them at its open.
pub(crate) fn end_at_close(hints: &mut Hints) {
    hints.adio_cache_close = ClosePolicy::Wait;
    if hints.adio_cache_flush == FlushPolicy::Manual {
        hints.adio_cache_flush = FlushPolicy::OnClose;
    }
}

/// On rank 0, which has opened the file with those `facts`: takes from the `hints` what cannot be kept.
pub(crate) fn settle_hints(hints: &mut Hints, comm: &FileComm, name: &Path, facts: &Facts) {
    if let (CacheMode::Enable, Some(Err(error))) = (hints.adio_cache, comm.words()) {
        refuse_cache(hints, comm, name, error);
    }
    if hints.adio_cache_sync == SyncPolicy::Local && hints.adio_cache == CacheMode::Relaxed && comm.place.nodes > 1 {
        let cause = "under adio_cache=relaxed, nodes see each other's writes only through the global file";
        log::warn_once(name.display(), format_args!("ignoring adio_cache_sync=local: {cause}"));
    }
    if hints.adio_cache != CacheMode::Disable && has_writer(facts) {
        log::note(format_args!("{}: no cache for this open, since an earlier one may write", name.display()));
        hints.adio_cache = CacheMode::Disable;
    }
}

fn refuse_cache(hints: &mut Hints, comm: &FileComm, name: &Path, cause: impl Display) {
    if comm.place.is_first() {
        log::warn_once(name.display(), format_args!("ignoring adio_cache=enable: {cause}"));
    }
    hints.adio_cache = CacheMode::Disable;
}

/// A file that every rank has opened, and what they have found out about it.
pub(crate) struct Unlayered {
    pub(crate) file: Arc<dyn Handle>,
    pub(crate) capabilities: Capabilities,
    pub(crate) stripes: Option<Stripes>,
    pub(crate) sharing: Sharing,
    /// This rank has created it.
    pub(crate) is_new: bool,
}

impl Unlayered {
    /// Takes from the `hints` what does not suit ranks that name different files.
    pub(crate) fn restrict(&self, hints: &mut Hints, comm: &FileComm, name: &Path) {
        if hints.adio_cache == CacheMode::Enable && !self.sharing.is_one_file && self.sharing.spans_nodes {
            refuse_cache(hints, comm, name, "the ranks name different files, and nodes share some of them");
        }
    }

    /// Collective. If it fails, `opened` is left with the handle to close.
    pub(crate) fn layer(
        &self,
        comm: &CommLease,
        (driver, name, options): (&dyn Driver, &Path, OpenOptions<'_>),
        is_enable_refused: bool,
        opened: &mut Option<Arc<dyn Handle>>,
    ) -> Result<Storage> {
        let options = OpenOptions { place: self.sharing.place, ..options };
        let inquiry = Inquiry { comm, driver, file: &*self.file, name, hints: options.hints, sharing: &self.sharing };
        // An open that is still caching has dealt with all marks but those of its own nodes.
        let knows = |other: &Arc<Storage>| other.is_cached() && other.missing.as_ref().is_none_or(Missing::is_settled);
        let is_marked = inquiry.is_needed(self.is_new, Storage::opens_of(self.file.facts()).iter().any(knows));
        let store = catch_panic(|| driver.layer(self.file.clone(), name, &options, self.capabilities));
        store.iter().for_each(|store| *opened = Some(store.clone()));
        let has_cache = store.as_ref().is_ok_and(|store| store.cache().is_some());
        let own = store.as_ref().map_or(self.capabilities, |store| store.capabilities());
        let has_kept = store.as_ref().is_ok_and(|store| store.read_cache().is_some_and(ReadCache::has_kept_data));
        let mine = [has_cache, !has_cache, has_kept, !own.mappable, !own.cheap_calls, is_marked].map(u64::from);
        let outcome = store.as_ref().map(drop).map_err(Error::clone);
        let [is_cached, lacks_a_cache, is_kept, is_unmappable, has_dear_calls, is_marked] =
            comm.together(|group| group.agree(outcome, mine))?.map(|any| any != 0);

        let (store, mut capabilities) = (store?, self.capabilities);
        (capabilities.mappable, capabilities.cheap_calls) = (!is_unmappable, !has_dear_calls);
        // A driver's own cache cannot be left out, and would keep only the promises of `relaxed`.
        if let Some(cache) = store.cache().filter(|_| is_enable_refused || lacks_a_cache || has_writer(store.facts())) {
            cache.write_through();
        }
        let global = store.cache().map_or_else(|| store.clone(), |cache| cache.global());
        let missing = if is_marked { inquiry.run(&*global)? } else { None };
        let shared_refreshes = self.sharing.is_one_file.then(|| comm.clone());
        let plan_placement = match options.hints.adio_cache {
            _ if !is_cached && (options.write || !is_kept) => Placement::Uncached,
            _ if comm.place.nodes == 1 => Placement::OneNode,
            CacheMode::Enable if self.sharing.is_one_file => Placement::ByOwner,
            _ => Placement::ByWriter,
        };
        let placement = if is_cached { plan_placement } else { Placement::Uncached };
        let on_node = if placement == Placement::ByOwner { &global } else { &store };
        Ok(Storage {
            facts: Facts { stripes: self.stripes, ..global.facts().clone() },
            capabilities,
            placement,
            plan_placement,
            place: self.sharing.place,
            is_one_file: self.sharing.is_one_file,
            requests: Default::default(),
            comm: comm.clone(),
            client: (!capabilities.coherent).then(|| Client::new(on_node.clone(), shared_refreshes)),
            store,
            global,
            is_writable: options.write,
            lacks_a_cache,
            owners: None,
            past_cache: None,
            joint_reading: None,
            missing,
            copies_at_close: false,
            syncs_locally: false,
            has_written_past: false.into(),
            owes_publish: false.into(),
            serves_other_opens: false.into(),
        })
    }
}

impl Storage {
    /// Goes into service, with the aggregators of `plan`, which the file keeps until its close.
    pub(crate) fn start(mut self, plan: &Plan, hints: &Arc<Hints>) -> Result<Arc<Self>> {
        if self.placement == Placement::ByOwner {
            self.owners = Some(Owners::new(&self.comm, &plan.aggregators.ranks, &self.store, hints.adio_cache_flush)?);
        }
        if self.placement == Placement::ByWriter && self.is_one_file && hints.collective_buffering {
            let for_writes = Plan { placement: Placement::Uncached, ..plan.clone() };
            let aggregators =
                plan.aggregators.for_first_ranks(&self.comm.nodes, self.comm.place.node, hints, &self.facts);
            let for_flushes = Plan { aggregators, ..for_writes.clone() };
            self.past_cache = Some(PlansPastCache { for_writes, for_flushes, hints: hints.clone() });
        }
        let outlasts_close =
            hints.adio_cache_close == ClosePolicy::Deferred || hints.adio_cache_flush == FlushPolicy::Manual;
        self.copies_at_close = self.is_cached() && outlasts_close && hints.adio_cache_copies.0 > 1;
        let sees_unflushed = matches!(self.placement, Placement::OneNode | Placement::ByOwner);
        self.syncs_locally = hints.adio_cache_sync == SyncPolicy::Local && sees_unflushed && !self.lacks_a_cache;
        self.start_reading_ahead(hints);
        let storage = Arc::new(self);
        storage.list();
        storage.offer_to_other_opens();
        Ok(storage)
    }

    /// Corrects `hints` to what is in effect on this node or, for `every_node`, on all.
    pub(crate) fn describe(&self, hints: &mut Hints, every_node: bool) {
        if hints.romio_ds_write == Toggle::Enable && !self.store.facts().writes_lock {
            hints.romio_ds_write = Toggle::Disable;
        }
        hints.adio_cache_sync = if self.syncs_locally { SyncPolicy::Local } else { SyncPolicy::Global };
        hints.adio_client_cache = match self.client {
            Some(_) => Some(ClientCache::Incoherent),
            None => hints.adio_client_cache.filter(|&asked| asked == ClientCache::Coherent),
        };
        let fetches = self.store.read_cache().is_some_and(ReadCache::fetches);
        if !fetches && hints.adio_cache_prefetch == PrefetchPolicy::All {
            hints.adio_cache_prefetch = PrefetchPolicy::Disable;
        }
        if let Some(cache) = self.store.cache().filter(|_| !(every_node && self.lacks_a_cache)) {
            return cache.describe(hints);
        }
        let Hints { adio_cache, adio_cache_copies, adio_cache_flush, adio_cache_close, adio_cache_keep, .. } =
            Hints::default();
        hints.adio_cache = if fetches && !self.is_writable { hints.adio_cache } else { adio_cache };
        (hints.adio_cache_flush, hints.adio_cache_copies) = (adio_cache_flush, adio_cache_copies);
        (hints.adio_cache_close, hints.adio_cache_keep) = (adio_cache_close, adio_cache_keep);
    }
}
