//! The MPI under test.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::Outcome;

/// The two lines of MPI libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// MPICH.
    Mpich,
    /// Open MPI.
    OpenMpi,
}

/// An MPI's commands.
#[derive(Debug)]
pub struct Host {
    /// Which MPI it is.
    pub family: Family,
    /// The C compiler.
    pub mpicc: PathBuf,
    /// The Fortran compiler.
    pub mpif90: PathBuf,
    /// The launcher.
    pub mpiexec: PathBuf,
}

/// The MPI that `MPICC` names. Its other commands lie beside that one, with the same suffix.
pub fn host() -> &'static Host {
    static HOST: LazyLock<Host> = LazyLock::new(|| {
        let mpicc = PathBuf::from(std::env::var_os("MPICC").unwrap_or("mpicc".into()));
        let name = mpicc.file_name().expect("MPICC names a command").to_string_lossy();
        let sibling = |command| mpicc.with_file_name(name.replace("mpicc", command));
        let (mpif90, mpiexec) = (sibling("mpif90"), sibling("mpiexec"));
        let version = Outcome::of(Command::new(&mpiexec).arg("--version")).success().stdout;
        let family = if version.contains("HYDRA") { Family::Mpich } else { Family::OpenMpi };
        Host { family, mpicc, mpif90, mpiexec }
    });
    &HOST
}

/// Whether this process runs under `cluster/guest`.
pub(crate) fn is_guest() -> bool {
    std::env::var_os("IN_GUEST").is_some()
}
