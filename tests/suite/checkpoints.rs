//! A checkpoint is whole or refused, whatever befalls its job, its store or one of its nodes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use adio_tests::{Job, Outcome, Program, SlowFs, adio};

pub const KIB: usize = 1536;

pub fn steps_program() -> PathBuf {
    Program::c("cache/steps.c").build()
}

/// Two simulated nodes, whose caches each get a part of every file.
fn cached() -> Job {
    uncached().hint("adio_cache", "enable").hint("cb_buffer_size", "256k")
}

fn uncached() -> Job {
    Job::new(2).nodes(2).env("KIB", KIB.to_string())
}

/// `@` stands for `folder`.
fn take(job: &Job, folder: &Path, steps: &str) -> Outcome {
    let steps: Vec<_> = steps.split(' ').map(|word| word.replace('@', folder.to_str().unwrap())).collect();
    job.run(steps_program(), &steps.iter().map(String::as_str).collect::<Vec<_>>())
}

fn command_on(job: &Job, node: usize, folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg("100").arg(adio()).arg("cache").args(arguments.split(' '));
    command.current_dir(folder).env("TMPDIR", &job.tmpdirs()[node]);
    command
}

fn adio_cache(job: &Job, node: usize, folder: &Path, arguments: &str) -> Outcome {
    Outcome::of(&mut command_on(job, node, folder, arguments))
}

pub fn generation(path: impl AsRef<Path>) -> Option<u64> {
    let bytes = fs::read(path).ok().filter(|bytes| bytes.len() == 1024 * KIB)?;
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
    (0..).zip(&words).all(|(at, word)| *word == words[0] | at).then_some(words[0] >> 40)
}

fn private_folder(job: &Job, node: usize) -> Option<PathBuf> {
    let entries = fs::read_dir(&job.tmpdirs()[node]).unwrap().map(|entry| entry.unwrap().path());
    entries.into_iter().find(|path| path.file_name().unwrap().to_string_lossy().starts_with("adio-cache"))
}

fn wipe(job: &Job, node: usize) {
    fs::remove_dir_all(private_folder(job, node).unwrap()).unwrap();
}

#[track_caller]
fn assert_tidy(job: &Job, folder: &Path, names: &[&str]) {
    assert_eq!([0, 1].map(|node| private_folder(job, node)), [None, None]);
    let mut found: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    found.sort();
    assert_eq!(found, names);
    adio_cache(job, 0, folder, &format!("status {}", names.join(" "))).success();
}

/// Runs `test` on a store with extended attributes, and on one without.
fn on_both_stores(test: impl Fn(&Path)) {
    let (plain, slow) = (tempfile::tempdir().unwrap(), SlowFs::mount(1000, 0));
    test(plain.path());
    test(&slow.path());
}

#[test]
fn a_restart_recovers_a_killed_job_under_the_files_new_name_without_its_hints() {
    on_both_stores(|store| {
        let job = cached().hint("adio_cache_flush", "onclose");
        take(&job, store, "open @/next write 1 kill").failure();
        fs::rename(store.join("next"), store.join("last")).unwrap();
        let status = adio_cache(&job, 0, store, "status last").failure();
        assert!(status.stdout.contains("last: the file lacks data that job steps cached on "), "{status}");
        let restart = take(&uncached(), store, "load @/last").success();
        assert!(restart.stdout == "generation 1\n" && restart.stderr.contains("last: recovered "), "{restart}");
        assert_tidy(&job, store, &["last"]);
    });
}

/// LAMMPS sets the size before each dump. A call to the store would wait behind the flush that the write has started.
#[test]
fn a_cached_write_after_a_change_of_size_does_not_call_the_store() {
    let (store, job) = (SlowFs::mount(1000, 0), cached().hint("adio_cache_flush", "onclose"));
    let switch = format!("put {}", store.backing().join(".fail").display());
    take(&job, &store.path(), &format!("open @/file empty {switch} 5 write 1 {switch} 0 close")).success();
    assert_eq!(generation(store.backing().join("file")), Some(1));
}

