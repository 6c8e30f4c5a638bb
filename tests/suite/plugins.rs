//! Plugins as shared libraries, through `adio check` and `adio info`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use adio_tests::{Outcome, Program, SlowFs, adio, mirror_plugin, repository};
use tempfile::TempDir;

/// A folder with both example plugins in `plugins/`, and an empty `data/`.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        ["plugins", "data"].iter().for_each(|folder| fs::create_dir(site.path(folder)).unwrap());
        site.install("stripe", &compile(repository().join("drivers/plugins/stripe/stripe.c"), &[]));
        site.install("mirror", mirror_plugin());
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn install(&self, name: &str, library: &Path) {
        std::os::unix::fs::symlink(library, self.path(&format!("plugins/libadio_plugin_{name}.so"))).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(adio());
        command.args(arguments).current_dir(&self.0).env("ADIO_PLUGIN_PATH", self.path("plugins"));
        command.env("TMPDIR", self.0.path());
        command
    }

    fn adio(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    fn is_empty(&self, folder: &str) -> bool {
        self.path(folder).read_dir().unwrap().next().is_none()
    }
}

pub fn compile(source: impl AsRef<Path>, flags: &[&str]) -> PathBuf {
    let include = repository().join("adio/plugin/include");
    Program::plain_c(source).shared().flags(["-fvisibility=hidden", "-I"]).flags([include]).flags(flags).build()
}

/// The plugin that `docs/plugins.md` prints, with `from` replaced by `to`.
pub fn manuals_plugin(from: &str, to: &str) -> PathBuf {
    let page = fs::read_to_string(repository().join("docs/plugins.md")).unwrap();
    let code = page.split("```c\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(code.contains(from), "the manual's plugin has no `{from}`");
    let code = code.replace(from, to);
    // Named by its content, so that no test compiles another's half-written source.
    let hash =
        std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new(), &code);
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("demo-{hash:x}.c"));
    let draft = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(&draft, code).unwrap();
    draft.persist(&source).unwrap();
    compile(source, &[])
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no `{words}` in:\n{text}");
}

#[test]
fn the_manuals_plugin_passes_the_suite() {
    let site = Site::new();
    site.install("demo", &manuals_plugin("", ""));
    assert_has(&site.adio(&["check", "demo:data"]).success().stdout, "skipped locks_exclude_other_threads");
    assert!(site.is_empty("data"));
}

#[test]
fn the_c_example_passes_the_suite_over_several_folders() {
    let site = Site::new();
    ["a", "b", "c"].iter().for_each(|folder| fs::create_dir(site.path(folder)).unwrap());
    let mut check = site.command(&["check", "stripe:data", "--hint", "striping_unit=50000"]);
    let outcome = Outcome::of(check.env("ADIO_STRIPE_FOLDERS", "a:b:c")).success();
    assert_has(&outcome.stdout, "ok      locks_exclude_other_handles");
    assert!(["a", "b", "c", "data"].iter().all(|folder| site.is_empty(folder)));
    let outcome = Outcome::of(check.env("ADIO_STRIPE_FOLDERS", "a:typo")).failure();
    assert_has(&outcome.stderr, "stripe: cannot use the folder typo: No such file");
    assert!(site.is_empty("a") && site.is_empty("data"));
}

#[test]
fn a_plugin_built_against_the_released_header_passes_the_suite() {
    let (site, released) = (Site::new(), repository().join("tests/released"));
    let plugin = Program::plain_c(released.join("stripe.c")).shared().flags(["-I"]).flags([released]).build();
    site.install("released", &plugin);
    for cache in ["adio_cache=disable", "adio_cache=enable"] {
        let outcome = site.adio(&["check", "released:data", "--hint", cache]).success();
        assert_has(&outcome.stdout, "ok      locks_exclude_other_handles");
    }
}

#[test]
fn the_rust_example_passes_the_suite() {
    let site = Site::new();
    let outcome = Outcome::of(site.command(&["check", "mirror:data"]).env("ADIO_MIRROR_ROOT", "copies")).success();
    assert_has(&outcome.stdout, "ok      locks_exclude_other_handles");
    assert!(site.is_empty("data") && !site.is_empty("copies"));
}

#[test]
fn every_plugin_passes_the_suite_with_the_cache() {
    let site = Site::new();
    site.install("demo", &manuals_plugin("", ""));
    for folder in ["demo:data", "stripe:data", "mirror:data"] {
        assert_has(&site.adio(&["check", folder, "--hint", "adio_cache=enable"]).success().stdout, "ok      a_flushed");
    }
}

#[test]
fn the_check_fails_a_plugin_that_loses_data() {
    let site = Site::new();
    let write = "or_errno(pwrite(fd_of(file), from, length, offset))";
    let short = "pwrite(fd_of(file), from, length > 65536 ? 65536 : length, offset) < 0 ? -errno : (int64_t)length";
    let deaf = "(or_errno(pwrite(fd_of(file), from, length, offset)), (int64_t)length)";
    for (name, flaw, check) in [("short", short, "a_long_transfer"), ("deaf", deaf, "a_refused_write_is")] {
        site.install(name, &manuals_plugin(write, flaw));
        let outcome = site.adio(&["check", &format!("{name}:data"), "--only", check]).failure();
        assert_has(&outcome.stdout, &format!("FAILED  {check}"));
    }
}

