//! Turns what the site, the user and the program ask for into hints. Only rank 0 does this, so each warning
//! comes once.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::assignment::Assignment;
use super::paths::Selector;
use super::{Hint, Hints, Scope, Setting, Sources, explain};
use crate::log;

static SOURCES: LazyLock<Sources> = LazyLock::new(|| {
    let sources = Sources::from_environment();
    sources.warnings().iter().for_each(log::warn);
    sources
});

static REPORTING: LazyLock<bool> = LazyLock::new(|| log::is_set("ROMIO_PRINT_HINTS") || log::is_verbose());

/// The hints for opening `path`: the hints files', overridden by the `program`'s, overridden by the variables.
pub fn at_open(path: &Path, program: &[Setting]) -> Hints {
    warn_of_faults(path, program);
    SOURCES.hints(path, program)
}

/// Applies what the `program` passes with a new view or in `MPI_File_set_info`.
pub fn update(hints: &mut Hints, path: &Path, program: &[Setting]) {
    warn_of_faults(path, program);
    for assignment in later_assignments(path, program) {
        // Libraries pass their hints again with every view, so one that comes too late deserves no warning.
        let _ = hints.set(&assignment.key, &assignment.value, Scope::Always);
    }
}

/// The program's settings, and then the variables that override them.
fn later_assignments(path: &Path, program: &[Setting]) -> Vec<Assignment> {
    let name = |key: &str| Hint::named(key).map(|hint| hint.name);
    let mut overrides = SOURCES.overrides(&Selector::matcher(path));
    overrides.retain(|assignment| program.iter().any(|(key, _)| name(key) == name(&assignment.key)));
    Assignment::all_of(program).chain(overrides).collect()
}

/// Shows, where the user has asked for that, what was wanted at the open of `path` and what is `in_effect`.
pub fn report(path: &Path, program: &[Setting], in_effect: impl FnOnce() -> Vec<Setting>) {
    if *REPORTING {
        print(path, "hints", &SOURCES.explain(path, program, &in_effect()));
    }
}

/// As [`report`], after an [`update`]. A repetition of the last one is not shown.
pub fn report_update(path: &Path, program: &[Setting], in_effect: impl FnOnce() -> Vec<Setting>) {
    static LAST: Mutex<(PathBuf, Vec<String>)> = Mutex::new((PathBuf::new(), Vec::new()));
    if *REPORTING && !program.is_empty() {
        let this = (path.to_owned(), explain::lines(&later_assignments(path, program), &in_effect(), Scope::Always));
        if std::mem::replace(&mut *LAST.lock(), this.clone()) != this {
            print(path, "new hints", &this.1);
        }
    }
}

fn print(path: &Path, title: &str, lines: &[String]) {
    let heading = format!("{}: {title}", path.display());
    log::print_all([heading].into_iter().chain(lines.iter().map(|line| format!("  {line}"))));
}

fn warn_of_faults(path: &Path, program: &[Setting]) {
    Assignment::all_of(program)
        .filter_map(|assignment| assignment.fault())
        .for_each(|fault| log::warn_once(path.display(), fault));
}
