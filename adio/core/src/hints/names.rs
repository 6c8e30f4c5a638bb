//! What somebody meant by a key that is not in the table.

use std::sync::LazyLock;

use super::{TABLE, aliases};
use crate::posix::plugins;

/// What other tools call the same thing.
const SYNONYMS: [(&str, &str); 4] = [
    ("stripe_count", "striping_factor"),
    ("striping_size", "striping_unit"),
    ("striping_count", "striping_factor"),
    ("cache_dir", "adio_cache_path"),
];

/// Keys of the MPI standard, of ROMIO and of Cray that adio has no use for, by how they start.
const FOREIGN: [&str; 25] = [
    "access_style",
    "abort_on_rw_error",
    "cb_align",
    "cb_block_size",
    "chunked",
    "cray_cb_nodes_multiplier",
    "direct_io",
    "direct_read",
    "direct_write",
    "filename",
    "io_node_list",
    "mpi_",
    "nb_proc",
    "num_io_nodes",
    "romio_aggregator_list",
    "romio_cb_alltoall",
    "romio_cb_ds_threshold",
    "romio_cb_fr_",
    "romio_cb_pfr",
    "romio_filesystem_type",
    "romio_lustre_",
    "romio_min_fdomain_size",
    "romio_pvfs2_",
    "romio_synchronizing",
    "romio_visibility_immediate",
];

/// Whether `key` is a proper hint, but for another MPI-IO layer.
pub(super) fn is_foreign(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    // Of ROMIO's hints for Lustre, adio has those for lock-ahead, but for its flags.
    let is_lock_ahead = key.starts_with("romio_lustre_cb_lock") && !key.ends_with("_flags");
    !is_lock_ahead && FOREIGN.iter().any(|start| key.starts_with(start))
}

/// Whether `key` starts with an installed plugin's name and an underscore, and is no slip for one of adio's hints.
pub(super) fn is_of_plugin(key: &str) -> bool {
    static STARTS: LazyLock<Vec<String>> =
        LazyLock::new(|| plugins::available().keys().map(|name| name.to_ascii_lowercase() + "_").collect());
    let key = key.to_ascii_lowercase();
    STARTS.iter().any(|start| key.starts_with(start)) && suggestion(&key).is_none()
}

/// The hint that `key` narrowly misses.
pub(super) fn suggestion(key: &str) -> Option<&'static str> {
    let key = key.trim().to_ascii_lowercase().replace(['-', '.', ' '], "_");
    let stem = |name| ["adio_", "romio_"].iter().find_map(|prefix| str::strip_prefix(name, prefix)).unwrap_or(name);
    let names = TABLE.iter().map(|hint| hint.name).chain(aliases::NAMES).map(|name| (name, name));
    let scored = names.chain(SYNONYMS).map(|(spelling, name)| {
        // A wrong or missing prefix counts as one slip.
        let slips = strsim::osa_distance(&key, spelling).min(1 + strsim::osa_distance(stem(&key), stem(spelling)));
        (slips, name)
    });
    scored.min_by_key(|&(slips, _)| slips).filter(|&(slips, _)| slips <= 2 && !is_foreign(&key)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_misses_get_a_suggestion() {
        let cases = [
            ("cb_bufer_size", "cb_buffer_size"),
            ("CB-Node", "cb_nodes"),
            ("romio_cb_wirte", "romio_cb_write"),
            ("cache", "adio_cache"),
            ("romio_cb_nodes", "cb_nodes"),
            ("stripe_count", "striping_factor"),
            ("e10_cahce", "e10_cache"),
            ("romio_lustre_cb_lockahead_write", "romio_lustre_cb_lock_ahead_write"),
        ];
        cases.into_iter().for_each(|(key, name)| assert_eq!(suggestion(key), Some(name), "{key}"));
    }

    #[test]
    fn other_libraries_hints_get_none() {
        for key in ["nc_header_align_size", "nc_burst_buf", "romio_cb_pfr", "cb_block_size", "IBM_largeblock_io", ""] {
            assert_eq!(suggestion(key), None, "{key}");
        }
    }
}
