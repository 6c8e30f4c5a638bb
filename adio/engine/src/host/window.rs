//! Remote words in an MPI window, for a host that has no progress hook.

use std::ffi::c_int;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use adio_core::{Error, ErrorKind, Result};
use parking_lot::{Mutex, MutexGuard};

use super::message::{Comm, Message};
use super::words::{Fetch, RemoteWords, Update, Words};
use crate::ffi::{self, MPI_Win};
use crate::progress;

/// An update under way.
struct Accumulation {
    message: Message,
    /// The operand and the result, which MPI uses until the message has ended.
    values: Option<*mut [u64; 2]>,
}

// SAFETY: a request belongs to no thread, and nothing else refers to the values.
unsafe impl Send for Accumulation {}

impl Accumulation {
    fn test(&mut self) -> Option<u64> {
        self.message.test()?;
        // SAFETY: `start` made the box, and MPI has finished with it.
        self.values.take().map(|values| unsafe { Box::from_raw(values) }[1])
    }
}

pub(crate) struct Window {
    raw: MPI_Win,
    peers: Comm,
    own: Arc<Words>,
}

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for Window {}
// SAFETY: as for `Send`.
unsafe impl Sync for Window {}

impl Window {
    /// Collective. Fails, on all ranks, where the host has no one-sided communication between these ranks.
    pub(crate) fn create(peers: Comm) -> Result<Self> {
        let own = Arc::<Words>::default();
        let (base, bytes) = (own.as_ptr().cast_mut().cast(), size_of_val(&*own));
        let mut raw = ffi::WIN_NULL;
        let _turn = await_turn(peers);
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
        Ok(Self { raw, peers, own })
    }
}

impl RemoteWords for Window {
    fn own(&self) -> &Arc<Words> {
        &self.own
    }

    fn update(&self, rank: usize, word: usize, update: Update) -> u64 {
        let before = progress::poll_for(self.start(rank, word, update));
        if !matches!(update, Update::Read) {
            // SAFETY: the window is locked.
            unsafe { ffi::PMPI_Win_flush(rank as c_int, self.raw) };
        }
        before
    }

    fn start(&self, rank: usize, word: usize, update: Update) -> Fetch {
        assert!(word < self.own.len());
        let (operand, operation) = match update {
            Update::Read => (0, ffi::NO_OP),
            Update::Add(amount) => (amount, ffi::SUM),
            Update::Set(value) => (value, ffi::REPLACE),
            Update::Raise(value) => (value, ffi::MAX),
        };
        let values = Box::into_raw(Box::new([operand, 0]));
        let (from, into, kind) = (values.cast(), values.cast::<u64>().wrapping_add(1).cast(), ffi::UINT64_T);
        // SAFETY: the values are freed only after the message has ended, and the word is in the locked window.
        let message = Message::start(|request| unsafe {
            ffi::PMPI_Rget_accumulate(
                from,
                1,
                kind,
                into,
                1,
                kind,
                rank as c_int,
                word as _,
                1,
                kind,
                operation,
                self.raw,
                request,
            )
        });
        let mut accumulation = Accumulation { message, values: Some(values) };
        Box::new(move || accumulation.test())
    }

    unsafe fn free(&self) {
        let (mut raw, _turn) = (self.raw, await_turn(self.peers));
        // SAFETY: by the caller's word.
        unsafe {
            ffi::PMPI_Win_unlock_all(raw);
            ffi::PMPI_Win_free(&mut raw);
        }
    }
}

/// Collective. Lets a process make or free one window at a time, since Open MPI 5 corrupts its heap otherwise.
/// Simply locking could deadlock: the ranks' threads arrive in any order.
fn await_turn(peers: Comm) -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    // Nobody takes the turn and then waits for a rank that is busy elsewhere.
    peers.reduce(&mut [0], ffi::BOR);
    let mut longest_pause = 100;
    loop {
        let turn = TURN.try_lock();
        let mut any_lacks = [turn.is_none().into()];
        peers.reduce(&mut any_lacks, ffi::BOR);
        if let Some(turn) = turn.filter(|_| any_lacks == [0]) {
            return turn;
        }
        std::thread::sleep(Duration::from_micros(RandomState::new().hash_one(0) % longest_pause));
        longest_pause = (2 * longest_pause).min(50_000);
    }
}
