//! Turns what the site, the user and the program ask for into hints. Only rank 0 does this, so each warning
//! comes once.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use parking_lot::Mutex;

use super::wish::Wish;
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
    let name = |key: &str| Hint::named(key).map(|hint| hint.name);
    let overrides = SOURCES.variables.iter().filter(|wish| program.iter().any(|(key, _)| name(key) == name(&wish.key)));
    let wishes: Vec<_> = Wish::all_of(program).chain(overrides.cloned()).collect();
    let before = hints.clone();
    for wish in &wishes {
        // Libraries pass their hints again with every view, so one that comes too late deserves no warning.
        let _ = hints.set(&wish.key, &wish.value, Scope::Always);
    }
    if *REPORTING {
        let lines = explain::lines(&wishes, &hints.settings(), Scope::Always);
        if *hints != before || is_news(&lines.concat()) {
            print(path, "new hints", &lines);
        }
    }
}

/// Shows, where the user has asked for that, what was wanted at the open of `path` and what is `in_effect`.
pub fn report(path: &Path, program: &[Setting], in_effect: &[Setting]) {
    if *REPORTING {
        print(path, "hints", &SOURCES.explain(path, program, in_effect));
    }
}

fn print(path: &Path, title: &str, lines: &[String]) {
    if !lines.is_empty() {
        let heading = format!("{}: {title}", path.display());
        log::print_all([heading].into_iter().chain(lines.iter().map(|line| format!("  {line}"))));
    }
}

fn warn_of_faults(path: &Path, program: &[Setting]) {
    for fault in Wish::all_of(program).filter_map(|wish| wish.fault()).filter(|fault| is_news(fault)) {
        log::warn(format_args!("{}: {fault}", path.display()));
    }
}

/// True once for each message, since a program makes the same mistake at every time step.
fn is_news(message: &str) -> bool {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    SAID.lock().insert(message.into())
}
