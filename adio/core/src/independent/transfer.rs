//! Takes an access along its route.

use super::state::Independent;
use crate::Result;
use crate::access::Access;
use crate::driver::Handle;
use crate::hints::Hints;
use crate::route::Route;

/// Carries out `access`, and returns the data bytes moved.
///
/// The count is short only at the end of the file; memory past it is not touched. A write changes no bytes but
/// its own. Extra memory is at most `ind_rd_buffer_size` or `ind_wr_buffer_size`.
pub fn transfer(store: &dyn Handle, access: &Access, hints: &Hints) -> Result<u64> {
    if access.file.is_empty() {
        return Ok(0);
    }
    let mut transfer = Independent::new(store, hints);
    let rule = transfer.rule(access);
    rule.count(access.direction, &access.file, store.stats());
    match rule.take(access.direction) {
        Route::Map => transfer.mapped(access),
        Route::Sieve => transfer.sieved(access),
        _ => transfer.plain(access),
    }
}
