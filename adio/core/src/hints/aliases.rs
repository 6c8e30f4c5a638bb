//! Other layers' names and values for adio's hints: Exascale10's, ROMIO's, OMPIO's and Cray's.

use super::parse_switch;

/// ROMIO's name is longer than Open MPI lets a key be.
const ROMIO_EXTENTS: &str = "romio_lustre_cb_lock_ahead_num_extents";
const CRAY_LOCK_MODE: &str = "cray_cb_write_lock_mode";

pub(super) const NAMES: [&str; 9] = [
    "e10_cache",
    "e10_cache_path",
    "e10_cache_threads",
    "e10_cache_flush_flag",
    "e10_cache_discard_flag",
    "stripe_size",
    "stripe_width",
    ROMIO_EXTENTS,
    CRAY_LOCK_MODE,
];

/// The setting in adio's own words. `key` is in lower case.
pub(super) fn resolve<'a>(key: &'a str, value: &'a str) -> (&'a str, &'a str) {
    let is = |word: &str| value.eq_ignore_ascii_case(word);
    match (key, parse_switch(value)) {
        ("e10_cache", Some(true)) => ("adio_cache", "relaxed"),
        ("e10_cache", _) if is("coherent") => ("adio_cache", "enable"),
        ("e10_cache", _) => ("adio_cache", value),
        ("e10_cache_path", _) => ("adio_cache_path", value),
        ("e10_cache_threads", _) => ("adio_cache_threads", value),
        ("e10_cache_flush_flag", _) if is("flush_immediate") => ("adio_cache_flush", "immediate"),
        ("e10_cache_flush_flag", _) if is("flush_onclose") => ("adio_cache_flush", "onclose"),
        ("e10_cache_flush_flag", _) if is("flush_none") => ("adio_cache_flush", "manual"),
        ("e10_cache_flush_flag", _) => ("adio_cache_flush", value),
        ("e10_cache_discard_flag", Some(discard)) => ("adio_cache_keep", if discard { "false" } else { "true" }),
        ("e10_cache_discard_flag", None) => ("adio_cache_keep", value),
        ("striping_factor" | "stripe_width", _) if is("-1") => ("striping_factor", "65535"),
        ("stripe_size", _) => ("striping_unit", if is("0") { "automatic" } else { value }),
        ("stripe_width", _) => ("striping_factor", if is("0") { "automatic" } else { value }),
        (ROMIO_EXTENTS, _) => ("adio_lock_ahead_extents", value),
        (CRAY_LOCK_MODE, _) if is("0") => ("romio_lustre_cb_lock_ahead_write", "false"),
        (CRAY_LOCK_MODE, _) if is("2") => ("romio_lustre_cb_lock_ahead_write", "true"),
        // Mode 1 must not pass for a yes.
        (CRAY_LOCK_MODE, _) => ("romio_lustre_cb_lock_ahead_write", ""),
        _ => (key, value),
    }
}

/// What `key` takes, where the hint that it sets `expects` that.
pub(super) fn expectation(key: &str, expects: String) -> String {
    match key {
        "striping_factor" | "stripe_width" => format!("{expects}, or -1 for all targets"),
        CRAY_LOCK_MODE => "0, or 2 for lock-ahead; adio has no group locks, which are mode 1".into(),
        _ => expects,
    }
}
