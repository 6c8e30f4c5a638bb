//! The `deeper` driver, on a stand-in for BeeGFS's cache library.

use std::fs;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use adio_tests::{Job, Outcome, Program, adio, coll_perf};
use tempfile::TempDir;

use crate::cases::{pass, pass_one};
use crate::checkpoints::{KIB, generation, steps_program};
use crate::model::seeded;

/// A job whose folder is the global one, and whose nodes have their caches in their `TMPDIR`.
struct Rig {
    job: Job,
    /// The library, and its log.
    install: TempDir,
}

impl Rig {
    fn new(job: Job) -> Self {
        let install = TempDir::new().unwrap();
        let library = Program::plain_c("drivers/deeper_stand_in.c").shared().build();
        symlink(library, install.path().join("libbeegfs-deeper.so")).unwrap();
        let job = environment(install.path(), &job).into_iter().fold(job, |job, (name, value)| job.env(name, value));
        Self { job: job.env("KIB", KIB.to_string()), install }
    }

    fn lazy(job: Job) -> Self {
        Self::new(job.hint("adio_cache_flush", "onclose"))
    }

    fn take(&self, steps: &str) -> Outcome {
        self.job.run(steps_program(), &steps.split(' ').collect::<Vec<_>>())
    }

    fn adio(&self, node: usize, arguments: &str) -> Outcome {
        let mut command = Command::new("timeout");
        command.arg("100").arg(adio()).args(arguments.split(' ')).current_dir(self.job.folder());
        Outcome::of(command.envs(environment(self.install.path(), &self.job)).env("TMPDIR", &self.job.tmpdirs()[node]))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.job.folder().join(name)
    }

    /// The bytes of `name` that the daemon was asked to flush.
    fn submitted(&self, name: &str) -> usize {
        let log = fs::read_to_string(self.install.path().join("log")).unwrap_or_default();
        log.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<usize>().ok()).sum()
    }

    #[track_caller]
    fn assert_caches_are_empty(&self) {
        let found = Outcome::of(
            Command::new("find").args(self.job.tmpdirs()).args(["-type", "f", "-not", "-path", "*/ompi.*"]),
        );
        assert_eq!(found.stdout, "");
    }
}

