//! Messages on standard error. Warnings always show; the rest only under `ADIO_LOG`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::switch::parse_switch;

/// Tells the user something that they should act on.
pub fn warn(message: impl Display) {
    print(format_args!("warning: {message}"));
}

/// Warns of each `trouble` once, whatever its `place`: a program meets the same one at every time step.
pub fn warn_once(place: impl Display, trouble: impl Display) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().insert(trouble.to_string()) {
        warn(format_args!("{place}: {trouble}"));
    }
}

/// Explains a decision, if `ADIO_LOG` asks for that.
pub fn note(message: impl Display) {
    if is_verbose() {
        print(message);
    }
}

/// Whether [`note`] prints.
pub fn is_verbose() -> bool {
    static VERBOSE: LazyLock<bool> = LazyLock::new(|| is_set("ADIO_LOG"));
    *VERBOSE
}

/// Whether an environment variable holds anything but a "no".
pub fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !value.is_empty() && parse_switch(&value) != Some(false))
}

/// Prints one line.
pub fn print(message: impl Display) {
    print_all([message]);
}

/// Prints lines in one system call, so that those of different ranks do not mix.
pub fn print_all(lines: impl IntoIterator<Item = impl Display>) {
    let text: String = lines.into_iter().map(|line| format!("adio: {}\n", printable(&line.to_string()))).collect();
    // With standard error gone there is nobody left to tell.
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// `text` with its control characters escaped: a file's name must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