#[test]
fn the_check_tells_a_sound_mount_from_a_failing_one() {
    let (site, store) = (Site::new(), SlowFs::mount(10_000, 0));
    let folder = format!("aio:{}", store.path().display());
    site.adio(&["check", &folder, "--only", "their_own_bytes"]).success();
    store.fail_with(nix::libc::ENOSPC);
    assert_has(&site.adio(&["check", &folder, "--only", "outlives"]).failure().stdout, "No space left");
}

#[test]
fn the_check_names_what_is_wrong_with_its_arguments() {
    let site = Site::new();
    for (arguments, words) in [
        (&["check", "nowhere"][..], "nowhere: cannot open the file: No such file"),
        (&["check", "lustr:data"], "no driver is named `lustr`"),
        (&["check", "data", "--hint", "adio_cache"], "expected KEY=VALUE"),
        (&["check", "data", "--hint", "adio_cash=on"], "no such hint"),
        (&["check", "data", "--hint", "adio_driver=tape"], "asks for `tape`"),
        (&["check", "data", "--only", "nothing_like_it"], "no check has"),
    ] {
        assert_has(&site.adio(arguments).failure().stderr, words);
    }
}

#[test]
fn info_shows_each_plugin_or_why_it_is_unfit() {
    let site = Site::new();
    site.install("nameless", &manuals_plugin("adio_plugin_entry", "other_entry"));
    site.install("newer", &manuals_plugin("ADIO_PLUGIN_VERSION", "ADIO_PLUGIN_VERSION + 1"));
    site.install("null", &manuals_plugin("return &table;", "return table.size ? NULL : &table;"));
    site.install("text", &repository().join("Cargo.toml"));
    let shown = site.adio(&["info"]).success().stdout;
    for words in [
        "ufs, aio, nfs, lustre, beegfs",
        "libadio_plugin_stripe.so\n",
        "nameless.so: it does not export adio_plugin_entry",
        "newer.so: it has interface version 2",
        "null.so: its adio_plugin_entry returned NULL",
        "text.so: invalid ELF header",
    ] {
        assert_has(&shown, words);
    }
}

#[test]
fn info_shows_what_a_path_would_get_and_leaves_nothing() {
    let site = Site::new();
    let shown = site.adio(&["info", "stripe:data/new"]).success().stdout;
    assert_has(&shown, "stripe, chosen by the name's prefix");
    assert_has(&shown, "4 of 1048576 bytes");
    let mut forced = site.command(&["info", "data"]);
    let outcome =
        Outcome::of(forced.env("ROMIO_FSTYPE_FORCE", "lustre:").env("ADIO_HINT_STRIPING_FACTOR", "8")).success();
    assert_has(&outcome.stdout, "lustre, chosen by ROMIO_FSTYPE_FORCE");
    assert_has(&outcome.stderr, "striping was not applied");
    assert!(site.is_empty("data"));
}

#[test]
fn plugins_come_only_from_the_path_and_the_install_folder() {
    let site = Site::new();
    let program = site.path("bin/adio");
    fs::create_dir(site.path("bin")).unwrap();
    // A copy made by this process could still be open for writing in another test's child.
    Outcome::of(Command::new("cp").arg(adio()).arg(&program)).success();
    let info = |name: &str| {
        let mut command = Command::new(&program);
        command.args(["info", name]).current_dir(site.path("plugins"));
        Outcome::of(command.env("ADIO_PLUGIN_PATH", ":").env("LD_LIBRARY_PATH", site.path("plugins")))
    };
    assert_has(&info("stripe:new").success().stdout, "ufs, chosen by the file system");
    fs::create_dir(site.path("lib")).unwrap();
    std::os::unix::fs::symlink(site.path("plugins"), site.path("lib/adio")).unwrap();
    assert_has(&info("stripe:new").success().stdout, "stripe, chosen by the name's prefix");
    assert_has(&info("./stripe:new").success().stdout, "ufs, chosen by the file system");

    fs::set_permissions(site.path("plugins"), fs::Permissions::from_mode(0o1777)).unwrap();
    let outcome = info("stripe:new").success();
    assert_has(&outcome.stdout, "ufs, chosen by the file system");
    assert_has(&outcome.stderr, "another user controls");
}

#[test]
fn a_folder_that_cannot_be_searched_is_not_taken_for_empty() {
    let site = Site::new();
    std::os::unix::fs::symlink("loop", site.path("loop")).unwrap();
    let outcome = Outcome::of(site.command(&["info", "stripe:new"]).env("ADIO_PLUGIN_PATH", "missing:loop")).failure();
    assert_has(&outcome.stderr, "cannot look for the plugin loop/");
}
