//! What cargo builds. `cargo test` builds no other package's library or commands, so the harness asks for them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::Outcome;

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package lies in the workspace")
}

/// `libadio_mpi.so`, up to date.
pub fn library() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| build("adio-mpi", "libadio_mpi.so"));
    &PATH
}

/// The `adio` command, up to date.
pub fn adio() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| build("adio-cli", "adio"));
    &PATH
}

/// The `coll_perf` command, up to date.
pub fn coll_perf() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| build("adio-benchmarks", "coll_perf"));
    &PATH
}

/// The example plugin in Rust, up to date.
pub fn mirror_plugin() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| build("adio-plugin-mirror", "libadio_plugin_mirror.so"));
    &PATH
}

/// The example `heat`, up to date.
pub fn heat() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| build("adio", "examples/heat"));
    &PATH
}

/// The folder of the running test's profile, such as `target/mpich/debug`.
pub(crate) fn profile_folder() -> PathBuf {
    let test = std::env::current_exe().expect("the test knows its path");
    test.ancestors().nth(2).expect("tests lie in PROFILE/deps").to_owned()
}

fn build(package: &str, file: &str) -> PathBuf {
    if let Some(folder) = std::env::var_os("ADIO_TEST_PREBUILT") {
        return repository().join(folder).join(file);
    }
    let folder = profile_folder();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).args(["build", "--package", package, "--target-dir"]);
    cargo.arg(folder.parent().expect("a profile lies in the target folder"));
    cargo.args(file.strip_prefix("examples/").map(|example| format!("--example={example}")));
    if folder.ends_with("release") {
        cargo.arg("--release");
    }
    // Build scripts that watch what cargo sets for a test would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    Outcome::of(&mut cargo).success();
    folder.join(file)
}
