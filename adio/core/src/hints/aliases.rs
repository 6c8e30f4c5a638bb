//! Exascale10's names for the cache hints.

use super::parse_switch;

pub(super) const NAMES: [&str; 5] =
    ["e10_cache", "e10_cache_path", "e10_cache_threads", "e10_cache_flush_flag", "e10_cache_discard_flag"];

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
        ("e10_cache_flush_flag", _) => ("adio_cache_flush", value),
        ("e10_cache_discard_flag", Some(discard)) => ("adio_cache_keep", if discard { "false" } else { "true" }),
        ("e10_cache_discard_flag", None) => ("adio_cache_keep", value),
        _ => (key, value),
    }
}
