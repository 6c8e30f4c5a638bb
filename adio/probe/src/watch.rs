//! Tells cargo what the choice of MPI depends on.

use std::path::{Path, PathBuf};
use std::{env, fs, iter};

/// The value of an environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// Watches a file or folder, if it exists.
pub fn file(path: &Path) {
    // Cargo would run the script every time for a missing path, or for a folder that holds the build.
    let holds_build = |real: PathBuf| env::var_os("OUT_DIR").is_some_and(|out| Path::new(&out).starts_with(real));
    if path.canonicalize().is_ok_and(|real| !holds_build(real)) {
        println!("cargo:rerun-if-changed={}", path.display());
    }
}

/// Watches a program, which must exist, and the links that lead to it.
///
/// Cargo compares the time of a link's target, so a link turned to an older file looks unchanged. It sees the link's
/// own time only while it walks a folder.
pub fn program(path: &Path) {
    file(path);
    let target = |link: &Path| Some(link.parent()?.join(fs::read_link(link).ok()?));
    for step in iter::successors(Some(path.to_owned()), |link| target(link)) {
        let Some(folder) = step.parent() else { continue };
        // Open MPI's wrappers are all links to one program, which goes by their name: such a link is no switch.
        if fs::read_link(&step).is_ok_and(|target| target != Path::new("opal_wrapper")) {
            file(folder);
        }
        // A link to the installation or to its `bin`. The system's own `/bin` is no switch either.
        folder.ancestors().take(2).filter(|link| link.is_symlink() && *link != Path::new("/bin")).for_each(file);
    }
}
