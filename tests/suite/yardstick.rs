//! The program behind `make bench`, on tiny files. It checks every byte itself.

use std::path::PathBuf;

use adio_tests::{Job, Program, repository};

fn yardstick() -> PathBuf {
    let source = |name| repository().join(format!("benchmarks/yardstick/{name}.c"));
    let parts = ["drills", "file_patterns", "files", "measure", "memory_patterns", "overheads"].map(source);
    Program::c(source("main")).flags(parts).build()
}

#[test]
fn application_patterns_come_out_right_on_three_ranks() {
    for pattern in ["deep", "ragged", "sparse", "ghost", "structs", "flash", "btio"] {
        let outcome = Job::new(3).run(yardstick(), &["collective", pattern, "file", "mib=2", "calls=2"]).success();
        assert!(outcome.stdout.contains("read=") && !outcome.stdout.contains("driver=host"), "{outcome}");
    }
}

#[test]
fn one_wrong_byte_fails_the_run() {
    let job = Job::new(2).preload(Program::c("benchmarks/spoil_writes.c").shared().build());
    let outcome = job.run(yardstick(), &["checkpoints", "block3d", "file", "mib=2", "compute=0"]).failure();
    assert!(outcome.stderr.contains("the file holds wrong bytes"), "{outcome}");
}
