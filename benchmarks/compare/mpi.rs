//! An installed MPI, and the yardstick compiled for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use adio_tests::{Outcome, pkg_config};
use anyhow::{Context, Result, ensure};

use crate::rows::Client;

#[derive(Clone, PartialEq)]
pub struct Mpi {
    pub is_mpich: bool,
    pub version: String,
    pub launcher: PathBuf,
    compiler: PathBuf,
    /// Holds the compiled programs.
    folder: PathBuf,
}

impl Mpi {
    /// The MPI whose compiler is `mpicc`. Its programs go below `work`.
    pub fn find(mpicc: &Path, work: &Path) -> Result<Self> {
        let compiler = mpicc.file_name().context("a compiler has a name")?.to_string_lossy();
        let launcher = mpicc.with_file_name(compiler.replace("mpicc", "mpiexec"));
        let banner = Command::new(&launcher).arg("--version").output();
        let banner = banner.with_context(|| format!("cannot run {}", launcher.display()))?.stdout;
        let banner = String::from_utf8_lossy(&banner);
        let version = banner.split_whitespace().find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        Ok(Self {
            is_mpich: banner.contains("HYDRA"),
            version: version.unwrap_or("?").to_owned(),
            launcher,
            compiler: mpicc.to_owned(),
            folder: tempfile::tempdir_in(work)?.keep(),
        })
    }

    pub fn name(&self) -> String {
        format!("{} {}", if self.is_mpich { "MPICH" } else { "Open MPI" }, self.version)
    }

    /// The pkg-config name of `client`, if Debian builds it for this MPI.
    pub fn package(&self, client: Client) -> Option<&'static str> {
        match (client, self.compiler.file_name()?.to_str()?) {
            (Client::Hdf5, "mpicc.mpich") => Some("hdf5-mpich"),
            (Client::Hdf5, "mpicc.openmpi") => Some("hdf5-openmpi"),
            (Client::PnetCdf, "mpicc.openmpi") => Some("pnetcdf"),
            _ => None,
        }
    }

    /// The yardstick, with the drills of `client`. The first call compiles it.
    pub fn yardstick(&self, client: Option<Client>) -> Result<PathBuf> {
        let program = self.folder.join(client.map_or("yardstick", Client::name));
        if program.exists() {
            return Ok(program);
        }
        let sources = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/yardstick"));
        let mut compile = Command::new(&self.compiler);
        compile.envs([("MPICH_CC", "cc"), ("OMPI_CC", "cc")]);
        compile.args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program);
        for entry in fs::read_dir(sources)? {
            compile.args(Some(entry?.path()).filter(|path| path.extension().is_some_and(|kind| kind == "c")));
        }
        if let Some(client) = client {
            let name = client.name();
            compile.arg(format!("-DWITH_{}", name.to_uppercase())).arg(sources.join(format!("clients/{name}.c")));
            compile.args(pkg_config(self.package(client).with_context(|| format!("{} has no {name}", self.name()))?));
        }
        if let Some(prefix) = self.compiler.ancestors().nth(2) {
            compile.arg(format!("-Wl,-rpath,{}/lib", prefix.display()));
        }
        let compiled = Outcome::of(&mut compile);
        ensure!(compiled.status.success(), "{compiled}");
        Ok(program)
    }
}