#[test]
fn a_file_that_lacks_a_nodes_data_is_refused_until_it_is_taken_over() {
    on_both_stores(|store| {
        let job = cached().hint("adio_cache_flush", "manual");
        take(&job, store, "open @/a write 1 close open @/b write 1 close open @/c write 1 close").success();
        let (lost, aside) = (private_folder(&job, 1).unwrap(), job.folder().join("aside"));
        fs::rename(&lost, &aside).unwrap();

        let refusal = take(&uncached().hint("adio_cache_recover", "refuse"), store, "load @/a").failure();
        assert!(refusal.stdout.starts_with("failed: ") && refusal.stdout.contains("lacks data"), "{refusal}");
        let steps = "load @/a open @/a read write 2 read close open @/b empty close load @/a delete @/c";
        let rerun = take(&uncached(), store, steps).success();
        let advice = format!("run `adio cache flush --path {}` there", job.tmpdirs()[1].display());
        assert!(rerun.stdout.matches(&advice).count() == 2, "{rerun}");
        assert!(rerun.stdout.ends_with("generation 2\ngeneration 2\n"), "{rerun}");
        assert_eq!(rerun.warnings().iter().filter(|warning| warning.contains("giving up data")).count(), 3, "{rerun}");

        fs::rename(&aside, &lost).unwrap();
        assert_eq!(adio_cache(&job, 1, store, "flush").failure().stdout.matches(" stale ").count(), 3);
        assert_eq!((generation(store.join("a")), store.join("b").metadata().unwrap().len()), (Some(2), 0));
        (0..2).for_each(|node| drop(adio_cache(&job, node, store, "discard").success()));
        assert_tidy(&job, store, &["a", "b"]);
    });
}

#[test]
fn lost_data_can_be_ignored_or_given_up() {
    let (job, store) = (cached().hint("adio_cache_flush", "manual"), tempfile::tempdir().unwrap());
    let store = store.path();
    take(&job, store, "open @/file write 1 sync write 2 close").success();
    (0..2).for_each(|node| drop(adio_cache(&job, node, store, "discard file").success()));
    let ignoring = take(&uncached().hint("adio_cache_recover", "ignore"), store, "load @/file").success();
    assert!(ignoring.stdout == "generation 1\n" && ignoring.warnings().len() == 1, "{ignoring}");
    for arguments in ["status file", "flush file", "flush typo", "flush typo --to file", "discard typo", "status typo"]
    {
        adio_cache(&job, 0, store, arguments).failure();
    }
    adio_cache(&job, 0, store, "discard --force file").success();
    adio_cache(&job, 0, store, "flush file").success();
    assert_tidy(&job, store, &["file"]);
}

#[test]
fn a_rename_waits_for_every_nodes_flush() {
    for flush in ["immediate", "manual"] {
        let job = cached().hint("adio_cache_close", "deferred").hint("adio_cache_flush", flush);
        let store = SlowFs::mount(4, 0);
        fs::create_dir(store.path().join("new")).unwrap();
        let steps =
            "open @/next write 1 close rename @/next @/last open @/new/file write 2 close rename @/new @/old kill";
        take(&job, &store.path(), steps).failure();
        assert_eq!(["last", "old/file"].map(|name| generation(store.backing().join(name))), [Some(1), Some(2)]);
    }
}

#[test]
fn a_store_that_is_full_for_a_while_gives_a_warning_and_another_try() {
    let (store, job) =
        (SlowFs::mount(1000, 0), cached().hint("adio_cache_close", "deferred").hint("adio_cache_flush", "onclose"));
    let steps = "put @/.fail 28 open @/../mount/file write 1 close pause 700 put @/.fail 0";
    let outcome = take(&job, &store.backing(), steps).success();
    let warnings = outcome.warnings();
    assert!(
        warnings.len() == 2 && warnings.iter().all(|it| it.contains("No space left") && it.contains("tried again")),
        "{outcome}"
    );
    assert_eq!(generation(store.backing().join("file")), Some(1));
    assert_tidy(&job, &store.path(), &[".fail", "file"]);
}

#[test]
fn a_rename_fails_if_the_flush_keeps_failing() {
    let (store, job) =
        (SlowFs::mount(1000, 0), cached().hint("adio_cache_close", "deferred").hint("adio_cache_flush", "onclose"));
    let steps = "open @/next write 1 close rename @/next @/last put @/../backing/.fail 5 open @/next write 2 close rename @/next @/last";
    let outcome = take(&job, &store.path(), steps).failure();
    assert!(outcome.stdout.contains("failed: rename") && outcome.stderr.contains("not renaming"), "{outcome}");
    store.fail_with(0);
    let restart = take(&job, &store.path(), "load @/last load @/next").success();
    assert_eq!(restart.stdout, "generation 1\ngeneration 2\n");
}

