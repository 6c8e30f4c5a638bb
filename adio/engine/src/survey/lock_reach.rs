//! Measures whether a lock on one node stops the others.

use std::hash::{BuildHasher, RandomState};

use adio_core::driver::Handle;
use adio_core::{Direction, catch_panic};

use crate::comm::FileComm;

/// No data lies this far out.
const FAR: u64 = 1 << 62;

/// Collective. Rank 0 locks a byte that no other job would choose, and every other node must see that.
pub(super) fn spans_nodes(comm: &FileComm, file: &dyn Handle) -> bool {
    let compare = |locked: u64| {
        let agree = |word: u64| comm.together(|group| group.agree(Ok(()), [word])).map_or(word, |[word]| word);
        let byte = agree(locked);
        let looks = comm.place.node != 0 && comm.place.node_rank == 0;
        let is_blind = byte == 0 || (looks && !catch_panic(|| Ok(file.is_locked(byte..byte + 1))).unwrap_or(false));
        agree(is_blind.into()) == 0
    };
    let mut answer = None;
    if comm.place.is_first() {
        let byte = FAR + RandomState::new().hash_one(()) % (FAR / 2);
        // Locks that fail reach nowhere, and the other ranks learn that below.
        let _ = catch_panic(|| {
            file.with_lock(byte..byte + 1, Direction::Read, &mut || {
                answer.get_or_insert_with(|| compare(byte));
                Ok(())
            })
        });
    }
    answer.unwrap_or_else(|| compare(0))
}
