//! A file's hints, and the plans that follow from them.

use std::path::Path;
use std::sync::Arc;

use adio_core::hints::{Hints, Toggle};
use adio_core::route::{Collective, Placement};
use adio_core::{Direction, log};
use adio_twophase::{Aggregators, Plan, Rounds};

use crate::comm::FileComm;
use crate::host;
use crate::storage::Storage;

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) hints: Arc<Hints>,
    /// For a call that all ranks make together.
    pub(crate) plan: Plan,
    /// For a call that each node makes on its own.
    pub(crate) node_plan: Plan,
}

impl Settings {
    /// Collective.
    pub(crate) fn new(comm: &FileComm, name: &Path, mut hints: Hints, storage: &Storage) -> Self {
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
        let (home, facts) = (comm.place.node, &storage.facts);
        let rounds = Rounds::choose(&hints, facts, storage.capabilities);
        let aggregators = Aggregators::choose(&comm.nodes, home, allowances.as_deref(), &hints, facts);
        let own_allowance = allowances.as_ref().map(|allowances| &allowances[home..=home]);
        let node_aggregators = match hints.cb_nodes {
            Some(_) => aggregators.within_node(&comm.nodes[home]),
            None => Aggregators::choose(&comm.nodes[home..=home], 0, own_allowance, &hints, facts),
        };
        let plan = |aggregators, ranks, placement| Plan { aggregators, rounds, ranks, placement };
        Self {
            hints: hints.into(),
            plan: plan(aggregators, comm.mpi.size, storage.plan_placement),
            node_plan: plan(node_aggregators, comm.place.node_ranks, storage.plan_placement.within_node()),
        }
        .with_files_apart(storage)
    }

    /// The same file under other `hints`.
    pub(crate) fn with_hints(&self, hints: Hints, storage: &Storage) -> Self {
        let mut settings = Self { hints: hints.into(), ..self.clone() };
        // Other rounds would give bytes to other owners.
        if storage.plan_placement != Placement::ByOwner {
            settings.plan.rounds = Rounds::choose(&settings.hints, &storage.facts, storage.capabilities);
            settings.node_plan.rounds = settings.plan.rounds;
        }
        settings.with_files_apart(storage)
    }

    fn with_files_apart(mut self, storage: &Storage) -> Self {
        if !storage.is_one_file {
            let hints = Arc::make_mut(&mut self.hints);
            (hints.romio_cb_read, hints.romio_cb_write) = (Toggle::Disable, Toggle::Disable);
            hints.romio_no_indep_rw = false;
        }
        self
    }

    /// The ranks of a call by `plan`, as the table of routes sees them.
    pub(crate) fn collective(&self, plan: &Plan, direction: Direction) -> Collective {
        let (ranks, placement) = (plan.ranks, plan.placement);
        Collective { ranks, node_ranks: self.node_plan.ranks, chunk: plan.rounds_for(direction).chunk, placement }
    }
}
