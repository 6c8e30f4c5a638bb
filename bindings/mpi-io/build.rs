//! Links the host MPI, finds out which optional functions it has, and gives the library its soname.

use std::error::Error;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, io};

#[path = "../../adio/engine/link.rs"]
mod link;

const SONAME: &str = "libadio_mpi.so.0";
/// Each becomes `cfg(host_has = "…")` if the host declares it.
const OPTIONAL: [&str; 3] = ["MPI_File_toint", "MPI_Request_get_status_all", "MPIX_File_create_errhandler_x"];

fn main() -> Result<(), Box<dyn Error>> {
    link::main();

    println!("cargo::rerun-if-changed=include/adio_mpi.h");
    let host = build_probe_mpi::probe().map_err(|mut reasons| reasons.remove(0))?;
    let header = cc::Build::new().includes(&host.include_paths).file("include/adio_mpi.h").try_expand()?;
    let header = String::from_utf8_lossy(&header);
    for function in OPTIONAL {
        println!("cargo::rustc-check-cfg=cfg(host_has, values(\"{function}\"))");
        if header.contains(function) {
            println!("cargo::rustc-cfg=host_has=\"{function}\"");
        }
    }

    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{SONAME}");
    // A program linked in the build folder asks the loader for the soname, and cargo makes no file of that name.
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(|build| build.parent());
    match profile.map(|profile| symlink("libadio_mpi.so", profile.join(SONAME))) {
        Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(()),
    }
}
