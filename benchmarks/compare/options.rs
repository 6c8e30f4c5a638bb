//! The command line, and the rows that it chooses.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::cluster_rows::{self, FLOOR_ROW, STORES};
use crate::rows::{ROWS, Row};

/// Times adio, on the MPI that MPICC names, beside other MPI-IO layers: the same programs, in turns, in $TMPDIR.
///
/// Each figure is the best of the rounds, because noise only ever adds time. A contender that fails or overruns drops
/// out of its row. Exits with 1 if a row misses its target.
#[derive(Parser)]
pub struct Options {
    /// Run the rows between nodes: nodes of two ranks, made of namespaces
    #[arg(long)]
    pub cluster: bool,

    /// The cluster's nodes; the files grow with them
    #[arg(long, requires = "cluster", default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..=8))]
    pub nodes: u32,

    /// Only these stores of the cluster
    #[arg(long, num_args = 1.., requires = "cluster", value_parser = STORES.map(|store| store.name()))]
    stores: Vec<String>,

    /// Only these rows
    #[arg(long, num_args = 1.., value_parser = row_names())]
    rows: Vec<String>,

    /// The compilers of further MPIs, whose own MPI-IO is timed too
    #[arg(long, num_args = 0.., value_name = "MPICC")]
    pub peers: Vec<PathBuf>,

    /// Leave out these peers
    #[arg(long, num_args = 1.., value_parser = ["romio", "ompio"])]
    pub without: Vec<String>,

    /// Time this libadio_mpi.so, built for MPICC's MPI, and build none
    #[arg(long)]
    pub library: Option<PathBuf>,

    /// Runs of each row: 5 by default, or 3 on the cluster; the long rows have 2 at most
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,

    /// One round on tiny files: checks the bytes, and holds no figure to its target
    #[arg(long)]
    pub quick: bool,

    /// The folder for results.md and speedup.svg
    #[arg(long)]
    pub output: Option<PathBuf>,

    /// `cargo bench` passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    /// The chosen rows, after the floors that they are held to.
    pub fn rows(&self) -> Result<Vec<Row>> {
        let allows = |list: &[String], name: &str| list.is_empty() || list.iter().any(|one| one == name);
        let stores = STORES.into_iter().filter(|store| allows(&self.stores, store.name()));
        let all: Vec<_> = if self.cluster {
            stores.flat_map(|store| cluster_rows::of(store, self.nodes)).collect()
        } else {
            ROWS.to_vec()
        };
        for name in &self.rows {
            ensure!(all.iter().any(|row| row.name == name), "{name} is a row of another store or make target");
        }
        let is_chosen = |row: &Row| allows(&self.rows, row.name);
        let is_needed = |floor: &Row| {
            floor.name == FLOOR_ROW
                && all.iter().any(|row| is_chosen(row) && row.against_floor && row.cluster == floor.cluster)
        };
        Ok(all.iter().filter(|row| is_chosen(row) || is_needed(row)).copied().collect())
    }

    pub fn rounds(&self, row: &Row) -> u32 {
        let asked = self.rounds.unwrap_or(if self.cluster { 3 } else { 5 });
        match self.quick {
            true => 1,
            false if row.is_long() => asked.min(2),
            false => asked,
        }
    }
}

fn row_names() -> PossibleValuesParser {
    let rows = STORES.into_iter().flat_map(|store| cluster_rows::of(store, 2)).chain(ROWS.iter().copied());
    PossibleValuesParser::new(rows.map(|row| row.name).collect::<BTreeSet<_>>())
}
