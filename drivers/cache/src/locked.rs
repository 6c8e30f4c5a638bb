//! Whether this thread holds a lock on a global file. A flush may need that lock, so the thread must wait for none.

use std::cell::Cell;

use adio_core::{Result, catch_panic};

thread_local! {
    static HOLDS_LOCK: Cell<bool> = const { Cell::new(false) };
}

pub fn holds_lock() -> bool {
    HOLDS_LOCK.get()
}

/// Runs `locking`, which takes a lock and gives it back. Unless the thread holds one already, `flush` comes first.
pub fn after_flush(flush: impl FnOnce() -> Result<()>, locking: impl FnOnce() -> Result<()>) -> Result<()> {
    if holds_lock() {
        return locking();
    }
    flush()?;
    HOLDS_LOCK.set(true);
    let outcome = catch_panic(locking);
    HOLDS_LOCK.set(false);
    outcome
}
