//! What kind of file system holds a file.

use std::fs::File;
use std::path::{Path, PathBuf};

use nix::sys::statfs::{Statfs, fstatfs, statfs};

/// As many links as the kernel follows.
const MAX_LINKS: usize = 40;

/// The kinds of file system that adio tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileSystem {
    /// On this machine. Shared mappings are coherent, and reserved blocks cannot run out later.
    Mappable,
    /// On this machine, but it may copy on write.
    Local,
    Nfs,
    Lustre,
    BeeGfs,
    /// Shared between nodes, with coherent clients and locks that always span them.
    Clustered,
    Unknown,
}

impl FileSystem {
    fn classify(facts: Statfs) -> Self {
        Self::by_magic(facts.filesystem_type().0 as u32)
    }

    /// The kind whose `statfs` type is `magic`.
    pub fn by_magic(magic: u32) -> Self {
        const EXT4: u32 = 0xEF53;
        const XFS: u32 = 0x5846_5342;
        const TMPFS: u32 = 0x0102_1994;
        const BTRFS: u32 = 0x9123_683E;
        const OVERLAY: u32 = 0x794C_7630;
        const ZFS: u32 = 0x2FC1_2FC1;
        const F2FS: u32 = 0xF2F5_2010;
        const BCACHEFS: u32 = 0xCA45_1A4E;
        const RAMFS: u32 = 0x8584_58F6;
        const JFS: u32 = 0x3153_464A;
        const NFS: u32 = 0x6969;
        const LUSTRE: u32 = 0x0BD0_0BD0;
        const BEEGFS: u32 = 0x1983_0326;
        const GPFS: u32 = 0x4750_4653;
        const CEPH: u32 = 0x00C3_6400;
        match magic {
            EXT4 | XFS | TMPFS => Self::Mappable,
            BTRFS | OVERLAY | ZFS | F2FS | BCACHEFS | RAMFS | JFS => Self::Local,
            NFS => Self::Nfs,
            LUSTRE => Self::Lustre,
            BEEGFS => Self::BeeGfs,
            GPFS | CEPH => Self::Clustered,
            _ => Self::Unknown,
        }
    }

    pub fn of(file: &File) -> Self {
        fstatfs(file).map_or(Self::Unknown, Self::classify)
    }

    /// Where `path` is, or would be created.
    pub fn at(path: &Path) -> Self {
        statfs(path).or_else(|_| statfs(folder_of(&follow_links(path)))).map_or(Self::Unknown, Self::classify)
    }

    /// Whether it is known to lie on this machine's own storage.
    pub fn is_node_local(self) -> bool {
        matches!(self, Self::Mappable | Self::Local)
    }

    /// Whether a write that has returned is known to show on every node.
    pub fn is_coherent(self) -> bool {
        self.is_node_local() || matches!(self, Self::Lustre | Self::Clustered)
    }
}

/// The name that opening `path` would create: a link may lead to a file that does not exist yet.
pub fn follow_links(path: &Path) -> PathBuf {
    let hops = std::iter::successors(Some(path.to_owned()), |link| Some(folder_of(link).join(link.read_link().ok()?)));
    hops.take(MAX_LINKS).last().unwrap_or_default()
}

/// The folder that holds `path`.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
