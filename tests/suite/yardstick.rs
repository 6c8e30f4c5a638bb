//! The program behind `make bench` and `make bench-cluster`, on tiny files. It checks every byte itself.

use std::path::PathBuf;

use adio_tests::{Job, Program, pkg_config, repository};

fn source(name: &str) -> PathBuf {
    repository().join(format!("benchmarks/yardstick/{name}.c"))
}

fn yardstick() -> Program {
    let parts = ["drills", "file_patterns", "files", "measure", "memory_patterns", "overheads", "slab_patterns"];
    Program::c(source("main")).flags(parts.map(source))
}

fn with_client(client: &str, package: &str) -> Program {
    let define = format!("-DWITH_{}", client.to_uppercase());
    yardstick().flags([source(&format!("clients/{client}"))]).flags([define]).flags(pkg_config(package))
}

fn comes_out_right(program: &Program, drill: &str, pattern: &str) {
    let outcome = Job::new(3).run(program.build(), &[drill, pattern, "file", "mib=2", "calls=2"]).success();
    assert!(outcome.stdout.contains("write=") && !outcome.stdout.contains("driver=host"), "{outcome}");
}

#[test]
fn application_patterns_come_out_right_on_three_ranks() {
    for pattern in ["deep", "ragged", "sparse", "ghost", "structs", "flash", "btio", "columns", "boxes", "dealt-rows"] {
        comes_out_right(&yardstick(), "collective", pattern);
    }
    comes_out_right(&yardstick(), "update", "holes");
    comes_out_right(&yardstick(), "turns", "strided");
}

#[test]
fn hdf5_moves_a_slab() {
    comes_out_right(&with_client("hdf5", if cfg!(mpich) { "hdf5-mpich" } else { "hdf5-openmpi" }), "hdf5", "boxes");
}

#[cfg(openmpi)]
#[test]
fn pnetcdf_moves_a_slab() {
    let program = with_client("pnetcdf", "pnetcdf");
    comes_out_right(&program, "pnetcdf", "boxes");
    comes_out_right(&program, "pnetcdf-independent", "dealt-rows");
}

#[test]
fn one_wrong_byte_fails_the_run() {
    let job = Job::new(2).preload(Program::c("benchmarks/spoil_writes.c").shared().build());
    let outcome = job.run(yardstick().build(), &["checkpoints", "block3d", "file", "mib=2", "compute=0"]).failure();
    assert!(outcome.stderr.contains("the file holds wrong bytes"), "{outcome}");
}
