//! A slow file system that fails on demand.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::{Outcome, Program, pkg_config};

/// A FUSE mount in place of a parallel file system. Dropping it unmounts it.
pub struct SlowFs {
    root: TempDir,
    /// Unmounts when its input ends, so also when the test is killed.
    janitor: Child,
}

impl SlowFs {
    /// Mounts an empty one, with a bandwidth that all files share and a latency for each read and write.
    pub fn mount(mib_per_second: u32, latency_microseconds: u32) -> Self {
        let program = Program::plain_c("harness/slowfs.c").flags(pkg_config("fuse3")).build();
        let root = TempDir::with_prefix("adio-slowfs-").unwrap();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", "read -r _; fusermount3 -uz mount"]).current_dir(&root);
        let this = Self { janitor: janitor.stdin(Stdio::piped()).process_group(0).spawn().unwrap(), root };
        let folders = [this.backing(), this.path()];
        folders.iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let speeds = [mib_per_second, latency_microseconds].map(|number| number.to_string());
        Outcome::of(Command::new(program).args(folders).args(speeds)).success();
        this
    }

    /// The mount point.
    pub fn path(&self) -> PathBuf {
        self.root.path().join("mount")
    }

    /// The plain folder behind the mount. Writes and syncs fail while its file `.fail` holds an `errno`.
    pub fn backing(&self) -> PathBuf {
        self.root.path().join("backing")
    }

    /// Makes every write and sync fail with `errno`, until it is set to 0.
    pub fn fail_with(&self, errno: i32) {
        fs::write(self.backing().join(".fail"), errno.to_string()).unwrap();
    }
}

impl Drop for SlowFs {
    fn drop(&mut self) {
        let unmounted = self.janitor.wait().is_ok_and(|status| status.success());
        assert!(unmounted || std::thread::panicking(), "cannot unmount {}", self.path().display());
    }
}
