//! The progress bar.

use std::fs;
use std::io::{IsTerminal, stderr};

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A bar of `steps` on standard error, if that reaches a terminal. It has no thread to disturb the timing.
pub fn bar(steps: usize) -> ProgressBar {
    if !stderr().is_terminal() && launcher_writes_to_terminal() != Some(true) {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("[{bar:30}] {percent:>3}% {wide_msg}").expect("the template is valid");
    let target = ProgressDrawTarget::term_like_with_hz(Box::new(Term::buffered_stderr()), 10);
    ProgressBar::with_draw_target(Some(steps as u64), target)
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

/// A rank's standard error is a pipe to the launcher, so the launcher's tells where it ends up.
fn launcher_writes_to_terminal() -> Option<bool> {
    const LAUNCHERS: [&str; 4] = ["mpiexec", "mpirun", "orterun", "prterun"];
    let mut process = std::os::unix::process::parent_id().to_string();
    loop {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let name = field("Name:")?;
        if LAUNCHERS.iter().any(|launcher| name.starts_with(launcher)) {
            let stderr = fs::read_link(format!("/proc/{process}/fd/2")).ok()?;
            return Some(["/dev/pts/", "/dev/tty"].iter().any(|kind| stderr.to_string_lossy().starts_with(kind)));
        }
        process = field("PPid:")?.to_owned();
    }
}
