//! The cache's share of what the system allows a process.

use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};

/// How long a failing flush is still tried once somebody waits for it.
pub const GRACE: Duration = Duration::from_millis(if cfg!(test) { 200 } else { 10_000 });

/// A write beyond this place in a file would kill the process with `SIGXFSZ`.
pub fn longest_file() -> u64 {
    soft_limit(Resource::RLIMIT_FSIZE)
}

/// How many opens may be members of a cache. Each holds a descriptor of its journal.
pub fn members() -> usize {
    descriptors() / 8
}

/// How many descriptors of data files and watched files stay open.
pub fn pooled_descriptors() -> usize {
    (descriptors() / 16).clamp(8, 64)
}

/// How many closes may be going on in the background. Each holds two descriptors.
pub fn background_closes() -> usize {
    (descriptors() / 32).clamp(1, 32)
}

fn descriptors() -> usize {
    soft_limit(Resource::RLIMIT_NOFILE).try_into().unwrap_or(usize::MAX)
}

fn soft_limit(resource: Resource) -> u64 {
    getrlimit(resource).map_or(u64::MAX, |(soft, _)| soft)
}
