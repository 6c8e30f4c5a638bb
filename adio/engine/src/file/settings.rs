//! A file's hints, and the plans that follow from them.

use std::path::Path;
use std::sync::Arc;

use adio_core::driver::Facts;
use adio_core::hints::{
    self, CacheMode, ClientCache, Count, Hint, Hints, Scope, Setting, Size, Toggle, Withheld, site,
};
use adio_core::{Result, log};
use adio_twophase::{Aggregators, Plan, Rounds};

use super::File;
use crate::comm::FileComm;
use crate::host;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) hints: Hints,
    /// For a call that all ranks make together.
    pub(super) plan: Plan,
    /// For a call that each node makes on its own.
    pub(super) node_plan: Plan,
    /// False where the ranks have opened different files, so that none can read or write for another.
    is_one_file: bool,
}

impl Settings {
    /// Collective.
    pub(super) fn new(
        comm: &FileComm,
        name: &Path,
        mut hints: Hints,
        facts: &Facts,
        is_cached: bool,
        is_one_file: bool,
    ) -> Self {
        let has_owners = is_cached && is_one_file && comm.place.nodes > 1 && hints.adio_cache == CacheMode::Enable;
        let mut allowances = hints.cb_config_list.as_ref().zip(comm.others()).map(|(list, peers)| {
            let by_rank = peers.gather(list.allowance(&host::processor_name()) as u64);
            comm.nodes.iter().map(|ranks| by_rank[ranks[0]] as usize).collect::<Vec<_>>()
        });
        if allowances.take_if(|allowances| allowances.iter().all(|&allowance| allowance == 0)).is_some() {
            hints.cb_config_list = None;
            if comm.place.is_first() {
                log::warn_once(name.display(), "ignoring cb_config_list: it allows no host of this job to aggregate");
            }
        }
        let (home, rounds) = (comm.place.node, Rounds::choose(&hints, facts));
        let aggregators = Aggregators::choose(&comm.nodes, home, allowances.as_deref(), &hints, facts);
        let own_allowance = allowances.as_ref().map(|allowances| &allowances[home..=home]);
        let node_aggregators = Aggregators::choose(&comm.nodes[home..=home], 0, own_allowance, &hints, facts);
        let mut settings = Self {
            hints,
            is_one_file,
            plan: Plan { aggregators, rounds, ranks: comm.mpi.size, is_cached, has_owners },
            node_plan: Plan {
                aggregators: node_aggregators,
                rounds,
                ranks: comm.place.node_ranks,
                is_cached: is_cached && !has_owners,
                has_owners: false,
            },
        };
        settings.keep_files_apart();
        settings
    }

    fn keep_files_apart(&mut self) {
        if !self.is_one_file {
            (self.hints.romio_cb_read, self.hints.romio_cb_write) = (Toggle::Disable, Toggle::Disable);
        }
    }
}

impl File {
    /// Every hint with the value that is in effect, and the file's name.
    pub fn info(&self) -> Vec<Setting> {
        let mut info = self.hints_in_effect().settings();
        info.push(("filename".into(), self.name.to_string_lossy().into_owned()));
        info
    }

    /// Collective. Rank 0's hints count.
    pub fn set_info(&self, hints: &[Setting]) -> Result<()> {
        self.call(|| {
            self.await_collectives();
            self.update_hints(hints);
            Ok(())
        })
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    /// Collective.
    pub(super) fn update_hints(&self, program: &[Setting]) {
        let mut settings = Settings::clone(&self.settings());
        if self.comm.place.is_first() {
            site::update(&mut settings.hints, &self.name, program);
        }
        if let Some(peers) = self.comm.others() {
            let mut bytes = settings.hints.to_bytes();
            peers.broadcast(0, &mut bytes);
            settings.hints = Hints::from_bytes(&bytes);
        }
        settings.keep_files_apart();
        // Other rounds would give bytes to other owners.
        if !settings.plan.has_owners {
            settings.plan.rounds = Rounds::choose(&settings.hints, &self.facts);
            settings.node_plan.rounds = settings.plan.rounds;
        }
        *self.settings.lock() = Arc::new(settings);
        *self.batcher.lock() = None;
        if self.comm.place.is_first() {
            site::report_update(&self.name, program, || self.hints_in_effect().settings());
        }
    }

    pub(super) fn report_hints(&self, program: &[Setting]) {
        if self.comm.place.is_first() {
            site::report(&self.name, program, || self.hints_in_effect().settings());
        }
    }

    pub(super) fn hints_in_effect(&self) -> Hints {
        let settings = self.settings();
        let mut hints = settings.hints.clone();
        hints.cb_buffer_size = Some(Size(settings.plan.rounds.buffer_size()));
        hints.cb_nodes = Some(Count(settings.plan.aggregators.ranks.len() as u64));
        hints.striping_unit = self.facts.stripes.map(|stripes| Size(stripes.size));
        hints.striping_factor = self.facts.stripes.map(|stripes| Count(stripes.count.into()));
        if hints.romio_ds_write == Toggle::Enable && !self.store.facts().writes_lock {
            hints.romio_ds_write = Toggle::Disable;
        }
        if self.client.is_some() {
            hints.adio_client_cache = Some(ClientCache::Incoherent);
        }
        match self.store.cache() {
            Some(cache) => cache.describe(&mut hints),
            None => turn_cache_off(&mut hints),
        }
        hints
    }

    /// The features that were asked for at the open, and are off on some node.
    pub(super) fn withheld(&self) -> Vec<Withheld> {
        let mut in_effect = self.hints_in_effect();
        if self.lacks_a_cache {
            turn_cache_off(&mut in_effect);
        }
        let mut off = hints::withheld(&self.asked, &in_effect);
        // The program itself may have changed these since.
        off.retain(|feature| {
            !self.settings().is_one_file || Hint::named(feature.hint).is_some_and(|hint| hint.scope == Scope::Open)
        });
        off
    }
}

fn turn_cache_off(hints: &mut Hints) {
    let Hints { adio_cache, adio_cache_flush, adio_cache_close, adio_cache_keep, .. } = Hints::default();
    (hints.adio_cache, hints.adio_cache_flush) = (adio_cache, adio_cache_flush);
    (hints.adio_cache_close, hints.adio_cache_keep) = (adio_cache_close, adio_cache_keep);
}
