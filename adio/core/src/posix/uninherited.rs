//! Descriptors that a forked child does not keep.
//!
//! A lock on an open file description lasts as long as any copy of its descriptor. A helper that a rank has forked
//! would so keep the rank's cache live after the rank's death.

use std::fs::File;
use std::ops::Deref;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// A bit for each descriptor up to Linux's default ceiling. A child of a threaded process may take no lock.
static MARKS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

/// A file whose descriptor leads to `/dev/null` in a forked child.
pub struct Uninherited(File);

impl From<File> for Uninherited {
    fn from(file: File) -> Self {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler is a plain function that makes only async-signal-safe calls.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(let_go)) });
        if let Some((word, bit)) = mark_of(&file) {
            word.fetch_or(bit, SeqCst);
        }
        Self(file)
    }
}

impl Deref for Uninherited {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl Drop for Uninherited {
    fn drop(&mut self) {
        if let Some((word, bit)) = mark_of(&self.0) {
            word.fetch_and(!bit, SeqCst);
        }
    }
}

fn mark_of(file: &File) -> Option<(&'static AtomicU64, u64)> {
    let number = file.as_raw_fd() as usize;
    Some((MARKS.get(number / 64)?, 1 << (number % 64)))
}

/// Runs in the child. The numbers stay taken, since the child has copies of their owners.
extern "C" fn let_go() {
    for (index, word) in MARKS.iter().enumerate().filter(|(_, word)| word.load(SeqCst) != 0) {
        let marks = word.swap(0, SeqCst);
        for number in (0..64).filter(|bit| marks >> bit & 1 != 0).map(|bit| (64 * index + bit) as RawFd) {
            // SAFETY: the descriptor belongs to an `Uninherited`, no other thread runs, and the name is a C string.
            unsafe {
                libc::close(number);
                let blank = libc::open(c"/dev/null".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
                if blank >= 0 && blank != number {
                    libc::dup3(blank, number, libc::O_CLOEXEC);
                    libc::close(blank);
                }
            }
        }
    }
}
