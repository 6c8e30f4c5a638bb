//! The README's three programs write the same matrix.

use adio_tests::{Job, Program, repository};

#[path = "../../examples/columns.rs"]
mod columns;
#[path = "../released/columns.rs"]
mod released_columns;

#[track_caller]
fn assert_matrix(job: &Job) {
    let matrix = [0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32].map(|element| f64::from(element).to_ne_bytes());
    assert_eq!(std::fs::read(job.folder().join("matrix.bin")).unwrap(), matrix.concat());
}

#[test]
fn the_readme_shows_these_programs() {
    let read = |name: &str| std::fs::read_to_string(repository().join(name)).unwrap();
    for (language, ending) in [("c", "c"), ("python", "py"), ("rust", "rs")] {
        let code = read(&format!("examples/columns.{ending}")).replace("pub(crate) fn main", "fn main");
        assert!(read("README.md").contains(&format!("```{language}\n{code}```")), "README.md needs:\n{code}");
    }
}

#[test]
fn in_c() {
    let job = Job::new(3);
    job.run(Program::c(repository().join("examples/columns.c")).build(), &[]).success();
    assert_matrix(&job);
}

#[test]
#[cfg(openmpi)] // Debian builds mpi4py for Open MPI alone.
fn in_python() {
    let job = Job::new(3);
    job.run("/usr/bin/python3", &[repository().join("examples/columns.py").to_str().unwrap()]).success();
    assert_matrix(&job);
}

#[test]
fn in_rust() {
    let job = Job::new(3).without_preload();
    job.run_body(|| columns::main().unwrap());
    assert_matrix(&job);
}

#[test]
fn in_rust_as_released() {
    let job = Job::new(3).without_preload();
    job.run_body(|| released_columns::main().unwrap());
    assert_matrix(&job);
}
