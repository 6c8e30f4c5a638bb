//! The ranks of the check, their nodes, and the steps that they take together.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use adio::mpi::collective::SystemOperation;
use adio::mpi::topology::SimpleCommunicator;
use adio::mpi::traits::{Communicator, CommunicatorCollectives, Root};
use adio_core::{Error, Result};

pub struct Ranks {
    pub world: SimpleCommunicator,
    pub rank: usize,
    pub count: usize,
    pub nodes: usize,
    /// A rank of the next node. The nodes form a ring, so each is looked at by another.
    pub far: usize,
    /// The name of that rank's host.
    pub far_host: String,
    host: String,
    /// Tells this run's files from any others.
    pub token: u64,
}

impl Ranks {
    /// Collective.
    pub fn of(world: SimpleCommunicator) -> Self {
        const LONGEST_HOST: usize = 64;
        let (rank, count, node) = (world.rank() as usize, world.size() as usize, world.split_shared(0));
        let mut first_of_node = rank;
        node.process_at_rank(0).broadcast_into(&mut first_of_node);
        let mut firsts = vec![0; count];
        world.all_gather_into(&first_of_node, &mut firsts[..]);
        let mut nodes = BTreeMap::<usize, Vec<usize>>::new();
        firsts.into_iter().enumerate().for_each(|(rank, first)| nodes.entry(first).or_default().push(rank));
        let (_, next) = nodes.range(first_of_node + 1..).chain(&nodes).next().expect("this rank has a node");
        let far = next[node.rank() as usize % next.len()];

        let host = adio::mpi::environment::processor_name().unwrap_or_default();
        let (mut padded, mut hosts) = (host.clone().into_bytes(), vec![0; count * LONGEST_HOST]);
        padded.resize(LONGEST_HOST, 0);
        world.all_gather_into(&padded[..], &mut hosts[..]);
        let far_host = String::from_utf8_lossy(&hosts[far * LONGEST_HOST..][..LONGEST_HOST]).replace('\0', "");

        let mut token = RandomState::new().hash_one(());
        world.process_at_rank(0).broadcast_into(&mut token);
        Self { world, rank, count, nodes: nodes.len(), far, far_host, host, token }
    }

    pub fn is_first(&self) -> bool {
        self.rank == 0
    }

    /// Collective. Fails everywhere if it has anywhere, with the error and the host of the lowest such rank.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        let failed = self.least(if outcome.is_ok() { self.count } else { self.rank });
        if failed == self.count {
            return outcome;
        }
        let own = outcome.err().map(|error| error.reworded(format_args!("on {}: {}", self.host, error.cause())));
        Err(Error::from_bytes(&self.bytes_of(failed, own.map(|error| error.to_bytes()).unwrap_or_default())))
    }

    /// Collective. Also a barrier.
    pub fn least(&self, mine: usize) -> usize {
        let mut least = 0;
        self.world.all_reduce_into(&mine, &mut least, SystemOperation::min());
        least
    }

    /// Collective.
    pub fn all(&self, mine: bool) -> bool {
        self.least(mine.into()) != 0
    }

    /// Collective. What `rank` has passed.
    pub fn bytes_of(&self, rank: usize, mut bytes: Vec<u8>) -> Vec<u8> {
        let (root, mut len) = (self.world.process_at_rank(rank as i32), bytes.len());
        root.broadcast_into(&mut len);
        bytes.resize(len, 0);
        root.broadcast_into(&mut bytes[..]);
        bytes
    }
}
