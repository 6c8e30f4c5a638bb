//! The prefixes of ROMIO's drivers that adio has none of its own for. Their file systems are mounted, so `ufs` serves.

const ROMIO_PREFIXES: [&str; 17] = [
    "bgl",
    "bglockless",
    "daos",
    "gpfs",
    "hfs",
    "ime",
    "ntfs",
    "panfs",
    "pfs",
    "piofs",
    "pvfs",
    "pvfs2",
    "quobyte",
    "sfs",
    "testfs",
    "xfs",
    "zoidfs",
];

/// The driver that stands in for ROMIO's of this name, unless a plugin has the name.
pub fn nearest_driver(prefix: &str) -> Option<&'static str> {
    ROMIO_PREFIXES.iter().any(|known| known.eq_ignore_ascii_case(prefix)).then_some("ufs")
}
