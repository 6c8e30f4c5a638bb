//! An emulated machine on Debian's kernel, which has NFS.

use std::process::Command;

use crate::host::is_guest;
use crate::job::tripwire;
use crate::{Outcome, adio, library, repository};

/// Runs `body` in a new guest, by starting the calling test again there, and asserts that it succeeds.
///
/// Emulation is too slow to compile, so the test builds its programs before it calls this.
#[track_caller]
pub fn in_guest(body: impl FnOnce()) {
    if is_guest() {
        return body();
    }
    let _ = (adio(), tripwire());
    let thread = std::thread::current();
    let test = thread.name().expect("a test's thread has the test's name");
    let mut guest = Command::new(repository().join("tests/cluster/guest"));
    guest.env("ADIO_TEST_PREBUILT", library().parent().expect("a file lies in a folder"));
    guest.arg(std::env::current_exe().unwrap()).args([test, "--exact", "--include-ignored"]);
    let outcome = Outcome::of(&mut guest).success();
    assert!(outcome.stdout.contains(" 1 passed;"), "{outcome}");
}
