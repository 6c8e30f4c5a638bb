//! The one behaviour suite for every driver, layer and plugin. A check that needs something which the driver does
//! not claim is skipped, and says so.

mod extras;
mod files;
mod fixture;
mod locks;
mod transfers;
mod verdict;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;

use adio_core::driver::Driver;
use adio_core::hints::Hints;
use adio_core::{Error, catch_panic};

use self::fixture::Fixture;
pub use self::verdict::{Objection, Verdict};

/// One promise that a driver makes.
pub struct Check {
    /// The promise, as an identifier.
    pub name: &'static str,
    body: fn(&Fixture) -> Verdict,
}

macro_rules! checks {
    ($($module:ident: $($check:ident),+;)+) => {
        &[$($(Check { name: stringify!($check), body: $module::$check }),+),+]
    };
}

/// Every check, the plainest first.
pub const CHECKS: &[Check] = checks! {
    files:
        creation_follows_its_mode,
        data_outlives_the_handle,
        a_deleted_file_is_gone,
        resizing_cuts_and_extends_with_zeros,
        allocating_never_shrinks,
        a_refused_write_is_reported,
        a_write_out_of_reach_is_reported;
    transfers:
        a_read_is_short_only_at_the_end,
        holes_read_as_zeros,
        empty_transfers_change_nothing,
        a_long_transfer_is_whole,
        offsets_have_64_bits,
        scattered_transfers_match_a_byte_array,
        threads_keep_to_their_own_bytes,
        handles_keep_to_their_own_bytes;
    locks:
        locks_exclude_other_threads,
        locks_exclude_other_handles,
        readers_share_and_neighbours_pass,
        a_thread_may_lock_again,
        a_failure_under_a_lock_is_returned,
        writes_wait_for_locks;
    extras:
        mappings_agree_with_transfers,
        the_queue_agrees_with_transfers,
        the_queue_reports_a_refused_write,
        a_poll_never_blocks,
        a_flushed_range_is_in_the_global_file;
};

impl Check {
    /// Runs the check on a new file in `folder`, which may start with a prefix if `driver` reads those, and then
    /// deletes the file.
    pub fn run(&self, driver: Arc<dyn Driver>, folder: &Path, hints: &Hints, limit: Duration) -> Verdict {
        let (fixture, body) = (Fixture::new(driver, folder, hints), self.body);
        let (sender, receiver) = mpsc::channel();
        let work = move || {
            let verdict = catch_panic(|| Ok(body(&fixture))).unwrap_or_else(|panic| Err(panic.into()));
            // A driver that cannot delete has its own check.
            let _ = catch_panic(|| fixture.delete());
            // After the limit, nobody listens.
            let _ = sender.send(verdict);
        };
        std::thread::Builder::new().spawn(work).map_err(|cause| Error::system("start a thread", cause))?;
        receiver.recv_timeout(limit).unwrap_or(Err(Objection::Hung(limit)))
    }
}
