//! Keeps file communicators for the next open by the same ranks: forming one costs far more than opening a file.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use adio_core::Result;
use parking_lot::Mutex;

use super::FileComm;
use super::attendance::Arrival;
use crate::ffi::{self, MPI_Comm};
use crate::host::{Attribute, Comm};
use crate::progress;

/// The ranks settle whether a communicator is kept when it forms, since closes may come in any order.
const KEPT_PER_COMMUNICATOR: usize = 2;
/// Beside the world's. MPICH has some 2,000 communicators, and the program may need them all.
const MOST_KEPT: usize = 4;

static KEPT: Attribute<KeptComms> = Attribute::new();
/// For the world, and for every communicator like it.
static KEPT_FOR_WORLD: KeptComms = KeptComms(Mutex::new(Vec::new()));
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

/// Collective over `handle`: for `file`, a communicator of its ranks that no other file is using, and whether all of
/// them have passed the same `token`.
///
/// # Safety
/// `handle` is null or a valid communicator.
pub(crate) unsafe fn acquire(handle: MPI_Comm, file: &Path, token: u64) -> Result<(CommLease, bool)> {
    // SAFETY: by the caller's word. A communicator of one never calls with it, and any other has its own duplicate.
    let program = unsafe { Comm::borrow(handle) }?;
    if program.size == 1 {
        return Ok((CommLease(Arc::new(FileComm::form(program)?)), true));
    }
    let lasts = program.is_like_the_world();
    // SAFETY: MPI allows one collective call at a time on a communicator.
    let own = (!lasts).then(|| unsafe { KEPT.on(handle) }).transpose()?;
    let KeptComms(kept) = own.as_deref().unwrap_or(&KEPT_FOR_WORLD);

    // Another thread's open or close may have ended on some ranks only, so they vote.
    let idle = reserve(&kept.lock());
    let id = idle.as_ref().map_or(0, |comm| comm.id);
    let has_room = (lasts || kept_beside_the_world() < MOST_KEPT) && kept.lock().len() < KEPT_PER_COMMUNICATOR;
    let mut votes = [id, !id, token, !token, idle.is_some().into(), has_room.into()];
    let arrival = Arc::new(Arrival { file: file.into(), rank: program.rank, ranks: program.size });
    progress::watch(Arc::downgrade(&arrival) as _);
    program.reduce(&mut votes, ffi::BAND);
    drop(arrival);
    let lease = |comm: Arc<FileComm>| {
        file.clone_into(&mut comm.attendance.file.lock());
        CommLease(comm)
    };
    let [ones, zeros, token_ones, token_zeros, all_have_one, all_have_room] = votes;
    let is_same_token = token_ones == !token_zeros;
    match idle {
        Some(comm) if all_have_one != 0 && ones == !zeros => return Ok((lease(comm), is_same_token)),
        Some(comm) => amend(comm.id, |entry| entry.is_leased = false),
        None => {}
    }
    let comm = Arc::new(FileComm::form(program)?);
    // Freeing a window waits for all ranks, which freeing the program's communicator must not.
    let is_kept = all_have_room != 0 && (comm.words.is_none() || lasts);
    POOL.lock().insert(comm.id, Pooled { comm: comm.clone(), is_leased: true, is_kept });
    kept.lock().extend(is_kept.then_some(comm.id));
    Ok((lease(comm), is_same_token))
}

fn kept_beside_the_world() -> usize {
    let all = POOL.lock().values().filter(|entry| entry.is_kept).count();
    all.saturating_sub(KEPT_FOR_WORLD.0.lock().len())
}

/// Leases the idle one of `kept` that has the lowest id.
fn reserve(kept: &[u64]) -> Option<Arc<FileComm>> {
    let mut pool = POOL.lock();
    let id = kept.iter().filter(|id| pool.get(id).is_some_and(|entry| !entry.is_leased)).min()?;
    let entry = pool.get_mut(id)?;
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
