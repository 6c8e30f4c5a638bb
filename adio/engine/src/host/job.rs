//! Whether the whole job runs on one node, which a communicator of some of its ranks cannot tell.

use std::sync::OnceLock;

use super::message::Comm;
use crate::{ffi, runtime};

static IS_ON_ONE_NODE: OnceLock<bool> = OnceLock::new();

/// Notes that so many `ranks` of the job were found on so many `nodes`.
pub(crate) fn note_nodes(ranks: usize, nodes: usize) {
    if nodes > 1 || world_size().is_some_and(|size| ranks >= size) {
        let _ = IS_ON_ONE_NODE.set(nodes == 1);
    }
}

/// False where that is not known. Not collective, since other ranks may never open a file.
pub(crate) fn is_on_one_node() -> bool {
    let by_launcher = || world_size().is_some_and(|size| size == 1 || ranks_on_this_node(variable) == Some(size));
    IS_ON_ONE_NODE.get().copied().unwrap_or_else(by_launcher)
}

/// This process's rank in the whole job, if that has a communicator.
pub(crate) fn world_rank() -> Option<usize> {
    world().map(|world| world.rank)
}

fn world_size() -> Option<usize> {
    world().map(|world| world.size)
}

fn world() -> Option<Comm> {
    // SAFETY: the communicator is predefined, and exists.
    runtime::has_world().then(|| unsafe { Comm::borrow(ffi::COMM_WORLD) }.ok()).flatten()
}

fn variable(name: &str) -> Option<usize> {
    std::env::var(name).ok()?.parse().ok()
}

/// As the launcher says. Under another launcher, Slurm's variables describe that one's daemons.
fn ranks_on_this_node(variable: impl Fn(&str) -> Option<usize>) -> Option<usize> {
    let by_slurm = || variable("SLURM_STEP_NUM_TASKS").filter(|_| variable("SLURM_STEP_NUM_NODES") == Some(1));
    variable("OMPI_COMM_WORLD_LOCAL_SIZE").or_else(|| variable("MPI_LOCALNRANKS")).or_else(by_slurm)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launcher_nearest_to_the_rank_counts() {
        let ranks = |set: &[(&str, usize)]| {
            ranks_on_this_node(|name| set.iter().find(|(known, _)| *known == name).map(|(_, value)| *value))
        };
        let [one_node, two_nodes] = [1, 2].map(|nodes| [("SLURM_STEP_NUM_NODES", nodes), ("SLURM_STEP_NUM_TASKS", 8)]);
        assert_eq!([ranks(&one_node), ranks(&two_nodes), ranks(&[])], [Some(8), None, None]);
        assert_eq!(ranks(&[one_node[0], one_node[1], ("MPI_LOCALNRANKS", 4)]), Some(4));
    }
}
