//! A launcher may return before the ranks that it has killed are gone: a thread in a call to FUSE holds their locks.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::SIGKILL;
use procfs_core::FromRead;
use procfs_core::process::{Stat, StatFlags};

const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until no thread that works in `folder` is on its way out.
#[track_caller]
pub fn await_deaths(folder: &Path) {
    let began = Instant::now();
    let threads = || entries("/proc".into()).flat_map(|process| entries(process.join("task")));
    while threads().any(|thread| thread.join("cwd").read_link().is_ok_and(|cwd| cwd == folder) && is_dying(&thread)) {
        assert!(began.elapsed() < PATIENCE, "a killed process stays in {}", folder.display());
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_dying(thread: &Path) -> bool {
    Stat::from_file(thread.join("stat")).is_ok_and(|stat| {
        stat.flags & StatFlags::PF_EXITING.bits() != 0 || stat.signal & (1 << (SIGKILL as u32 - 1)) != 0
    })
}
