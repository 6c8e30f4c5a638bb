//! Libraries that programs really use, unchanged. Debian builds HDF5 for both MPIs and the others for Open MPI.

use std::fs;
use std::path::{Path, PathBuf};

use adio_tests::{Job, Outcome, Program, host, pkg_config};
use tempfile::TempDir;

use crate::cases::{cached, lazily_cached};

/// Asserts that adio serves `client.dat` in `run`. The tripwire would miss a client that fell back on POSIX calls.
pub fn assert_served(job: Job, run: impl FnOnce(&Job) -> Outcome) {
    let folder = TempDir::new().unwrap();
    let statistics = folder.path().join("statistics");
    let outcome = run(&job.env("ADIO_STATS", &statistics));
    assert!(outcome.warnings().is_empty(), "{outcome}");
    assert!(fs::read_to_string(&statistics).unwrap().contains("client.dat"), "adio did not serve {outcome}");
}

/// Writes through adio and reads through the host's MPI-IO, the reverse, and both through the cache.
fn crosses(program: &Path, script: &[&str]) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("client.dat");
    let run = |job: &Job, action| -> Outcome {
        job.run(program, &[script, &[action, file.to_str().unwrap()]].concat()).success()
    };
    let served = |job: Job, action| assert_served(job, |job| run(job, action));
    let hosts_own = Job::new(3).without_preload();

    run(&hosts_own, "write");
    served(Job::new(3), "read");
    served(cached(Job::new(3).nodes(2)), "read");
    for job in [Job::new(3), cached(Job::new(3)), lazily_cached(Job::new(3)), lazily_cached(Job::new(3).nodes(2))] {
        fs::write(&file, "an earlier file").unwrap();
        served(job, "write");
        run(&hosts_own, "read");
    }
}

/// The prefix of an MPI that has its own clients.
fn prefix() -> Option<&'static Path> {
    cfg!(feature = "clients-beside-mpi").then(|| host().mpicc.ancestors().nth(2).expect("MPICC is PREFIX/bin/mpicc"))
}

/// The MPI's wrapper finds a `library` in its own prefix. Debian's takes the flags of its package.
fn in_c(source: &str, library: &str, debians: impl FnOnce() -> Vec<String>) -> PathBuf {
    let flags = prefix().map_or_else(debians, |_| vec![format!("-l{library}")]);
    Program::c(Path::new("clients").join(source)).flags(flags).build()
}

pub fn hdf5_client() -> PathBuf {
    in_c("hdf5.c", "hdf5", || pkg_config(if cfg!(mpich) { "hdf5-mpich" } else { "hdf5-openmpi" }))
}

#[cfg(any(openmpi, feature = "clients-beside-mpi"))]
pub fn pnetcdf_client() -> PathBuf {
    in_c("pnetcdf.c", "pnetcdf", || pkg_config("pnetcdf"))
}

#[test]
fn hdf5() {
    crosses(&hdf5_client(), &[]);
}

#[cfg(any(openmpi, feature = "clients-beside-mpi"))]
mod built_for_open_mpi {
    use std::process::Command;

    use super::*;

    fn in_python(script: &str) {
        let script = adio_tests::repository().join("tests/programs/clients").join(script);
        // Debian's modules belong to Debian's Python. With `-m mpi4py` an exception ends all ranks.
        crosses(&prefix().unwrap_or("/usr".as_ref()).join("bin/python3"), &["-m", "mpi4py", script.to_str().unwrap()]);
    }

    #[test]
    fn pnetcdf() {
        crosses(&pnetcdf_client(), &[]);
    }

    #[test]
    fn netcdf4() {
        // Debian's pkg-config file names the wrong folder for the headers.
        let debians = || {
            let prefix =
                Outcome::of(Command::new("pkg-config").args(["--variable=prefix", "netcdf-mpi"])).success().stdout;
            [vec![format!("-I{}/include", prefix.trim())], pkg_config("netcdf-mpi")].concat()
        };
        crosses(&in_c("netcdf4.c", "netcdf", debians), &[]);
    }

    #[test]
    fn h5py() {
        in_python("with_h5py.py");
    }

    #[test]
    fn mpi4py() {
        in_python("with_mpi4py.py");
    }
}
