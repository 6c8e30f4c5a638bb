//! Sleeping on a word, between threads or processes. The model tests put their own in this file's place.

pub(super) use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps unless `word` differs from `expected`. May return early.
pub(super) fn wait(word: &AtomicU32, expected: u32, limit: Option<Duration>) {
    let limit = limit.map(|limit| *nix::sys::time::TimeSpec::from(limit).as_ref());
    call(word, libc::FUTEX_WAIT, expected, limit.as_ref());
}

pub(super) fn wake_all(word: &AtomicU32) {
    call(word, libc::FUTEX_WAKE, i32::MAX as u32, None);
}

fn call(word: &AtomicU32, operation: libc::c_int, value: u32, limit: Option<&libc::timespec>) {
    let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the word and the time limit outlive the call, and the kernel only reads them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, value, limit) };
}
