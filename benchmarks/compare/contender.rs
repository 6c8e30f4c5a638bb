//! An MPI-IO layer, and how to run the yardstick on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use adio_tests::{Outcome, Program};
use anyhow::{Context, Result, ensure};

use crate::rows::Row;

/// The figures of one run, by name.
pub type Figures = BTreeMap<String, f64>;

/// Keeps traffic in shared memory, and lets Open MPI run as root.
const ENVIRONMENT: [(&str, &str); 7] = [
    ("MPICH_CC", "cc"),
    ("OMPI_CC", "cc"),
    ("UCX_TLS", "self,sm"),
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "^tcp,openib,ofi,uct"),
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];
/// What `timeout` exits with when the time is up.
const TIMED_OUT: i32 = 124;

#[derive(Clone)]
pub struct Contender {
    pub name: String,
    pub is_mpich: bool,
    launcher: PathBuf,
    program: PathBuf,
    /// `libadio_mpi.so`, or `None` for the MPI's own layer.
    library: Option<PathBuf>,
}

impl Contender {
    /// The own layer of the MPI whose compiler is `mpicc`. Compiles the yardstick into `folder`.
    pub fn build(mpicc: &Path, folder: &Path) -> Result<Self> {
        let compiler = mpicc.file_name().context("a compiler has a name")?.to_string_lossy();
        let launcher = mpicc.with_file_name(compiler.replace("mpicc", "mpiexec"));
        let version = Command::new(&launcher).arg("--version").output();
        let version = version.with_context(|| format!("cannot run {}", launcher.display()))?.stdout;
        let version = String::from_utf8_lossy(&version);
        let is_mpich = version.contains("HYDRA");
        let number = version.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        let name = format!("{} {}", if is_mpich { "ROMIO" } else { "OMPIO" }, number.unwrap_or("?"));

        let program = tempfile::Builder::new().tempdir_in(folder)?.keep().join("yardstick");
        let mut compile = Command::new(mpicc);
        compile.envs(ENVIRONMENT).args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/yardstick"))? {
            compile.args(Some(entry?.path()).filter(|path| path.extension().is_some_and(|kind| kind == "c")));
        }
        if let Some(prefix) = mpicc.ancestors().nth(2) {
            compile.arg(format!("-Wl,-rpath,{}/lib", prefix.display()));
        }
        let compiled = Outcome::of(&mut compile);
        ensure!(compiled.status.success(), "{compiled}");
        Ok(Self { name, is_mpich, launcher, program, library: None })
    }

    /// adio, on this contender's MPI.
    pub fn with_adio(&self, library: PathBuf) -> Self {
        Self { name: "adio".into(), library: Some(library), ..self.clone() }
    }

    pub fn is_adio(&self) -> bool {
        self.library.is_some()
    }

    /// Runs `row` once, on a file in `folder`. `overrides` follow the row's options.
    pub fn run(&self, row: &Row, folder: &Path, overrides: &[&str]) -> Result<Figures> {
        let scratch = tempfile::tempdir_in(folder)?;
        let seconds = 20.max(row.mib / 16);
        let words: Vec<_> = row.arguments.split(' ').collect();
        let (drill_and_pattern, options) = words.split_at(2);

        let mut command = Command::new("timeout");
        command.envs(ENVIRONMENT).args(["--foreground", "--kill-after=5", &seconds.to_string()]);
        command.arg(&self.launcher).args(["-n", &row.ranks.to_string()]);
        let mut preloads = Vec::from_iter(self.library.clone());
        // With more ranks than cores, a spinning rank would hold up the one that it waits for.
        if row.ranks > std::thread::available_parallelism()?.get() {
            if self.is_mpich {
                preloads.push(Program::plain_c("harness/yield.c").shared().build());
            } else {
                command.args(["--oversubscribe", "--mca", "mpi_yield_when_idle", "1"]);
            }
        }
        command.arg("env").arg(format!("LD_PRELOAD={}", env::join_paths(preloads)?.display()));
        command.arg(&self.program).args(drill_and_pattern).arg(scratch.path().join("file"));
        command.arg(format!("mib={}", row.mib)).args(options).args(overrides);
        if row.two_nodes {
            command.env("MPIR_CVAR_NUM_CLIQUES", "2").args(["romio_cb_write=enable", "romio_cb_read=enable"]);
        }

        let outcome = Outcome::of(&mut command);
        ensure!(outcome.status.code() != Some(TIMED_OUT), "no answer in {seconds} s\n{outcome}");
        let complaint = outcome.stderr.lines().find(|line| line.starts_with("yardstick:")).unwrap_or("failed");
        ensure!(outcome.status.success(), "{complaint}\n{outcome}");
        self.parse(&outcome.stdout).with_context(|| format!("senseless output\n{outcome}"))
    }

    fn parse(&self, output: &str) -> Result<Figures> {
        let (figures, driver) =
            output.lines().last().and_then(|line| line.split_once("driver=")).context("no driver")?;
        ensure!((driver != "host") == self.is_adio(), "the wrong MPI-IO layer served the calls");
        let pairs = figures.split_whitespace().filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| Ok((name.to_owned(), value.parse()?))).collect()
    }
}
