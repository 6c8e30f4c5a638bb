//! `make demo`, and `make install` and `make dist` used from outside the checkout. `make test-install` covers their builds.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use adio_tests::{Job, Outcome, Program, adio, coll_perf, host, library, repository};
use tempfile::TempDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn make(target: &str, variables: &[(&str, &Path)]) {
    let built = [library(), coll_perf(), adio()].map(|file| file.parent().unwrap());
    let common = [("BUILT", built[0]), ("MPICC", &host().mpicc)];
    let assignments = variables.iter().chain(&common).map(|(name, value)| format!("{name}={}", value.display()));
    Outcome::of(Command::new("make").current_dir(repository()).env_remove("MAKEFLAGS").arg(target).args(assignments))
        .success();
}

fn installed() -> TempDir {
    let prefix = TempDir::new().unwrap();
    make("install", &[("PREFIX", prefix.path())]);
    prefix
}

/// Without cargo's search path, which leads into the checkout.
fn job() -> Job {
    Job::new(2).without_preload().env("LD_LIBRARY_PATH", "")
}

/// Runs `script` with the module in `modules` loaded.
fn with_module(modules: &Path, script: &str) -> String {
    let script = format!("set -e; eval \"$(modulecmd bash load adio)\"; {script}");
    let mut bash = Command::new("bash");
    bash.current_dir("/").env_remove("MANPATH").env("MODULEPATH", modules).args(["-c", &script]);
    let outcome = Outcome::of(&mut bash).success();
    assert_eq!(outcome.stderr, "", "{outcome}");
    outcome.stdout
}

#[test]
fn the_demo_compares_the_three_layers() {
    let job = job();
    // A job's variables keep the traffic in shared memory.
    let launcher = job.command("true");
    let mut make = Command::new("timeout");
    make.args(["120", "make", "demo"]).current_dir(repository());
    make.arg(format!("DEMO_ARGS=--compare --size 16 --rounds 1 -fname '{}/array'", job.folder().display()));
    make.arg(format!("BUILT={}", coll_perf().parent().unwrap().display())).env("MPICC", &host().mpicc);
    make.envs(launcher.get_envs().filter_map(|(name, value)| Some((name, value?)))).env_remove("MAKEFLAGS");
    let outcome = Outcome::of(&mut make).success();
    assert_eq!(crate::coll_perf::labels(&outcome), ["the host's MPI-IO", "adio", "adio with the cache"]);
}

#[test]
fn the_flags_link_c_and_fortran() {
    let prefix = installed();
    let flags = with_module(&prefix.path().join("share/modulefiles"), "pkg-config --cflags --libs adio");
    for (compiler, source) in [(&host().mpicc, "flush.c"), (&host().mpif90, "linked.f90")] {
        let job = job().env("ADIO_STATS", "1");
        let mut compile = Command::new(compiler);
        compile
            .current_dir(job.folder())
            .arg("-Wl,--as-needed")
            .arg(repository().join("tests/programs/site").join(source));
        Outcome::of(compile.args(flags.split_whitespace())).success();
        let outcome = job.run("./a.out", &[]).success();
        assert!(outcome.stderr.contains("2 calls, 8 B"), "{outcome}");
    }
}

#[test]
fn the_library_has_a_soname_and_a_path_to_its_mpi() {
    let prefix = installed();
    let headers =
        Outcome::of(Command::new("objdump").arg("-p").arg(prefix.path().join("lib/libadio_mpi.so"))).success();
    let entries = |tag| headers.stdout.lines().filter_map(move |line| line.trim().strip_prefix(tag)).map(str::trim);
    assert_eq!(Vec::from_iter(entries("SONAME")), ["libadio_mpi.so.0"]);
    let mut folders = entries("RUNPATH").flat_map(|path| path.split(':'));
    // Debian's MPICH lies in a folder that the loader searches anyway.
    assert_eq!(folders.any(|folder| Path::new(folder).join("libmpi.so").exists()), cfg!(openmpi), "{headers}");
}

#[test]
fn a_staged_installation_has_its_manual_and_knows_nothing_of_the_stage() {
    let (stage, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let prefix = home.path().join("adio");
    make("install", &[("DESTDIR", stage.path()), ("PREFIX", &prefix)]);
    assert!(!prefix.exists());
    fs::rename(stage.path().join(prefix.strip_prefix("/").unwrap()), &prefix).unwrap();

    // A site copies the module file into its own tree.
    let modules = home.path().join("modules");
    fs::create_dir(&modules).unwrap();
    fs::copy(prefix.join("share/modulefiles/adio").join(VERSION), modules.join("adio")).unwrap();
    assert_eq!(with_module(&modules, "adio --version"), format!("adio {VERSION}\n"));

    let pages = with_module(
        &modules,
        "for page in adio adio-run adio-hints.7 MPIX_File_iflush MPIX_File_iprefetch; do man --warnings $page; done",
    );
    for words in ["adio-cache(1)", "--hints-file", "ind_rd_buffer_size", "adio_mpi.h"] {
        assert!(pages.contains(words), "{words} is not in:\n{pages}");
    }
    let complete = "source $ADIO_ROOT/share/bash-completion/completions/adio.bash; COMP_WORDS=(adio run --ca); COMP_CWORD=2; \
        _adio adio --ca run; echo $COMPREPLY";
    assert_eq!(with_module(&modules, complete), "--cache\n");
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    let folder = TempDir::with_prefix("with a blank ").unwrap();
    make("dist", &[("DIST", folder.path())]);
    let tarball = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    assert!(tarball.to_str().unwrap().contains(if cfg!(mpich) { "-mpich-" } else { "-openmpi-" }), "{tarball:?}");
    Outcome::of(Command::new("tar").current_dir(&folder).arg("-xf").arg(&tarball)).success();
    let root = PathBuf::from(tarball.to_str().unwrap().strip_suffix(".tar.gz").unwrap());

    let program = Program::c("site/checkpoints.c").build();
    let arguments = ["run", "--cache", "--stats", program.to_str().unwrap(), "out"];
    let outcome = job().run(root.join("bin/adio"), &arguments).success();
    assert!(outcome.stdout.contains("adio_cache=enable") && outcome.stderr.contains("2 MiB flushed"), "{outcome}");

    job().run(root.join("bin/coll_perf"), &["--help"]).success();
    assert_eq!(
        with_module(&root.join("share/modulefiles"), "command -v adio").trim_end(),
        root.join("bin/adio").to_str().unwrap()
    );
}
