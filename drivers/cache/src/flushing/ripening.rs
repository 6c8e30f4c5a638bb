//! When writes that nobody waits for are worth a flush. Each flush costs calls, and on a network file system a sync.

use std::time::Duration;

use adio_core::MIB;

use crate::journal::stamp;
use crate::table::slot::CacheSlot;

const WORTH_A_BATCH: u64 = MIB;
/// How long fewer bytes wait for more.
const AGE: Duration = Duration::from_millis(100);

/// What a new record asks of the monitor or the flusher.
pub enum Ripeness {
    Ripe,
    /// The monitor must learn when it is due.
    FirstToWait,
    Waiting,
}

/// Notes a new record of `len` bytes. One that `is_scattered` waits until the writers pause.
pub fn offer(slot: &CacheSlot, sequence: u64, len: u64, is_scattered: bool) -> Ripeness {
    slot.offered.raise_to(sequence + 1);
    if !is_scattered {
        slot.unsent.add(len);
    }
    if slot.unsent.get() >= WORTH_A_BATCH.min(slot.limit.get() / 4) {
        slot.unsent.set(0);
        slot.wanted.raise_to(sequence + 1);
        return Ripeness::Ripe;
    }
    let is_first = slot.due.get() == 0;
    if is_first || is_scattered {
        slot.due.set(stamp::about_now() + AGE.as_nanos() as u64);
    }
    if is_first { Ripeness::FirstToWait } else { Ripeness::Waiting }
}

/// Puts off the time of the records below `goal`, unless somebody has asked for them. Returns when to do so again, so that
/// this ends with the caller's life.
pub fn postpone(slot: &CacheSlot, goal: u64) -> Option<Duration> {
    (slot.wanted.get().max(slot.tail.get()) < goal).then(|| {
        slot.due.set(stamp::now() + AGE.as_nanos() as u64);
        AGE / 4
    })
}

/// Asks for all the records that are waiting.
pub fn ripen_now(slot: &CacheSlot) {
    slot.unsent.set(0);
    slot.wanted.raise_to(slot.offered.get());
}

/// Asks for the records whose time has come. Returns when to look again, if any are left.
pub fn ripen(slot: &CacheSlot) -> Option<Duration> {
    if slot.offered.get() <= slot.wanted.get().max(slot.tail.get()) {
        slot.due.set(0);
        // A writer that came just now may have seen the old time.
        return (slot.offered.get() > slot.wanted.get().max(slot.tail.get())).then_some(AGE);
    }
    // A longer time means that the clock has been put back.
    let rest = Duration::from_nanos(slot.due.get().saturating_sub(stamp::now()));
    if !rest.is_zero() && rest <= AGE {
        return Some(rest);
    }
    // Writers that wait for room have not paused.
    if !slot.lacks_only_room() {
        ripen_now(slot);
    }
    slot.due.set(stamp::now() + AGE.as_nanos() as u64);
    Some(AGE)
}
