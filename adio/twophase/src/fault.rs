//! Where the simulation makes the exchange panic.

#[cfg(test)]
thread_local! {
    /// How many points are passed before one panics.
    pub(crate) static COUNTDOWN: std::cell::Cell<Option<u64>> = const { std::cell::Cell::new(None) };
}

/// Does nothing outside this crate's tests.
#[inline]
pub(crate) fn point() {
    #[cfg(test)]
    if COUNTDOWN.replace(COUNTDOWN.get().and_then(|left| left.checked_sub(1))) == Some(0) {
        std::panic::resume_unwind(Box::new("planted"));
    }
}
