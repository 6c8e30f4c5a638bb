//! Keeps file communicators for the next open on the same communicator of the program: forming one costs far more than opening a file.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use adio_core::Result;
use parking_lot::Mutex;

use super::FileComm;
use crate::ffi::{self, MPI_Comm};
use crate::host::{Attribute, Comm};

/// Whether a communicator is kept is settled when it forms, since only opens come in the same order on every rank.
const KEPT_PER_COMMUNICATOR: usize = 2;

static KEPT: Attribute<KeptComms> = Attribute::new();
static POOL: Mutex<BTreeMap<u64, Pooled>> = Mutex::new(BTreeMap::new());

struct Pooled {
    comm: Arc<FileComm>,
    is_leased: bool,
    is_kept: bool,
}

/// The ids of the file communicators that are kept for one of the program's.
#[derive(Default)]
struct KeptComms(Mutex<Vec<u64>>);

impl Drop for KeptComms {
    fn drop(&mut self) {
        self.0.get_mut().iter().for_each(|&id| amend(id, |entry| entry.is_kept = false));
    }
}

/// A communicator at work for one file.
#[derive(Clone)]
pub(crate) struct CommLease(Arc<FileComm>);

impl CommLease {
    /// Collective. The communicator may serve another file at once.
    pub(crate) fn release(&self) {
        self.serve_words(false);
        amend(self.id, |entry| entry.is_leased = false);
    }
}

impl Deref for CommLease {
    type Target = FileComm;

    fn deref(&self) -> &FileComm {
        &self.0
    }
}

/// Collective over `handle`: a communicator of its ranks that no other file is using.
///
/// # Safety
/// `handle` is null or a valid communicator.
pub(crate) unsafe fn acquire(handle: MPI_Comm) -> Result<CommLease> {
    // SAFETY: by the caller's word. A communicator of one never calls with it, and any other has its own duplicate.
    let program = unsafe { Comm::borrow(handle) }?;
    if program.size == 1 {
        return Ok(CommLease(Arc::new(FileComm::form(program)?)));
    }
    // SAFETY: MPI allows one collective call at a time on a communicator.
    let kept_comms = unsafe { KEPT.on(handle) }?;
    let mut kept = kept_comms.0.lock();
    if let Some(comm) = idle_on_every_rank(program, &kept) {
        return Ok(CommLease(comm));
    }
    let comm = Arc::new(FileComm::form(program)?);
    // Freeing a window waits for all ranks, which freeing the program's communicator must not.
    let is_kept = kept.len() < KEPT_PER_COMMUNICATOR && (comm.words.is_none() || handle == ffi::COMM_WORLD);
    kept.extend(is_kept.then_some(comm.id));
    POOL.lock().insert(comm.id, Pooled { comm: comm.clone(), is_leased: true, is_kept });
    Ok(CommLease(comm))
}

/// Another thread's close may have ended on some ranks only, so they vote.
fn idle_on_every_rank(program: Comm, kept: &[u64]) -> Option<Arc<FileComm>> {
    kept.first()?;
    let is_idle = |id: &u64| POOL.lock().get(id).is_some_and(|entry| !entry.is_leased).into();
    let mut votes: Vec<u64> = kept.iter().map(is_idle).collect();
    program.reduce(&mut votes, ffi::BAND);
    let mut pool = POOL.lock();
    let entry = pool.get_mut(&kept[votes.iter().position(|&vote| vote != 0)?])?;
    entry.is_leased = true;
    Some(entry.comm.clone())
}

/// Changes a communicator's entry, and frees the communicator if it is then neither in use nor kept.
fn amend(id: u64, change: impl FnOnce(&mut Pooled)) {
    let mut pool = POOL.lock();
    let Some(entry) = pool.get_mut(&id) else { return };
    change(entry);
    if !entry.is_leased
        && !entry.is_kept
        && let Some(entry) = pool.remove(&id)
    {
        drop(pool);
        entry.comm.free();
    }
}

/// When MPI ends, after the last file has been closed.
pub(crate) fn free_all() {
    let pool = std::mem::take(&mut *POOL.lock());
    pool.values().for_each(|entry| entry.comm.free());
}
