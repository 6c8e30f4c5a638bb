//! Runs the cases in `programs/cases`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use adio_tests::{Job, Outcome, Program, repository};

pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folders = ["", "support"].map(|folder| repository().join("tests/programs/cases").join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let mut sources: Vec<_> = files.filter(|file| file.extension().is_some_and(|ending| ending == "c")).collect();
    sources.sort();
    // Constructors register the cases, and the finalize topic needs them in their order in the file.
    sources.retain(|source| !source.ends_with("main.c"));
    Program::c("cases/support/main.c").flags(sources).flags(["-fno-toplevel-reorder"]).build()
});

/// Asserts that the cases of `topic`, or of several with commas between, pass, each in a folder of its name in the job's folder.
#[track_caller]
pub fn pass(job: &Job, topic: &str) -> Outcome {
    pass_in(&job.folder(), job, topic)
}

/// The same, with the cases' folders in `folder`.
#[track_caller]
pub fn pass_in(folder: &Path, job: &Job, topic: &str) -> Outcome {
    job.run(&*PROGRAM, &[folder.to_str().unwrap(), topic]).success()
}

/// The same for one case of the topic.
#[track_caller]
pub fn pass_one(job: &Job, topic: &str, case: &str) -> Outcome {
    pass_one_in(&job.folder(), job, topic, case)
}

/// The same, with the case's folder in `folder`.
#[track_caller]
pub fn pass_one_in(folder: &Path, job: &Job, topic: &str, case: &str) -> Outcome {
    job.run(&*PROGRAM, &[folder.to_str().unwrap(), topic, case]).success()
}

/// Turns on the coherent cache.
pub fn cached(job: Job) -> Job {
    job.hint("adio_cache", "enable")
}

/// A cache that flushes only when it must. That shows every fault of coherence, where a quick flush may hide it.
pub fn lazily_cached(job: Job) -> Job {
    cached(job).hint("adio_cache_flush", "onclose")
}

/// Makes every collective call use two-phase I/O.
pub fn two_phase(job: Job) -> Job {
    job.hint("romio_cb_write", "enable").hint("romio_cb_read", "enable")
}
