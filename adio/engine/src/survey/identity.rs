//! Which ranks have opened the same file. The standard asks that all do, but programs also open one each.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use adio_core::driver::{Facts, Place};
use adio_core::posix::prefix::nearest_driver;

use crate::comm::FileComm;
use crate::progress::FOR_NODE;

/// Who shares this rank's file.
pub(crate) struct Sharing {
    /// This rank's place among them.
    pub(crate) place: Place<'static>,
    /// Whether that is every rank.
    pub(crate) is_one_file: bool,
    /// Whether any file at all is open on several nodes.
    pub(crate) spans_nodes: bool,
}

impl Sharing {
    pub(crate) fn by_all(comm: &FileComm) -> Self {
        Self { place: comm.place, is_one_file: true, spans_nodes: comm.place.nodes > 1 }
    }

    /// Collective, for ranks that do not all see one inode. On `node_local` storage, machines share nothing.
    pub(crate) fn find(comm: &FileComm, name: &Path, facts: &Facts, node_local: bool) -> Self {
        let Some(peers) = comm.others() else { return Self::by_all(comm) };
        let inodes = peers.gather(hash((inode(facts, name), node_local.then(machine))));
        let devices = peers.gather(facts.inode.map_or(0, |(device, _)| device));
        let names = peers.gather(hash(anchored(name, &facts.driver)));
        let is_one_on = |node: &Vec<usize>| {
            node.iter().all(|&rank| (inodes[rank], devices[rank]) == (inodes[node[0]], devices[node[0]]))
        };
        // Some file systems give each client its own inode numbers.
        if !node_local && names.iter().all(|&name| name == names[0]) && comm.nodes.iter().all(is_one_on) {
            return Self::by_all(comm);
        }

        let mut nodes_of = BTreeMap::<u64, Vec<usize>>::new();
        for (node, ranks) in comm.nodes.iter().enumerate() {
            ranks.iter().for_each(|&rank| nodes_of.entry(inodes[rank]).or_default().push(node));
        }
        nodes_of.values_mut().for_each(Vec::dedup);
        let (me, home) = (peers.rank, &comm.nodes[comm.place.node]);
        let shares = |&(_, &rank): &(usize, &usize)| (inodes[rank], devices[rank]) == (inodes[me], devices[me]);
        let sharers: Vec<_> = home.iter().enumerate().filter(shares).map(|(node_rank, _)| node_rank).collect();
        let nodes = &nodes_of[&inodes[me]];
        let place = Place {
            nodes: nodes.len(),
            node: nodes.partition_point(|&node| node < comm.place.node),
            node_ranks: sharers.len(),
            node_rank: sharers.partition_point(|&node_rank| node_rank < comm.place.node_rank),
            invitation: &[],
        };
        let spans_nodes = nodes_of.values().any(|nodes| nodes.len() > 1);
        Self { place, is_one_file: false, spans_nodes }
    }
}

/// What every node calls the file. The device is left out: each mount has its own number.
pub(super) fn inode(facts: &Facts, name: &Path) -> u64 {
    facts.inode.map_or_else(|| hash(anchored(name, &facts.driver)), |(_, inode)| inode)
}

/// Collective over the node.
pub(super) fn has_many_devices(comm: &FileComm, facts: &Facts) -> bool {
    let device = facts.inode.map_or(0, |(device, _)| device);
    let agreed = comm.within_node(FOR_NODE, |group| group.agree(Ok(()), [device, !device]));
    agreed.is_ok_and(|[greatest, inverted_least]| greatest != !inverted_least)
}

/// The running kernel, whose own disks and page cache are nobody else's.
pub(super) fn machine() -> u64 {
    static BOOT: LazyLock<u64> = LazyLock::new(|| hash(std::fs::read("/proc/sys/kernel/random/boot_id").ok()));
    *BOOT
}

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// `name` with an absolute path after the driver's prefix, if it has one.
pub(crate) fn anchored(name: &Path, driver: &str) -> PathBuf {
    let name = name.as_os_str().as_bytes();
    let names_driver = |word: &str| word.eq_ignore_ascii_case(driver) || nearest_driver(word) == Some(driver);
    let colon = name.iter().position(|&byte| byte == b':');
    let colon = colon.filter(|&colon| str::from_utf8(&name[..colon]).is_ok_and(names_driver));
    let (prefix, path) = name.split_at(colon.map_or(0, |colon| colon + 1));
    let path = PathBuf::from(OsString::from_vec(path.to_vec()));
    let path = std::path::absolute(&path).unwrap_or(path);
    OsString::from_vec([prefix, path.as_os_str().as_bytes()].concat()).into()
}
