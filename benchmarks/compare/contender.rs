//! An MPI-IO layer, and how to run the yardstick on it.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use adio_tests::{Outcome, Program};
use anyhow::{Context, Result, ensure};

use crate::cluster_rows::RANKS_A_NODE;
use crate::mpi::Mpi;
use crate::rows::{Client, Row};
use crate::site::Site;

/// The figures of one run, by name.
pub type Figures = BTreeMap<String, f64>;

/// Keeps traffic in shared memory, and lets Open MPI run as root.
const ENVIRONMENT: [(&str, &str); 5] = [
    ("UCX_TLS", "self,sm"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "^tcp,openib,ofi,uct"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];

/// The error of a run that reached its row's time limit.
#[derive(Debug)]
pub struct Overrun(u32);

impl std::fmt::Display for Overrun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "no answer in {} s", self.0)
    }
}

#[derive(Clone, PartialEq)]
pub enum Layer {
    Romio,
    Ompio,
    /// The path of `libadio_mpi.so`.
    Adio(PathBuf),
}

#[derive(Clone)]
pub struct Contender {
    pub mpi: Mpi,
    pub layer: Layer,
}

impl Contender {
    /// The layers that come with `mpi`.
    pub fn all_of(mpi: &Mpi) -> impl Iterator<Item = Self> {
        let layers = if mpi.is_mpich { vec![Layer::Romio] } else { vec![Layer::Ompio, Layer::Romio] };
        layers.into_iter().map(|layer| Self { mpi: mpi.clone(), layer })
    }

    pub fn name(&self) -> String {
        match self.layer {
            Layer::Romio if self.is_open_mpis_romio() => format!("ROMIO of {}", self.mpi.name()),
            Layer::Romio => format!("ROMIO {}", self.mpi.version),
            Layer::Ompio => format!("OMPIO {}", self.mpi.version),
            Layer::Adio(_) => "adio".into(),
        }
    }

    pub fn is_adio(&self) -> bool {
        matches!(self.layer, Layer::Adio(_))
    }

    fn is_open_mpis_romio(&self) -> bool {
        self.layer == Layer::Romio && !self.mpi.is_mpich
    }

    /// Open MPI's older ROMIO only stands in where MPICH's cannot run.
    pub fn takes_part_in(&self, row: &Row) -> bool {
        (self.mpi.is_mpich || !row.two_nodes)
            && row.client.is_none_or(|client| self.mpi.package(client).is_some())
            && (!self.is_open_mpis_romio() || row.client == Some(Client::PnetCdf))
    }

    /// Runs `row` once, on a new file. `overrides` follow the row's options.
    pub fn run(&self, row: &Row, site: &mut Site, overrides: &[&str]) -> Result<Figures> {
        let scratch = tempfile::tempdir_in(site.folder(row))?;
        let (mut command, file) = match row.cluster {
            Some(store) => {
                let nodes = row.ranks / RANKS_A_NODE;
                let (cluster, preload) = (site.cluster(store, nodes), env::join_paths(self.library())?);
                let hosts = Vec::from_iter((0..nodes).map(|node| format!("node{node}:{RANKS_A_NODE}"))).join(",");
                let launch = cluster.launch(&self.mpi.launcher, &hosts, ".".as_ref(), &preload, row.seconds_limit());
                (launch, cluster.path().join(scratch.path().file_name().context("a folder has a name")?))
            }
            None => (self.local_launcher(row)?, scratch.path().join("file")),
        };
        command.args(row.progress_thread.then_some("ADIO_PROGRESS_THREAD=1"));
        // The component's name changes with ROMIO's version.
        command.args(self.is_open_mpis_romio().then_some("OMPI_MCA_io=^ompio"));

        let words: Vec<_> = row.arguments.split(' ').collect();
        let (drill_and_pattern, options) = words.split_at(2);
        command.arg(self.mpi.yardstick(row.client)?).args(drill_and_pattern).arg(file);
        command.arg(format!("mib={}", row.mib)).args(options).args(overrides);
        command.args(row.romio_hint.filter(|_| self.layer == Layer::Romio));
        if row.two_nodes {
            command.env("MPIR_CVAR_NUM_CLIQUES", "2").args(["romio_cb_write=enable", "romio_cb_read=enable"]);
        }

        let start = Instant::now();
        let outcome = Outcome::of(&mut command);
        if !outcome.status.success() && start.elapsed().as_secs() >= row.seconds_limit().into() {
            return Err(anyhow::Error::msg(outcome).context(Overrun(row.seconds_limit())));
        }
        let complaint = outcome.stderr.lines().find(|line| line.starts_with("yardstick:")).unwrap_or("failed");
        ensure!(outcome.status.success(), "{complaint}\n{outcome}");
        self.parse(&outcome.stdout).with_context(|| format!("senseless output\n{outcome}"))
    }

    fn library(&self) -> Option<&Path> {
        match &self.layer {
            Layer::Adio(library) => Some(library),
            _ => None,
        }
    }

    /// The command up to the ranks' variables.
    fn local_launcher(&self, row: &Row) -> Result<Command> {
        let mut command = Command::new("timeout");
        command.envs(ENVIRONMENT).args(["--foreground", "--kill-after=5", &row.seconds_limit().to_string()]);
        command.arg(&self.mpi.launcher).args(["-n", &row.ranks.to_string()]);
        let mut preloads = Vec::from_iter(self.library().map(Path::to_owned));
        // With more ranks than cores, a spinning rank would hold up the one that it waits for.
        if row.ranks > std::thread::available_parallelism()?.get() {
            if self.mpi.is_mpich {
                preloads.push(Program::plain_c("harness/yield.c").shared().build());
            } else {
                command.args(["--oversubscribe", "--mca", "mpi_yield_when_idle", "1"]);
            }
        }
        command.arg("env").arg(format!("LD_PRELOAD={}", env::join_paths(preloads)?.display()));
        Ok(command)
    }

    fn parse(&self, output: &str) -> Result<Figures> {
        let (figures, driver) =
            output.lines().rev().find_map(|line| line.split_once("driver=")).context("no driver")?;
        ensure!((driver != "host") == self.is_adio(), "the wrong MPI-IO layer served the calls");
        let pairs = figures.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| Ok((name.to_owned(), value.parse()?))).collect()
    }
}
