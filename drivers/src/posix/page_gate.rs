//! Keeps a node's processes off a file's pages while one of them drops these.
//!
//! The kernel does not drop a page that is in use, and FUSE uses the pages of a write until the server has answered.
//! The file's own locks would travel to the server, so the turns are taken on an empty file in `/dev/shm`.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Arc, Weak};

use adio_core::posix::Uninherited;
use adio_core::{Direction, Result};
use parking_lot::Mutex;

use crate::range_lock::{LAST_BYTE, RangeLocks};

/// One descriptor serves all files of the process, each with two bytes of its own.
struct LockFile {
    file: Uninherited,
    locks: RangeLocks,
}

impl LockFile {
    fn shared() -> Option<Arc<Self>> {
        static OPEN: Mutex<Weak<LockFile>> = Mutex::new(Weak::new());
        let mut open = OPEN.lock();
        open.upgrade().or_else(|| Self::open().map(Arc::new).inspect(|opened| *open = Arc::downgrade(opened)))
    }

    /// `None` also if another user could hold its locks for ever.
    fn open() -> Option<Self> {
        let user = nix::unistd::geteuid().as_raw();
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(format!("/dev/shm/adio-pages-{user}")).ok()?;
        let is_private = file.metadata().is_ok_and(|metadata| metadata.uid() == user && metadata.mode() & 0o077 == 0);
        is_private.then(|| Self { file: file.into(), locks: RangeLocks::default() })
    }

    fn holding(&self, byte: u64, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.locks.with_lock(&*self.file, byte..byte + 1, intent, guarded)
    }
}

/// The default one stops nobody.
#[derive(Default)]
pub(super) struct PageGate {
    lock_file: Option<Arc<LockFile>>,
    /// The byte that all pass first. The next one stands for the pages.
    turnstile: u64,
}

impl PageGate {
    pub(super) fn of(inode: (u64, u64)) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(inode);
        Self { lock_file: LockFile::shared(), turnstile: hash % (LAST_BYTE / 2) * 2 }
    }

    /// Runs a transfer, beside others.
    pub(super) fn using<T>(&self, mut transfer: impl FnMut() -> Result<T>) -> Result<T> {
        let Some(lock_file) = &self.lock_file else { return transfer() };
        // The kernel lets new sharers overtake a waiting holder, so transfers that overlap would keep it out for good.
        lock_file.holding(self.turnstile, Direction::Read, &mut || Ok(()))?;
        let mut outcome = None;
        lock_file
            .holding(self.turnstile + 1, Direction::Read, &mut || transfer().map(|value| outcome = Some(value)))?;
        Ok(outcome.expect("the transfer has run"))
    }

    /// Runs `drop_pages` once the transfers under way have ended, and before any other.
    pub(super) fn alone(&self, mut drop_pages: impl FnMut() -> Result<()>) -> Result<()> {
        let Some(lock_file) = &self.lock_file else { return drop_pages() };
        let mut past_turnstile = || lock_file.holding(self.turnstile + 1, Direction::Write, &mut drop_pages);
        lock_file.holding(self.turnstile, Direction::Write, &mut past_turnstile)
    }
}
