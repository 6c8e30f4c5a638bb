//! Keeps teams for the next open on the same communicator: forming one costs far more than opening a file.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use adio_core::Result;
use parking_lot::Mutex;

use super::Team;
use crate::ffi::{self, MPI_Comm};
use crate::host::{Attribute, Peers};

/// Whether a team is kept is settled when it forms, since only opens come in the same order on every rank.
const KEPT_PER_COMMUNICATOR: usize = 2;

static BENCH: Attribute<Bench> = Attribute::new();
static ROLL: Mutex<BTreeMap<u64, Entry>> = Mutex::new(BTreeMap::new());

struct Entry {
    team: Arc<Team>,
    is_hired: bool,
    is_kept: bool,
}

/// The ids of the teams that are kept for a communicator.
#[derive(Default)]
struct Bench(Mutex<Vec<u64>>);

impl Drop for Bench {
    fn drop(&mut self) {
        self.0.get_mut().iter().for_each(|&id| amend(id, |entry| entry.is_kept = false));
    }
}

/// A team at work for one file.
#[derive(Clone)]
pub(crate) struct Hired(Arc<Team>);

impl Hired {
    /// Collective. The team may serve another file at once.
    pub(crate) fn dismiss(&self) {
        self.serve_words(false);
        amend(self.id, |entry| entry.is_hired = false);
    }
}

impl Deref for Hired {
    type Target = Team;

    fn deref(&self) -> &Team {
        &self.0
    }
}

/// Collective over `comm`: a team of its ranks that no other file is using.
///
/// # Safety
/// `comm` is null or a valid communicator.
pub(crate) unsafe fn hire(comm: MPI_Comm) -> Result<Hired> {
    // SAFETY: by the caller's word. A team of one never calls with it, and any other has its own duplicate.
    let program = unsafe { Peers::borrow(comm) }?;
    if program.size == 1 {
        return Ok(Hired(Arc::new(Team::form(program)?)));
    }
    // SAFETY: MPI allows one collective call at a time on a communicator.
    let bench = unsafe { BENCH.on(comm) }?;
    let mut kept = bench.0.lock();
    if let Some(team) = idle_on_every_rank(program, &kept) {
        return Ok(Hired(team));
    }
    let team = Arc::new(Team::form(program)?);
    // Freeing a window waits for all ranks, which freeing the program's communicator must not.
    let is_kept = kept.len() < KEPT_PER_COMMUNICATOR && (team.words.is_none() || comm == ffi::COMM_WORLD);
    kept.extend(is_kept.then_some(team.id));
    ROLL.lock().insert(team.id, Entry { team: team.clone(), is_hired: true, is_kept });
    Ok(Hired(team))
}

/// Another thread's close may have ended on some ranks only, so they vote.
fn idle_on_every_rank(program: Peers, kept: &[u64]) -> Option<Arc<Team>> {
    kept.first()?;
    let is_idle = |id: &u64| ROLL.lock().get(id).is_some_and(|entry| !entry.is_hired).into();
    let mut votes: Vec<u64> = kept.iter().map(is_idle).collect();
    program.reduce(&mut votes, ffi::BAND);
    let mut roll = ROLL.lock();
    let entry = roll.get_mut(&kept[votes.iter().position(|&vote| vote != 0)?])?;
    entry.is_hired = true;
    Some(entry.team.clone())
}

/// Changes a team's entry, and disbands the team if it is then neither hired nor kept.
fn amend(id: u64, change: impl FnOnce(&mut Entry)) {
    let mut roll = ROLL.lock();
    let Some(entry) = roll.get_mut(&id) else { return };
    change(entry);
    if !entry.is_hired
        && !entry.is_kept
        && let Some(entry) = roll.remove(&id)
    {
        drop(roll);
        entry.team.disband();
    }
}

/// When MPI ends, after the last file has been closed.
pub(crate) fn disband_all() {
    let roll = std::mem::take(&mut *ROLL.lock());
    roll.values().for_each(|entry| entry.team.disband());
}
