//! What the kernel's list of mounts says of a device.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::stat::{major, minor};
use parking_lot::Mutex;
use procfs_core::process::MountInfo;

/// The clients in user space whose ways are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FuseClient {
    Gluster,
    MooseFs,
}

/// That of the mount on `device`, if it is one of those.
pub fn fuse_client(device: u64) -> Option<FuseClient> {
    let mount = find_mount(device).filter(|mount| mount.fs_type.starts_with("fuse"))?;
    // The mounts of MooseFS have the type `fuse`, and the source `mfs#HOST:PORT`.
    let is_moosefs = mount.mount_source.is_some_and(|source| source.starts_with("mfs"));
    (mount.fs_type == "fuse.glusterfs").then_some(FuseClient::Gluster).or(is_moosefs.then_some(FuseClient::MooseFs))
}

/// The mount on `device`. Opens in quick succession share one reading of the list.
pub fn find_mount(device: u64) -> Option<MountInfo> {
    const LIFETIME: Duration = Duration::from_secs(1);
    static LAST: Mutex<Option<(Instant, String)>> = Mutex::new(None);
    let read = || String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").unwrap_or_default()).into();
    let mut last = LAST.lock();
    let recent =
        last.as_ref().filter(|(when, _)| when.elapsed() < LIFETIME).and_then(|(_, mounts)| mount_of(mounts, device));
    recent.or_else(|| mount_of(&last.insert((Instant::now(), read())).1, device))
}

/// The mount on `device`, in a list of `mounts`.
pub fn mount_of(mounts: &str, device: u64) -> Option<MountInfo> {
    let device = format!("{}:{}", major(device), minor(device));
    MountInfo::from_line(mounts.lines().find(|line| line.split(' ').nth(2) == Some(&device))?).ok()
}
