//! Turns what the site, the user and the program ask for into hints. Only rank 0 does this, so each warning
//! comes once.

use std::path::Path;

use super::{Hints, Refusal, Scope, Setting};
use crate::log;

/// The hints for opening `path`: the hints file's, overridden by the `program`'s.
pub fn at_open(path: &Path, program: &[Setting]) -> Hints {
    let mut hints = Hints::default();
    let file = std::env::var_os("ADIO_HINTS").and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    for (key, value) in file.lines().filter_map(|line| line.trim().split_once(char::is_whitespace)) {
        apply(&mut hints, path, key, value, Scope::Open);
    }
    program.iter().for_each(|(key, value)| apply(&mut hints, path, key, value, Scope::Open));
    hints
}

/// Applies what the `program` passes with a new view or in `MPI_File_set_info`.
pub fn update(hints: &mut Hints, path: &Path, program: &[Setting]) {
    program.iter().for_each(|(key, value)| apply(hints, path, key, value, Scope::Always));
}

/// Shows, where the user has asked for that, what was wanted of the file at `path` and what is `in_effect`.
pub fn report(path: &Path, _program: &[Setting], in_effect: &[Setting]) {
    if log::is_set("ROMIO_PRINT_HINTS") || log::is_verbose() {
        in_effect.iter().for_each(|(key, value)| log::print(format_args!("{}: {key} = {value}", path.display())));
    }
}

fn apply(hints: &mut Hints, path: &Path, key: &str, value: &str, when: Scope) {
    if let Err(Refusal::Expected(expected)) = hints.set(key, value, when) {
        log::warn(format_args!("{}: ignoring {key}={value}: expected {expected}", path.display()));
    }
}
