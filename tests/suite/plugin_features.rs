//! What a plugin can do beyond moving bytes, on `programs/drivers/object_plugin.c`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use adio_tests::{Job, Outcome, Program, adio, coll_perf, repository};

use crate::cases::{lazily_cached, pass, two_phase};
use crate::checkpoints::{KIB, generation, steps_program};
use crate::model::seeded;
use crate::plugins::{Site, compile};

/// A job on a store of objects, which lie in the site's `data/`.
struct Rig {
    job: Job,
    site: Site,
}

impl Rig {
    fn new(job: Job, mode: &str) -> Self {
        let site = Site::new();
        site.install("object", &compile(repository().join("tests/programs/drivers/object_plugin.c"), &[]));
        let job = job.env("ADIO_PLUGIN_PATH", site.path("plugins")).env("HOME", site.path("home"));
        let job = job.hint("object_root", site.path("data").display()).hint("Object_Mode", mode);
        Self { job: job.env("KIB", KIB.to_string()), site }
    }

    fn take(&self, steps: &str) -> Outcome {
        self.job.run(steps_program(), &steps.split(' ').collect::<Vec<_>>())
    }

    /// Runs in another folder than the job's, and without its hints.
    fn adio(&self, node: usize, arguments: &str) -> Outcome {
        let mut command = Command::new("timeout");
        command.arg("100").arg(adio()).args(arguments.split(' ')).current_dir(self.site.path("plugins"));
        command.env("ADIO_PLUGIN_PATH", self.site.path("plugins")).env("HOME", self.site.path("home"));
        Outcome::of(command.env("TMPDIR", &self.job.tmpdirs()[node]))
    }

    fn object(&self, name: &str) -> PathBuf {
        self.site.path("data").join(name)
    }

    /// The lengths of the calls of that `kind`.
    fn calls(&self, kind: &str) -> Vec<usize> {
        let calls = fs::read_to_string(self.object("calls")).unwrap();
        calls.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' ')?.parse().ok()).collect()
    }
}

