//! Where a row's ranks run and its files lie.

use std::path::{Path, PathBuf};

use adio_tests::{Cluster, SlowFs, Store};

use crate::rows::Row;

/// Each node's share of the cluster's slow store.
const SLOW_STORE: [&str; 4] = ["--slow-mib", "50", "--slow-us", "500"];

/// Starts what a row needs, and keeps a cluster for the next rows on its store.
pub struct Site {
    disk: PathBuf,
    slow_store: Option<SlowFs>,
    cluster: Option<Cluster>,
}

impl Site {
    pub fn new(disk: &Path) -> Self {
        Self { disk: disk.to_owned(), slow_store: None, cluster: None }
    }

    /// The folder of a row on one machine.
    pub fn folder(&mut self, row: &Row) -> PathBuf {
        match row.slow_store {
            true => self.slow_store.get_or_insert_with(|| SlowFs::mount(100, 500)).path(),
            false => self.disk.clone(),
        }
    }

    pub fn cluster(&mut self, store: Store, nodes: usize) -> &Cluster {
        self.cluster.take_if(|cluster| cluster.store() != store);
        self.cluster.get_or_insert_with(|| Cluster::start_with(store, nodes, &SLOW_STORE))
    }

    /// Ends whatever a failed run has left on the nodes, which would slow the next one.
    pub fn clear(&mut self) {
        self.cluster = None;
    }
}
