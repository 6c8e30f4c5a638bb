//! What a mount's options and this machine's exports say of a file system.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;

use adio_core::Direction;
use adio_core::driver::LockScope;
use adio_core::hints::parse_switch;
use adio_core::posix::FileSystem;
use adio_core::posix::mounts::find_mount;
use procfs_core::process::MountInfo;

use crate::range_lock::is_contested;

/// How far the locks on `file` reach, which lies on `device`.
pub(super) fn lock_scope(file_system: FileSystem, file: &File, device: u64) -> LockScope {
    match file_system {
        FileSystem::Mappable | FileSystem::Local => LockScope::Node,
        FileSystem::Clustered => LockScope::Global,
        FileSystem::Nfs => find_mount(device).map_or(LockScope::Node, nfs_scope),
        FileSystem::Lustre => find_mount(device).map_or_else(|| probe(file), lustre_scope),
        FileSystem::BeeGfs => beegfs_scope(Path::new("/proc/fs/beegfs")),
        FileSystem::Unknown => probe(file),
    }
}

/// Whether this machine's NFS server offers a folder on `device`.
pub(super) fn is_exported(device: u64) -> bool {
    static EXPORTED: LazyLock<Vec<u64>> = LazyLock::new(|| exported_devices(Path::new("/var/lib/nfs/etab")));
    EXPORTED.contains(&device)
}

fn exported_devices(table: &Path) -> Vec<u64> {
    let table = fs::read(table).unwrap_or_default();
    let device = |line: &str| fs::metadata(line.split('\t').next()?.replace("\\040", " ")).ok().map(|it| it.dev());
    String::from_utf8_lossy(&table).lines().filter_map(device).collect()
}

/// Locks that work at all cover this node. Only ranks of several nodes can find out whether they reach further.
fn probe(file: &File) -> LockScope {
    is_contested(file, 0..1, Direction::Read).map_or(LockScope::None, |_| LockScope::Node)
}

fn nfs_scope(mount: MountInfo) -> LockScope {
    let local_lock = mount.super_options.get("local_lock").and_then(Option::as_deref);
    let is_local = mount.super_options.contains_key("nolock") || matches!(local_lock, Some("all" | "posix"));
    if is_local { LockScope::Node } else { LockScope::Global }
}

fn lustre_scope(mount: MountInfo) -> LockScope {
    let scopes = [("flock", LockScope::Global), ("localflock", LockScope::Node)];
    scopes.into_iter().find(|(option, _)| mount.super_options.contains_key(*option)).map_or(LockScope::None, |it| it.1)
}

/// BeeGFS shows each mount's settings in a folder that does not name the mount, so all of them must agree.
fn beegfs_scope(clients: &Path) -> LockScope {
    let scope = |client: fs::DirEntry| {
        let config = fs::read_to_string(client.path().join("config")).unwrap_or_default();
        let mut settings = config.lines().filter_map(|line| line.split_once('='));
        let is_global =
            settings.any(|(key, value)| key.trim() == "tuneUseGlobalFileLocks" && parse_switch(value) == Some(true));
        if is_global { LockScope::Global } else { LockScope::Node }
    };
    fs::read_dir(clients).into_iter().flatten().flatten().map(scope).min().unwrap_or(LockScope::Node)
}

#[cfg(test)]
mod tests {
    use adio_core::posix::mounts::mount_of;
    use nix::sys::stat::makedev;

    use super::*;

    #[test]
    fn mount_options_tell_how_far_locks_reach() {
        let mounts = "\
            40 1 0:50 / /home rw shared:1 - nfs4 server:/home rw,vers=4.2,local_lock=none\n\
            41 1 0:51 / /old\\040data rw - nfs server:/old rw,vers=3,nolock,local_lock=all\n\
            42 1 0:52 / /a rw - lustre mgs@tcp:/a rw,checksum,flock,lazystatfs\n\
            43 1 0:53 / /b rw - lustre mgs@tcp:/b rw,localflock\n\
            44 1 0:54 / /c rw - lustre mgs@tcp:/c rw,noflock\n";
        let options = |minor| mount_of(mounts, makedev(0, minor));
        assert_eq!([50, 51].map(|minor| nfs_scope(options(minor).unwrap())), [LockScope::Global, LockScope::Node]);
        let scopes = [52, 53, 54].map(|minor| lustre_scope(options(minor).unwrap()));
        assert_eq!(scopes, [LockScope::Global, LockScope::Node, LockScope::None]);
        assert!(options(5).is_none());
    }

    #[test]
    fn the_servers_table_names_its_devices() {
        let folder = tempfile::Builder::new().prefix("an export").tempdir().unwrap();
        let (table, name) = (folder.path().join("etab"), folder.path().to_str().unwrap().replace(' ', "\\040"));
        assert!(exported_devices(&table).is_empty());
        fs::write(&table, format!("/no/such\t*(ro)\n{name}\t10.0.0.0/8(rw,sync)\n")).unwrap();
        assert_eq!(exported_devices(&table), [folder.path().metadata().unwrap().dev()]);
    }

    #[test]
    fn only_known_file_systems_are_coherent() {
        let [ext4, lustre, gpfs, ceph] = [0xEF53, 0x0BD0_0BD0, 0x4750_4653, 0x00C3_6400];
        let [nfs, beegfs, fuse, unheard_of] = [0x6969, 0x1983_0326, 0x6573_5546, 1];
        let is_coherent = |magic| FileSystem::by_magic(magic).is_coherent();
        assert_eq!([ext4, lustre, gpfs, ceph].map(is_coherent), [true; 4]);
        assert_eq!([nfs, beegfs, fuse, unheard_of].map(is_coherent), [false; 4]);
    }

    #[test]
    fn beegfs_locks_are_global_only_if_every_mount_says_so() {
        let clients = tempfile::tempdir().unwrap();
        let mount = |name: &str, value: u8| {
            fs::create_dir(clients.path().join(name)).unwrap();
            let config = format!("tuneUseGlobalAppendLocks = 1\ntuneUseGlobalFileLocks = {value}\n");
            fs::write(clients.path().join(name).join("config"), config).unwrap();
            beegfs_scope(clients.path())
        };
        assert_eq!(beegfs_scope(clients.path()), LockScope::Node);
        assert_eq!([mount("first", 1), mount("second", 0)], [LockScope::Global, LockScope::Node]);
    }

    #[test]
    fn a_new_file_is_judged_by_where_its_link_leads() {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let link = folder.path().join("link");
        assert_eq!(FileSystem::at(&link), FileSystem::Mappable);
        std::os::unix::fs::symlink("/proc/not-there", &link).unwrap();
        assert_eq!(FileSystem::at(&link), FileSystem::Unknown);
    }
}