#[test]
fn a_plugin_sees_the_hints_of_files_programs_and_commands() {
    let rig = Rig::new(Job::new(2), "direct");
    let outcome = rig.take("open object:key write 1 close").success();
    assert!(outcome.warnings().is_empty() && generation(rig.object("key")) == Some(1), "{outcome}");
    let check = format!("check object:any --only queue_agrees --hint object_root={}", rig.object("").display());
    assert!(rig.adio(0, &check).success().stdout.contains("1 passed"));

    let rig = Rig::new(Job::new(2).without_preload().env("ROMIO_PRINT_HINTS", "1"), "direct");
    let line = "-fname object:array --size 8 --rounds 1 --hint object_mode=cache";
    let shown = rig.job.run(coll_perf(), &line.split(' ').collect::<Vec<_>>()).success().stderr;
    for words in ["the program asked for object_mode=cache: that is for a plugin", "adio_cache = relaxed"] {
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn submit_and_poll_serve_collectives_and_flushes() {
    for job in [two_phase(Job::new(2).nodes(2)), lazily_cached(Job::new(2))] {
        let rig = Rig::new(job, "direct");
        assert_eq!(rig.take("open object:key write 1 close load object:key").success().stdout, "generation 1\n");
        let bytes = |kind| rig.calls(kind).into_iter().sum::<usize>();
        assert_eq!([bytes("write"), bytes("submit-write")], [0, 1024 * KIB]);
        assert!(bytes("submit-read") >= 1024 * KIB);
    }
}

#[test]
fn a_coherent_plugin_is_spared_publish_and_refresh() {
    let rig = Rig::new(two_phase(Job::new(2).nodes(2)), "direct");
    rig.take("open object:key write 1 read close").success();
    assert_eq!(["publish", "refresh", "sync"].map(|kind| rig.calls(kind).len()), [0; 3]);
}

#[test]
fn a_capability_counts_only_for_the_open_that_states_it() {
    let rig = Rig::new(two_phase(Job::new(2).nodes(2)), "client");
    let (switch, spent) = (rig.object("key.direct"), rig.object("spent"));
    fs::write(&switch, "").unwrap();
    let steps = format!(
        "open object:key close rename {} {} open object:key write 1 read close",
        switch.display(),
        spent.display()
    );
    assert_eq!(rig.take(&steps).success().stdout, "generation 1\n");
    assert!(!rig.calls("publish").is_empty());
}

#[test]
fn a_refused_open_removes_its_new_file_by_the_hints_that_made_it() {
    let rig = Rig::new(Job::new(2), "direct");
    fs::write(rig.object("key.single"), "").unwrap();
    let outcome = rig.take("open object:key").failure();
    assert!(outcome.stdout.contains("Permission denied") && !rig.object("key").exists(), "{outcome}");
}

#[test]
fn publish_and_refresh_or_an_own_cache_keep_the_promises_between_nodes() {
    for (seed, mode, cache) in [(1, "client", "disable"), (2, "cache", "disable"), (3, "cache", "enable")] {
        let job = seeded(Job::new(3).nodes(2), seed).hint("adio_driver", "object").hint("adio_cache", cache);
        let job = job.env("MODEL_STEPS", "30").env("MODEL_SYNC", "1").env("MODEL_CLIENTS_CACHE", "1");
        let in_effect = if (mode, cache) == ("cache", "disable") { "relaxed" } else { cache };
        let job = job.env("MODEL_GRAIN", "251").env("EXPECTED_HINTS", format!("adio_cache={in_effect}"));
        let rig = Rig::new(job, mode);
        pass(&rig.job, "in_effect,own_model,model");
        assert!(mode != "client" || !rig.calls("publish").is_empty());
    }
}

#[test]
fn an_own_cache_serves_flush_requests() {
    let rig = Rig::new(Job::new(2), "cache");
    rig.job.run(Program::c("drivers/flush_user.c").build(), &["object:", rig.object("").to_str().unwrap()]).success();
}

#[test]
fn a_key_is_cached_marked_and_recovered_under_its_own_name() {
    let rig = Rig::new(lazily_cached(Job::new(2).nodes(2)).hint("cb_buffer_size", "256k"), "direct");
    // It must not be taken for the object's manifest.
    fs::create_dir(rig.job.folder().join("bucket")).unwrap();
    fs::write(rig.job.folder().join("bucket/key"), "unrelated").unwrap();
    rig.take("open object:bucket/key write 1 sync write 2 kill").failure();
    assert_eq!(generation(rig.object("bucket_key")), Some(1));
    assert!(rig.adio(0, "cache status object:bucket/key").failure().stdout.contains("the file lacks data"));
    assert!(rig.adio(0, "cache list").success().stdout.contains(" object:bucket/key"));
    assert!(rig.adio(0, "cache flush --to elsewhere").failure().stderr.contains("only go to its own name"));
    rig.adio(0, "cache flush object:bucket/key").success();
    rig.adio(0, "cache status object:bucket/key").failure();

    let restart = rig.take("load object:bucket/key").success();
    assert!(restart.stdout == "generation 2\n" && restart.stderr.contains("object:bucket/key: recovered"), "{restart}");
    assert_eq!(rig.site.path("home/.local/state/adio").read_dir().unwrap().count(), 0);
    assert_eq!(fs::read(rig.job.folder().join("bucket/key")).unwrap(), b"unrelated");
}

#[test]
fn a_key_that_is_taken_over_or_deleted_leaves_its_cache_stale() {
    let rig = Rig::new(lazily_cached(Job::new(1)), "direct");
    rig.take("open object:key write 1 kill").failure();
    let rerun = rig.take("delete object:key open object:key write 2 close").success();
    assert!(rerun.stderr.contains("key: giving up data"), "{rerun}");
    assert!(rig.adio(0, "cache flush").failure().stdout.contains("stale"));
    assert_eq!(generation(rig.object("key")), Some(2));
}

#[test]
fn a_relative_path_without_a_file_is_recovered_as_it_was_given() {
    let rig = Rig::new(lazily_cached(Job::new(2)).env("NAMES_ARE_PATHS", "1"), "direct");
    rig.take("open object:./out write 1 kill").failure();
    assert_eq!(generation(rig.object("._out")), None);
    rig.adio(0, "cache flush").success();
    assert_eq!(generation(rig.object("._out")), Some(1));
}

#[test]
fn a_manifest_behind_a_link_is_recovered_under_the_links_name() {
    let rig = Rig::new(lazily_cached(Job::new(2)), "direct");
    std::os::unix::fs::symlink("target", rig.job.folder().join("link")).unwrap();
    fs::write(rig.job.folder().join("target"), "").unwrap();
    rig.take("open mirror:link write 1 kill").failure();
    rig.adio(0, "cache flush").success();
    assert_eq!(["target", "link.mirror"].map(|name| generation(rig.job.folder().join(name))), [Some(1); 2]);
}

#[test]
fn a_key_is_deleted_at_its_close() {
    let rig = Rig::new(lazily_cached(Job::new(2)), "direct");
    let outcome = rig.job.run(Program::c("drivers/plugin_user.c").build(), &["object:key"]).success();
    assert!(outcome.stdout.contains("opened") && !rig.object("key").exists(), "{outcome}");
}
