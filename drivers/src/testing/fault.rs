//! Fails the Nth call.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use adio_core::{Error, Result};

use super::{Call, Interceptor};

/// Fails some calls of one kind with an `errno`. Calls count from 1.
pub struct Fault {
    call: Call,
    failing: RangeInclusive<u64>,
    errno: i32,
    seen: AtomicU64,
}

impl Fault {
    /// Fails the `nth` such call and no other.
    pub fn once(call: Call, nth: u64, errno: i32) -> Arc<Self> {
        Arc::new(Self { call, failing: nth..=nth, errno, seen: AtomicU64::new(0) })
    }

    /// Fails the `nth` such call and all later ones.
    pub fn for_good(call: Call, nth: u64, errno: i32) -> Arc<Self> {
        Arc::new(Self { call, failing: nth..=u64::MAX, errno, seen: AtomicU64::new(0) })
    }

    /// Whether a call has failed yet.
    pub fn has_struck(&self) -> bool {
        self.seen.load(SeqCst) >= *self.failing.start()
    }
}

impl Interceptor for Fault {
    fn before(&self, call: Call, _bytes: Range<u64>) -> Result<()> {
        if call == self.call && self.failing.contains(&(self.seen.fetch_add(1, SeqCst) + 1)) {
            let action = format!("{call:?}").to_lowercase();
            return Err(Error::system(action, io::Error::from_raw_os_error(self.errno)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_fault_counts_only_its_own_kind() {
        let fault = Fault::for_good(Call::Write, 2, libc::EIO);
        let calls = [Call::Read, Call::Write, Call::Write, Call::Read, Call::Write];
        assert_eq!(calls.map(|call| fault.before(call, 0..1).is_ok()), [true, true, false, true, false]);
        assert!(fault.has_struck());
    }
}
