//! What runs under ROMIO or OMPIO runs under adio: programs that bend the standard, poor systems, and GPUs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use adio_tests::{Job, Outcome, Program, SlowFs};

use crate::cases::{cached, lazily_cached, pass, pass_one_in, two_phase};

#[test]
fn habits() {
    let relaxed = Job::new(2).nodes(2).hint("adio_cache", "relaxed");
    let on_two_nodes = lazily_cached(two_phase(Job::new(3).nodes(2)));
    for job in [Job::new(2), Job::new(3), cached(Job::new(2)), lazily_cached(Job::new(3)), on_two_nodes, relaxed] {
        let outcome = pass(&job, "habits");
        assert!(outcome.warnings().is_empty(), "{outcome}");
    }
}

#[test]
fn resources() {
    pass(&Job::new(2), "resources");
    for job in [Job::new(2), lazily_cached(Job::new(2).nodes(2))] {
        let store = SlowFs::mount(1000, 0);
        pass_one_in(&store.path(), &job, "resources", "close_without_a_spare_descriptor");
    }
}

#[test]
fn conversions_in_pieces() {
    pass(&two_phase(Job::new(2).nodes(2)), "staging");
}

#[test]
fn buffers_on_a_gpu() {
    let runtimes = [
        ("libcuda.so.1", "-DCUDA", two_phase(Job::new(2))),
        ("libamdhip64.so.6", "-DHIP", cached(Job::new(2).nodes(2))),
    ];
    for (name, flag, job) in runtimes {
        let runtime = job.folder().join(name);
        fs::copy(Program::plain_c("gpu/stand_in.c").flags([flag]).shared().build(), &runtime).unwrap();
        pass(&job.env("GPU_RUNTIME", runtime), "gpu");
    }
}

#[test]
fn a_poor_system() {
    // UCX and Open MPI would take `madvise` for themselves.
    let job = Job::new(1).env("UCX_MEM_EVENTS", "no").env("OMPI_MCA_memory", "^patcher");
    job.unprivileged().run(Program::c("habits/poor_system.c").flags(["-rdynamic"]).build(), &[]).success();
}

/// Runs the mismatches until standard error has had each of the `expected` lines, and ends the job.
fn watch(job: Job, expected: &[String]) {
    let job = job.env("ADIO_WATCHDOG", "0.3").env("ADIO_PROGRESS_THREAD", "1");
    let mut launcher = job
        .command(Program::c("habits/mismatches.c").build())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut missing, mut said) = (expected.to_vec(), Vec::new());
    let mut lines = BufReader::new(launcher.stderr.take().unwrap()).lines().map(Result::unwrap);
    while let Some(line) = (!missing.is_empty()).then(|| lines.next()).flatten() {
        if line.contains("late: rank 0 has been in MPI_File_sync") {
            fs::write(job.folder().join("reported"), "").unwrap();
        }
        missing.retain(|expected| *expected != line);
        said.push(line);
    }
    Outcome::of(Command::new("kill").arg(launcher.id().to_string()));
    lines.for_each(drop);
    launcher.wait().unwrap();
    assert!(missing.is_empty(), "{missing:#?} is not among {said:#?}");
}

fn complaints(awaited: impl Fn(usize, &str) -> String) -> Vec<String> {
    let complaint = |file, rank, call, awaited: &str| {
        format!(
            "adio: warning: {file}: rank {rank} has been in MPI_File_{call} for over 0.3 s, and waits for {awaited}"
        )
    };
    let waits = [
        ("late", 0, "sync", ""),
        ("uneven", 0, "write_at_all", "close"),
        ("uneven", 1, "close", "write_at_all"),
        ("info", 0, "set_info", "read_all"),
        ("info", 1, "read_all", "set_info"),
        ("request", 0, "iwrite_all", ""),
    ];
    let others = [
        complaint("alone", 0, "open", "the rest of its communicator, with ranks 1-7"),
        "the late rank has come".into(),
    ];
    waits
        .map(|(file, rank, call, other)| complaint(file, rank, call, &awaited(1 - rank, other)))
        .into_iter()
        .chain(others)
        .collect()
}

#[test]
fn the_watchdog_names_the_ranks_of_its_node() {
    let awaited = |rank, call: &str| match call {
        "" => format!("rank {rank} to make the same call"),
        call => format!("rank {rank}, which is in MPI_File_{call} instead"),
    };
    watch(Job::new(8), &complaints(awaited));
}

#[test]
fn the_watchdog_speaks_between_nodes_where_the_host_would_abort() {
    watch(Job::new(8).nodes(2), &complaints(|rank, _| format!("the other nodes, with rank {rank}")));
}
