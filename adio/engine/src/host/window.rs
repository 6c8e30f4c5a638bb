//! A few words on every rank that any rank can update, without the owner's help.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use adio_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::{Message, Peers};
use crate::ffi::{self, MPI_Win};

const WORDS: usize = 8;

/// An atomic change to a word.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Update {
    Read,
    Add(u64),
    Set(u64),
    /// To at least this value.
    Raise(u64),
}

pub(crate) struct Window {
    raw: MPI_Win,
    /// This rank's words. Worker threads use them directly; a word has either a remote writer or a local one.
    pub(crate) own: Arc<[AtomicU64; WORDS]>,
    /// MPI wants the updates that are in flight from one process to agree in their operation.
    turn: Mutex<()>,
}

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for Window {}
// SAFETY: as for `Send`.
unsafe impl Sync for Window {}

impl Window {
    /// Collective. Fails, on all ranks, where the host has no one-sided communication between these ranks.
    pub(crate) fn create(peers: Peers) -> Result<Self> {
        let own = Arc::<[AtomicU64; WORDS]>::default();
        let (base, bytes) = (own.as_ptr().cast_mut().cast(), size_of_val(&*own));
        let mut raw = ffi::WIN_NULL;
        // SAFETY: the words live as long as the window.
        unsafe {
            ffi::PMPI_Comm_set_errhandler(peers.raw(), ffi::ERRORS_RETURN);
            let code = ffi::PMPI_Win_create(
                base,
                bytes as _,
                size_of::<u64>() as c_int,
                ffi::INFO_NULL,
                peers.raw(),
                &mut raw,
            );
            ffi::PMPI_Comm_set_errhandler(peers.raw(), ffi::ERRORS_ARE_FATAL);
            let mut any_failed = [u64::from(code != ffi::MPI_SUCCESS as c_int)];
            peers.reduce(&mut any_failed, ffi::BOR);
            ffi::check(code, "MPI_Win_create")?;
            if any_failed != [0] {
                // A window that only some ranks have cannot be freed, so its memory has to stay.
                std::mem::forget(own);
                return Err(Error::new(ErrorKind::Internal, "MPI_Win_create failed on another rank"));
            }
            ffi::PMPI_Win_lock_all(ffi::MPI_MODE_NOCHECK as c_int, raw);
        }
        Ok(Self { raw, own, turn: Mutex::new(()) })
    }

    /// Changes a word of `rank`, and returns what it held. Without hardware for it, this lasts until that rank's
    /// next MPI call.
    pub(crate) fn update(&self, rank: usize, word: usize, update: Update) -> u64 {
        assert!(word < WORDS);
        let (operand, operation) = match update {
            Update::Read => (0, ffi::NO_OP),
            Update::Add(amount) => (amount, ffi::SUM),
            Update::Set(value) => (value, ffi::REPLACE),
            Update::Raise(value) => (value, ffi::MAX),
        };
        let mut before = 0_u64;
        let (from, into, kind, rank) =
            ((&raw const operand).cast(), (&raw mut before).cast(), ffi::UINT64_T, rank as c_int);
        let _turn = self.turn.lock();
        // SAFETY: both values outlive the wait, and the word is inside the window, which is locked.
        unsafe {
            Message::start(|request| {
                ffi::PMPI_Rget_accumulate(
                    from, 1, kind, into, 1, kind, rank, word as _, 1, kind, operation, self.raw, request,
                )
            })
            .wait();
            if !matches!(update, Update::Read) {
                ffi::PMPI_Win_flush(rank, self.raw);
            }
        }
        before
    }

    /// Collective.
    ///
    /// # Safety
    /// The window is not updated again.
    pub(crate) unsafe fn free(&self) {
        let mut raw = self.raw;
        // SAFETY: by the caller's word.
        unsafe {
            ffi::PMPI_Win_unlock_all(raw);
            ffi::PMPI_Win_free(&mut raw);
        }
    }
}
