//! Finds the MPI library for a build script.
//!
//! This stands in for rsmpi's crate of the same name, which tells cargo nothing of how the library was chosen, so that
//! a build for one MPI outlives a switch to another.

mod watch;

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

/// How to compile and link against an MPI library.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Library {
    /// Always `None`, which selects the system's C compiler: conda's wrappers name a compiler that may be missing.
    pub mpicc: Option<String>,
    /// The libraries to link.
    pub libs: Vec<String>,
    /// Where the libraries are.
    pub lib_paths: Vec<PathBuf>,
    /// Where the headers are.
    pub include_paths: Vec<PathBuf>,
    /// The library's version, where pkg-config gives one.
    pub version: String,
}

/// Finds the library named by `MPI_PKG_CONFIG`, `CRAY_MPICH_DIR` or `MPICC`, in that order, or else by `mpicc`.
///
/// A choice that does not work is an error: it never falls back to another MPI.
pub fn probe() -> Result<Library, Vec<Box<dyn Error>>> {
    let cray_package = || Some(format!("{}/lib/pkgconfig/mpich.pc", watch::variable("CRAY_MPICH_DIR")?));
    let library = match watch::variable("MPI_PKG_CONFIG").or_else(cray_package) {
        Some(package) => ask_pkg_config(&package),
        None => ask_wrapper(&watch::variable("MPICC").unwrap_or_else(|| "mpicc".into())),
    };
    let library = library.map_err(|reason| vec![reason.into()])?;
    library.include_paths.iter().for_each(|folder| watch::file(&folder.join("mpi.h")));
    Ok(library)
}

fn ask_pkg_config(package: &str) -> Result<Library, String> {
    let found = pkg_config::Config::new().cargo_metadata(false).env_metadata(true).probe(package);
    let pkg_config::Library { libs, link_paths, include_paths, version, .. } =
        found.map_err(|error| format!("pkg-config does not know the MPI package {package}: {error}"))?;
    Ok(Library { mpicc: None, libs, lib_paths: link_paths, include_paths, version })
}

fn ask_wrapper(name: &str) -> Result<Library, String> {
    let wrapper = locate(name).ok_or_else(|| {
        format!("cannot find the MPI compiler wrapper {name}: install MPICH or Open MPI, or set MPICC to its mpicc")
    })?;
    watch::program(&wrapper);
    let shown = Command::new(&wrapper).arg("-show").output().map_err(|error| format!("cannot run {name}: {error}"))?;
    let library = parse_command(&String::from_utf8_lossy(&shown.stdout));
    if !shown.status.success() || library.libs.is_empty() {
        let complaint = String::from_utf8_lossy(&shown.stderr);
        return Err(format!("{name} is not an MPI compiler wrapper: `{name} -show` names no library\n{complaint}"));
    }
    Ok(library)
}

fn locate(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Path::new(name).is_file().then(|| name.into());
    }
    env::split_paths(&watch::variable("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

fn parse_command(command: &str) -> Library {
    let mut library = Library { version: "unknown".into(), ..Library::default() };
    let mut words = shlex::Shlex::new(command);
    while let Some(word) = words.next() {
        let Some((flag @ ("-I" | "-L" | "-l"), attached)) = word.split_at_checked(2) else { continue };
        let value = if attached.is_empty() { words.next().unwrap_or_default() } else { attached.into() };
        match flag {
            "-I" => library.include_paths.push(value.into()),
            "-L" => library.lib_paths.push(value.into()),
            _ => library.libs.push(value),
        }
    }
    library
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_may_be_quoted_or_stand_apart_from_their_values() {
        let library = parse_command("cc -I\"/my mpi/include\" -pthread -L /lib/mpi -Wl,-rpath -Wl,/x -lmpi -l pmix\n");
        assert_eq!(library.include_paths, [Path::new("/my mpi/include")]);
        assert_eq!(library.lib_paths, [Path::new("/lib/mpi")]);
        assert_eq!(library.libs, ["mpi", "pmix"]);
    }

    #[test]
    fn a_program_that_is_no_wrapper_is_refused() {
        assert!(ask_wrapper("/no/such/mpicc").unwrap_err().contains("cannot find"));
        assert!(ask_wrapper("true").unwrap_err().contains("not an MPI compiler wrapper"));
    }
}
