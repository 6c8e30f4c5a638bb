//! Atomic mode: each transfer runs whole under a lock, straight on the global file.

use std::sync::atomic::Ordering::SeqCst;

use adio_core::access::Access;
use adio_core::driver::Handle;
use adio_core::hints::Hints;
use adio_core::stats::PastCache;
use adio_core::{Result, catch_panic, independent};

use super::state::File;
use crate::comm::{Routine, Word};
use crate::host::Update;
use crate::progress;

impl File {
    /// Whether the file is in atomic mode.
    pub fn is_atomic(&self) -> bool {
        self.is_atomic.load(SeqCst)
    }

    /// Collective. Enters or leaves atomic mode.
    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        self.call_as(Routine::SetAtomicity, || {
            self.insist_on_same("atomicity", Ok(atomic.into()))?;
            if atomic && !self.storage.has_locks() {
                self.comm.words().transpose()?;
            }
            self.storage.drain()?;
            self.is_atomic.store(atomic, SeqCst);
            Ok(())
        })
    }

    pub(super) fn transfer_atomically(&self, access: &Access, hints: &Hints) -> Result<u64> {
        self.atomically(access, |store| independent::transfer(store, access, hints))
    }

    /// Runs `transfer` while no other rank can touch the file's side of `access`.
    pub(super) fn atomically(&self, access: &Access, transfer: impl Fn(&dyn Handle) -> Result<u64>) -> Result<u64> {
        if access.file.is_empty() {
            return Ok(0);
        }
        self.storage.count_past_cache(access, PastCache::Atomic);
        let transfer = |store: &dyn Handle| catch_panic(|| transfer(store));
        let in_turn = || self.in_turn(|| self.storage.past_caches(access, transfer));
        self.storage.under_lock(access, transfer).unwrap_or_else(in_turn)
    }

    /// Where the file system's locks do not reach every rank, the ranks queue for the whole file.
    fn in_turn(&self, transfer: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let ticket = self.comm.update(Word::NextTicket, Update::Add(1))?;
        progress::poll_for(|| match self.comm.update(Word::NowServing, Update::Read) {
            Ok(serving) if serving != ticket => None,
            answer => Some(answer),
        })?;
        let moved = transfer();
        self.comm.update(Word::NowServing, Update::Add(1)).and(moved)
    }
}
