//! Compiles the constants of the host MPI, and tells this package and its dependents which host it is.

use std::path::{Path, PathBuf};
use std::{env, process};

#[path = "link.rs"]
#[expect(dead_code, reason = "its `main` is for dependent packages")]
mod link;

const SOURCES: [&str; 2] = ["src/ffi/constants.c", "src/datatype/predefined.c"];
const HOST_QUERY: &str = "src/ffi/host.c";

fn main() {
    for file in SOURCES.iter().chain([&HOST_QUERY]) {
        println!("cargo::rerun-if-changed={file}");
    }
    let library = build_probe_mpi::probe().unwrap_or_else(|reasons| fail(&reasons[0].to_string()));
    let mut compiler = cc::Build::new();
    compiler.includes(&library.include_paths).warnings_into_errors(true);

    let expanded = compiler.clone().file(HOST_QUERY).expand();
    let expanded = String::from_utf8_lossy(&expanded);
    // The preprocessor may break the line up with line markers.
    let description = expanded.rsplit("adio_host").next().unwrap_or_default().lines();
    let words: Vec<_> = description.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect();
    let (family, standard, version, host) = match words[..] {
        ["mpich", standard, version] => ("mpich", standard, version.trim_matches('"').to_owned(), "MPICH"),
        ["openmpi", standard, major, minor, patch] => {
            ("openmpi", standard, format!("{major}.{minor}.{patch}"), "Open MPI")
        }
        _ => fail("this MPI is neither MPICH, nor derived from it, nor Open MPI"),
    };
    println!("cargo::rustc-env=ADIO_HOST={host} {version}");
    println!("cargo::rustc-env=ADIO_HOST_VERSION={version}");
    compiler.files(SOURCES).compile("adio_constants");

    let large_count = standard.parse().is_ok_and(|standard: u32| standard >= 4);
    let cfgs = if large_count { format!("{family},large_count") } else { family.to_owned() };
    let folders = library.lib_paths.iter().filter(|folder| !is_system_folder(folder));
    let rpath = folders.map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(":");
    link::emit(&cfgs, &rpath);
    println!("cargo::metadata=cfgs={cfgs}");
    println!("cargo::metadata=rpath={rpath}");
}

/// Whether the loader searches `folder` anyway. In an rpath it would hide the libraries that a site prefers.
fn is_system_folder(folder: &Path) -> bool {
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::var("CARGO_CFG_TARGET_ARCH").unwrap_or_default());
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64", &multiarch].map(PathBuf::from).iter().any(|system| system == folder)
}

fn fail(reason: &str) -> ! {
    eprintln!("{reason}");
    process::exit(1)
}
