//! What the cache tells the user.

use std::fmt::Display;
use std::path::Path;

use adio_core::{log, stats};

/// The `adio cache` command that does `action` to the caches under `root`, ready for a shell.
pub fn command(action: &str, root: &Path) -> String {
    let root = root.to_string_lossy();
    // Only a name with a null byte cannot be quoted, and no folder has one.
    format!("`adio cache {action} --path {}`", shlex::try_quote(&root).unwrap_or_default())
}

/// This node's name, without its domain.
pub fn host() -> String {
    let name = nix::unistd::gethostname().unwrap_or_default();
    name.to_string_lossy().split('.').next().unwrap_or_default().to_owned()
}

/// Says that the cache at `place` is of no use: once, however many files meet the same trouble.
pub fn warn_uncached(place: impl Display, cause: impl Display) {
    log::warn_once(host(), format_args!("cannot cache in {place}: {cause}; writing straight to the file"));
}

/// What the user knows this job by: its number in the batch system, or else the program's name.
pub fn job() -> String {
    let program = || Some(std::env::current_exe().ok()?.file_name()?.to_string_lossy().into_owned());
    stats::job_id().or_else(program).unwrap_or_default().chars().take(24).collect()
}