fn environment(install: &Path, job: &Job) -> [(&'static str, PathBuf); 3] {
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = std::env::join_paths([install.into()].into_iter().chain(std::env::split_paths(&inherited)));
    let global = job.folder().canonicalize().unwrap();
    [("LD_LIBRARY_PATH", folders.unwrap().into()), ("DEEPER_GLOBAL", global), ("DEEPER_LOG", install.join("log"))]
}

#[track_caller]
fn assert_has(outcome: &Outcome, words: &str) {
    assert!(outcome.stdout.contains(words) || outcome.stderr.contains(words), "no `{words}`: {outcome}");
}

#[test]
fn it_passes_the_behaviour_suite() {
    let rig = Rig::new(Job::new(1));
    assert_has(&rig.adio(0, "check deeper:.").success(), "ok      a_flushed_range");
    rig.assert_caches_are_empty();
}

#[test]
fn coll_perf_writes_four_files_in_a_row_through_the_daemon() {
    const BYTES: usize = 64 * 64 * 64 * 4;
    for (nodes, more) in [(1, "--nonblocking"), (2, "--hint=adio_cache_close=deferred")] {
        let rig = Rig::new(Job::new(2).nodes(nodes).without_preload());
        fs::create_dir_all(rig.path("a/b")).unwrap();
        let line = format!("-fname deeper:a/b/data --size 64 --grid 2x1x1 --files 4 --rounds 1 {more}");
        let outcome = rig.job.run(coll_perf(), &line.split(' ').collect::<Vec<_>>()).success();
        assert!(outcome.warnings().is_empty(), "{outcome}");
        assert_eq!([0, 1, 2, 3].map(|number| rig.submitted(&format!("data.{number}"))), [BYTES; 4]);
        rig.assert_caches_are_empty();
    }
}

#[test]
fn no_poll_blocks_and_a_failed_flush_is_made_up_for() {
    let rig = Rig::lazy(Job::new(2));
    rig.job.run(Program::c("drivers/flush_user.c").build(), &["deeper:", "."]).success();
    rig.assert_caches_are_empty();
}

#[test]
fn the_models_hold() {
    let job =
        |nodes, seed| seeded(Job::new(3).nodes(nodes), seed).hint("adio_driver", "deeper").env("MODEL_STEPS", "40");
    let with_long_runs = |job: Job| job.env("MODEL_BYTES", "1000000").env("MODEL_GRAIN", "30011");
    for (rig, topics) in [
        (Rig::lazy(job(1, 1)), "model,end_of_file"),
        (Rig::new(with_long_runs(job(1, 2)).hint("adio_cache_size", "256k")), "model"),
        (Rig::lazy(job(2, 3).env("MODEL_SYNC", "1")), "model,own_model"),
        (Rig::lazy(with_long_runs(job(2, 4)).hint("adio_cache", "enable")), "model"),
    ] {
        let outcome = pass(&rig.job, topics);
        assert!(outcome.warnings().is_empty(), "{outcome}");
        rig.assert_caches_are_empty();
    }
}

#[test]
fn a_second_open_meets_the_first() {
    for job in [Job::new(2), Job::new(2).nodes(2).hint("adio_cache", "enable")] {
        let rig = Rig::lazy(job.hint("adio_driver", "deeper"));
        for case in ["second_open_overwrites", "second_open_reads_measures_and_cuts"] {
            pass_one(&rig.job, "second_opens", case);
        }
    }
}

#[test]
fn what_is_missing_fails_the_open_and_leaves_no_file() {
    let (rig, outside) = (Rig::new(Job::new(2)), TempDir::new().unwrap());
    fs::write(rig.path("data.dead"), "").unwrap();
    assert_has(&rig.take("open deeper:data").failure(), "beegfs-deeper-cached, does not answer");
    symlink(outside.path(), rig.path("away")).unwrap();
    assert_has(&rig.take("open deeper:away/data").failure(), "is outside the global folder");
    fs::remove_file(rig.install.path().join("libbeegfs-deeper.so")).unwrap();
    assert_has(&rig.take("open deeper:data").failure(), "libbeegfs-deeper.so: cannot open shared object file");
    assert!(!rig.path("data").exists() && !rig.path("away/data").exists());
}

#[test]
fn a_daemon_that_dies_fails_the_close_and_loses_nothing() {
    let rig = Rig::lazy(Job::new(2));
    assert_has(&rig.take("open deeper:data write 1 put data.dead . close").failure(), "does not answer");
    assert_has(&rig.adio(0, "cache status data").failure(), "run `adio cache flush FILE` there");
    rig.adio(0, "cache flush data").success();
    assert_eq!(generation(rig.path("data")), Some(1));
    rig.assert_caches_are_empty();
}

#[test]
fn a_daemon_that_forgets_a_range_loses_nothing() {
    let rig = Rig::new(Job::new(2));
    rig.take("open deeper:data write 1 sync put data.forget . write 2 close").success();
    assert_eq!(generation(rig.path("data")), Some(2));

    // Also where only the start of the range is new.
    fs::File::options().write(true).open(rig.path("data")).unwrap().write_all_at(b"older", 0).unwrap();
    rig.take("open deeper:data write 2 close").success();
    assert_eq!(generation(rig.path("data")), Some(2));
}

#[test]
fn a_failure_in_the_background_or_after_the_close_is_reported() {
    let rig = Rig::new(Job::new(2));
    let outcome =
        rig.take("open deeper:data put data.fail . write 1 pause 500 rename data.fail was.fail sync").failure();
    assert!(outcome.stdout.contains("No space left") && !outcome.warnings().is_empty(), "{outcome}");
    assert_eq!(generation(rig.path("data")), Some(1));

    let rig = Rig::lazy(Job::new(2).hint("adio_cache_close", "deferred"));
    let outcome = rig.take("open deeper:data put data.fail . write 2 close put closed .").failure();
    assert!(rig.path("closed").exists() && outcome.stderr.contains("after close, cannot flush"), "{outcome}");
    assert_has(&rig.take("load deeper:data").success(), "generation 2");
}

#[test]
fn a_failure_after_the_close_fails_an_open_without_the_prefix_too() {
    let rig = Rig::lazy(Job::new(2).hint("adio_cache_close", "deferred"));
    let outcome = rig.take("open deeper:data put data.fail . write 1 close open data close").failure();
    assert!(outcome.stdout.contains("after close, cannot flush"), "{outcome}");
    assert_has(&rig.take("load data").success(), "generation 1");
}

#[test]
fn where_enable_is_refused_nothing_is_held_back() {
    let job = Job::new(4).nodes(2).hint("adio_driver", "deeper").hint("adio_cache", "enable");
    let rig = Rig::lazy(job.env("ROMIO_PRINT_HINTS", "1"));
    // However the ranks are dealt to the nodes, those share the files of one of these.
    let outcomes = ["a_file_for_each_pair", "a_file_for_even_and_odd_ranks"].into_iter();
    let mut outcomes = outcomes.map(|case| pass_one(&rig.job, "own_files", case));
    let outcome = outcomes.find(|outcome| outcome.stderr.contains("ignoring adio_cache=enable")).unwrap();
    assert!(outcome.stderr.contains("adio_cache = ") && !outcome.stderr.contains("adio_cache = relaxed"), "{outcome}");
}

#[test]
fn a_rename_and_an_exit_lose_nothing() {
    let rig = Rig::lazy(Job::new(2).nodes(2).hint("adio_cache_close", "deferred"));
    rig.take("open deeper:a write 1 close rename a b open deeper:a write 2 rename a c close").success();
    assert_eq!(["b", "c"].map(|name| generation(rig.path(name))), [Some(1), Some(2)]);
    assert!(!rig.path("a").exists());
    rig.assert_caches_are_empty();

    let rig = Rig::lazy(Job::new(1));
    rig.take("open deeper:data write 3 exit");
    assert_eq!(generation(rig.path("data")), Some(3));
    rig.adio(0, "cache status data").success();
}

#[test]
fn a_killed_jobs_file_is_recovered_or_refused() {
    let rig = Rig::lazy(Job::new(2).nodes(2));
    rig.take("open deeper:next write 1 sync write 2 kill").failure();
    fs::rename(rig.path("next"), rig.path("last")).unwrap();
    assert_eq!(generation(rig.path("last")), Some(1));
    assert_has(&rig.adio(0, "cache flush last").failure(), "the file lacks data");
    // Without the prefix, as another program would.
    assert_has(&rig.take("load last").success(), "generation 2");
    rig.assert_caches_are_empty();
}

#[test]
fn a_dead_jobs_data_does_not_overwrite_a_later_hand() {
    let rig = Rig::lazy(Job::new(2));
    rig.take("open deeper:data write 1 kill").failure();
    let file = fs::File::options().write(true).open(rig.path("data")).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    let outcome = rig.take("open deeper:data read write 2 close load deeper:data").success();
    assert_has(&outcome, "the file was changed after its job ended");
    assert!(outcome.stdout.starts_with("refused: ") && outcome.stdout.ends_with("generation 2\n"), "{outcome}");
    rig.assert_caches_are_empty();
}

#[test]
fn the_daemon_is_kept_from_changing_a_folders_permissions() {
    let rig = Rig::new(Job::new(1));
    for (folder, mode) in [(rig.path("run"), 0o700), (rig.job.tmpdir().join("run"), 0o755)] {
        fs::create_dir(&folder).unwrap();
        fs::set_permissions(folder, fs::Permissions::from_mode(mode)).unwrap();
    }
    assert_has(&rig.take("open deeper:run/data write 1 close").success(), "flushing without BeeGFS's cache daemon");
    assert_eq!((generation(rig.path("run/data")), rig.submitted("data")), (Some(1), 0));
}

#[test]
fn a_node_without_a_cache_writes_straight_to_the_file() {
    let rig = Rig::lazy(Job::new(2).nodes(2));
    fs::create_dir(rig.path("run")).unwrap();
    fs::write(rig.job.tmpdirs()[1].join("run"), "no folder").unwrap();
    let outcome = rig.take("open deeper:run/data write 1 read kill").failure();
    assert_has(&outcome, "cannot cache in BeeGFS's cache");
    assert_eq!(generation(rig.path("run/data")), Some(1));
}