#[test]
fn an_exit_without_finalize_flushes() {
    let job = Job::new(1).env("KIB", KIB.to_string()).hint("adio_cache", "enable").hint("adio_cache_flush", "onclose");
    let (job, store) = (job.hint("adio_cache_close", "deferred"), SlowFs::mount(10, 0));
    take(&job, &store.path(), "open @/closed write 1 close open @/open write 2 exit");
    assert_eq!(["closed", "open"].map(|name| generation(store.backing().join(name))), [Some(1), Some(2)]);
    adio_cache(&job, 0, &store.path(), "status closed open").success();
}

#[test]
fn a_manual_flush_waits_for_the_job_and_goes_in_any_order() {
    let (job, store) = (cached().hint("e10_cache_flush_flag", "flush_none"), SlowFs::mount(1000, 0));
    let (store, gate) = (&store.path(), job.folder().join("gate"));
    // The job's second `put` blocks until somebody reads this.
    nix::unistd::mkfifo(&gate.with_extension("new"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut running = job.command(steps_program());
    running
        .arg("open")
        .arg(store.join("file"))
        .args(["write", "1", "close", "put", "closed", "yes", "put", "gate", ".", "pause", "0"]);
    let mut running = running.stdin(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while !job.folder().join("closed").exists() {
        assert!(running.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(adio_cache(&job, 1, store, "flush").failure().stdout.contains(" live "));
    assert_eq!(store.join("file").metadata().unwrap().len(), 0);
    let mut waiting = command_on(&job, 1, store, "flush --wait file").stdout(Stdio::null()).spawn().unwrap();
    fs::read(gate.with_extension("new")).unwrap();
    assert!(waiting.wait().unwrap().success() && running.wait().unwrap().success());
    adio_cache(&job, 1, store, "status file").failure();
    adio_cache(&job, 0, store, "flush").success();
    assert_eq!(generation(store.join("file")), Some(1));
    assert_tidy(&job, store, &["file"]);
}

#[test]
fn a_file_is_recovered_to_its_new_place_or_to_a_copy_and_never_into_its_successor() {
    on_both_stores(|store| {
        let job = cached().hint("adio_cache_flush", "manual");
        take(&job, store, "open @/a write 1 close open @/b write 2 close").success();
        fs::write(store.join("c"), "other").unwrap();
        adio_cache(&job, 0, store, "flush --to c").failure();
        adio_cache(&job, 0, store, "flush a --to copy").success();
        adio_cache(&job, 0, store, "status copy").failure();
        adio_cache(&job, 1, store, "flush a --to copy").success();
        adio_cache(&job, 0, store, "status a").failure();
        adio_cache(&job, 0, store, "discard --force a").success();

        fs::create_dir(store.join("old")).and_then(|()| fs::rename(store.join("b"), store.join("old/b"))).unwrap();
        fs::rename(store.join("c"), store.join("b")).unwrap();
        assert!(adio_cache(&job, 0, store, "flush --force").failure().stderr.contains("--to"));
        (0..2).for_each(|node| drop(adio_cache(&job, node, store, "flush --to old/b").success()));
        assert_eq!(["copy", "old/b"].map(|name| generation(store.join(name))), [Some(1), Some(2)]);
        assert_eq!(fs::read(store.join("b")).unwrap(), b"other");
        adio_cache(&job, 0, store, "status a b copy old/b").success();
    });
}

#[test]
fn with_two_copies_either_node_may_be_lost() {
    for (lost, mode) in [(0, "enable"), (1, "relaxed")] {
        let job = cached().hint("adio_cache", mode).hint("adio_cache_copies", 2).hint("adio_cache_flush", "manual");
        let store = SlowFs::mount(1000, 0);
        take(&job, &store.path(), "open @/a write 1 close open @/b write 2 close").success();
        take(&job, &store.path(), "open @/c write 3 close").success();
        assert_eq!(take(&job, &store.path(), "load @/c").success().stdout, "generation 3\n");
        wipe(&job, lost);
        assert!(adio_cache(&job, 1 - lost, &store.path(), "list").success().stdout.contains(" copy "));
        adio_cache(&job, 1 - lost, &store.path(), "flush a").success();
        assert_eq!(generation(store.backing().join("a")), Some(1));
        assert_eq!(take(&uncached(), &store.path(), "load @/b").success().stdout, "generation 2\n");
        assert_tidy(&job, &store.path(), &["a", "b", "c"]);
    }
}

#[test]
fn a_second_copy_serves_for_a_node_that_died_awaiting_a_manual_flush() {
    let job = cached().hint("adio_cache_copies", 2).hint("adio_cache_flush", "manual");
    let store = SlowFs::mount(1000, 0);
    take(&job, &store.path(), "open @/a write 1 close open @/b write 2 close pause 700 kill").failure();
    wipe(&job, 1);
    adio_cache(&job, 0, &store.path(), "flush --wait a").success();
    assert_eq!(take(&uncached(), &store.path(), "load @/a load @/b").success().stdout, "generation 1\ngeneration 2\n");
}

#[test]
fn a_second_copy_of_a_file_that_was_flushed_and_renamed_is_no_failure() {
    let job = cached().hint("adio_cache_copies", 2).hint("adio_cache_flush", "manual");
    let store = SlowFs::mount(1000, 0);
    take(&job, &store.path(), "open @/next write 1 close").success();
    // The first node's recovery stores all, so the second's own cache and its copy have lost their marks.
    adio_cache(&job, 0, &store.path(), "flush").success();
    let caches = fs::read_dir(private_folder(&job, 1).unwrap()).unwrap().map(|entry| entry.unwrap().file_name());
    let is_copy = |name: &String| adio_cache(&job, 1, &store.path(), &format!("list {name}")).stdout.contains(" copy ");
    let own = caches.map(|name| name.into_string().unwrap()).find(|name| !is_copy(name)).unwrap();
    adio_cache(&job, 1, &store.path(), &format!("flush {own}")).success();
    fs::rename(store.path().join("next"), store.path().join("last")).unwrap();
    assert!(adio_cache(&job, 1, &store.path(), "flush").success().stdout.contains(" discarded "));
    assert_eq!(generation(store.backing().join("last")), Some(1));
    assert_tidy(&job, &store.path(), &["last"]);
}

#[test]
fn second_copies_go_when_the_file_is_whole_and_without_room_for_them_close_waits() {
    let two_copies = || cached().hint("adio_cache_copies", 2).hint("adio_cache_close", "deferred");
    // The statistics put a layer between the engine and the cache.
    let (job, store) = (two_copies().env("ADIO_STATS", "1"), SlowFs::mount(4, 0));
    assert!(take(&job, &store.path(), "open @/a write 1 close").success().warnings().is_empty());
    assert_tidy(&job, &store.path(), &["a"]);

    let job = two_copies().hint("adio_cache_size", "1M").hint("adio_cache_flush", "onclose");
    let outcome = take(&job, &store.path(), "open @/b write 2 close kill").failure();
    assert!(matches!(outcome.warnings()[..], [warning] if warning.contains("no room")), "{outcome}");
    assert_eq!(["a", "b"].map(|name| generation(store.backing().join(name))), [Some(1), Some(2)]);
}

#[test]
fn a_file_that_is_made_read_only_before_its_flush_becomes_whole_and_stays_so() {
    let job = cached().hint("adio_cache_flush", "manual").unprivileged();
    let outcome = take(&job, &job.folder(), "open file write 1 close protect file pause 400 load file").success();
    assert!(outcome.stdout == "generation 1\n" && outcome.warnings().is_empty(), "{outcome}");
    assert!(job.folder().join("file").metadata().unwrap().permissions().readonly());
    assert_tidy(&job, &job.folder(), &["file"]);
}

#[test]
fn a_skewed_clock_neither_outdates_a_cache_nor_hides_a_foreign_change() {
    let clock = Program::plain_c("harness/clock.c").shared().build();
    for (skew, is_changed) in [("-7200", false), ("7200", true)] {
        let (job, store) = (cached().preload(&clock).env("SKEW", skew), SlowFs::mount(2, 0));
        take(&job, &store.path(), "open @/file write 1 pause 200 kill").failure();
        if is_changed {
            let file = fs::File::options().write(true).open(store.backing().join("file")).unwrap();
            file.set_modified(std::time::SystemTime::now() + std::time::Duration::from_secs(1200)).unwrap();
        }
        let verdict = take(&job, &store.path(), "load @/file").success();
        assert!(verdict.stdout.starts_with(if is_changed { "refused: " } else { "generation 1" }), "{verdict}");
    }
}

#[test]
fn kills_on_a_very_slow_store_need_no_force() {
    let (job, store) = (Job::new(2).env("KIB", KIB.to_string()).hint("adio_cache", "enable"), SlowFs::mount(1, 0));
    take(&job, &store.path(), "open @/file write 1 pause 100 kill").failure();
    let mut killed = Command::new("timeout");
    killed.args(["--signal=KILL", "0.3"]).arg(adio()).args(["cache", "flush"]).env("TMPDIR", job.tmpdir());
    Outcome::of(&mut killed).failure();
    adio_cache(&job, 0, &store.path(), "flush --wait").success();
    assert_eq!(generation(store.backing().join("file")), Some(1));
}
