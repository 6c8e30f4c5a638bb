//! A build never outlives its choice of MPI.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use adio_tests::{Outcome, adio, library, repository};

/// Like mpi-sys's, this script watches one file, and so nothing else unless the probe says so.
const BUILD_SCRIPT: &str = r#"fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=LIBRARY={}", build_probe_mpi::probe().unwrap().libs[0]);
}"#;

fn cargo(folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(folder).arg("--offline").env_remove("MPI_PKG_CONFIG").env_remove("CRAY_MPICH_DIR");
    cargo
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn relink(link: &Path, target: &Path) {
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    _ = fs::remove_file(link);
    symlink(target, link).unwrap();
}

#[test]
fn mpi_sys_is_built_with_our_probe() {
    let tree = Outcome::of(cargo(repository()).args(["tree", "--package=adio-engine", "--invert=build-probe-mpi"]));
    let tree = tree.success();
    assert!(tree.stdout.contains("adio/probe)") && tree.stdout.contains("mpi-sys"), "{tree}");
}

#[test]
fn the_command_needs_no_mpi() {
    let tree = Outcome::of(cargo(repository()).args(["tree", "--package=adio-cli", "--prefix=none"])).success();
    assert!(tree.stdout.contains("adio-drivers") && !tree.stdout.contains("mpi-sys"), "{tree}");
    assert_eq!(library().parent(), adio().parent());
    let shown = Outcome::of(Command::new(adio()).arg("info")).success().stdout;
    assert!(shown.contains(adio_engine::HOST), "{shown}");
}

#[test]
fn every_way_of_switching_rebuilds() {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    let probe = repository().join("adio/probe");
    let manifest =
        format!("package.name = 'user'\npackage.edition = '2024'\nbuild-dependencies.build-probe-mpi.path = {probe:?}");
    write(&at("user/Cargo.toml"), &manifest);
    write(&at("user/build.rs"), BUILD_SCRIPT);
    write(&at("user/src/main.rs"), r#"fn main() { print!(env!("LIBRARY")) }"#);
    fs::copy(repository().join("Cargo.lock"), at("user/Cargo.lock")).unwrap();
    for mpi in ["one", "two"] {
        write(&at(&format!("{mpi}/bin/mpicc")), &format!("#!/bin/sh\necho cc -l{mpi}\n"));
    }
    let build = |mpicc: &Path, first_in_path: &str| {
        let path = format!("{}:{}", at(first_in_path).display(), std::env::var("PATH").unwrap());
        let mut cargo = cargo(&at("user"));
        Outcome::of(cargo.args(["run", "--target-dir=target"]).env("MPICC", mpicc).env("PATH", path)).success()
    };

    assert_eq!(build(&at("one/bin/mpicc"), "").stdout, "one");
    assert_eq!(build(&at("two/bin/mpicc"), "").stdout, "two");
    // As `module load` does.
    assert_eq!(build(Path::new("mpicc"), "one/bin").stdout, "one");
    assert_eq!(build(Path::new("mpicc"), "two/bin").stdout, "two");
    // As `update-alternatives` does, and as a link to a whole installation does.
    relink(&at("bin/mpicc"), &at("alternatives/mpi"));
    for (mpicc, link, within) in [("bin/mpicc", "alternatives/mpi", "/bin/mpicc"), ("current/bin/mpicc", "current", "")]
    {
        for mpi in ["one", "two"] {
            relink(&at(link), &at(&format!("{mpi}{within}")));
            assert_eq!(build(&at(mpicc), "").stdout, mpi, "through {link}");
        }
    }
    let unchanged = build(&at("current/bin/mpicc"), "");
    assert!(!unchanged.stderr.contains("Compiling"), "{unchanged}");
}
