//! What an open file consists of, and the frame of its calls.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::Driver;
use adio_core::hints::{Hints, Setting};
use adio_core::independent::Batcher;
use adio_core::queue::Pump;
use adio_core::stats::Recorder;
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::view::View;
use adio_core::{Direction, Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::comm::{CommLease, Routine};
use crate::datatype::Referenced;
use crate::exchange::Group;
use crate::ffi::MPI_Group;
use crate::host::RankGroup;
use crate::payload::Staging;
use crate::representation::Representation;
use crate::request::Request;
use crate::settings::Settings;
use crate::storage::Storage;
use crate::{Mode, progress};

/// A view with what the program made it from.
#[derive(Default)]
pub(super) struct TypedView {
    pub(super) view: View,
    pub(super) representation: Representation,
    pub(super) displacement: u64,
    /// The etype and the filetype, unless this is the view that the file was opened with.
    pub(super) types: Option<[Referenced; 2]>,
    /// Of all ranks' views.
    pub(super) any_has_short_runs: bool,
    /// Whether some rank converts its data, or uses a GPU.
    pub(super) any_stages: bool,
}

/// A file that the ranks of a communicator have opened together. Its calls follow the MPI calls of the same
/// meaning, check their arguments as those do, and are collective where those are. A collective call that fails
/// on one rank fails on all, unless a hint has made it local.
pub struct File {
    pub(super) name: Arc<Path>,
    pub(super) mode: Mode,
    /// All that any rank's mode asks for.
    pub(super) joint_mode: Mode,
    pub(super) comm: CommLease,
    pub(super) driver: Arc<dyn Driver>,
    pub(super) storage: Arc<Storage>,
    /// The hints as they were asked for at the open.
    pub(super) asked: Hints,
    /// The program's own among them.
    pub(super) given: Vec<Setting>,
    /// On the first rank of a file that is deleted on close: a name that survives a change of folder.
    pub(super) name_to_delete: Option<PathBuf>,
    pub(super) stats: Recorder,
    /// Whether rank 0 wants statistics.
    pub(super) reports: bool,
    /// Whether the node's other ranks may yet open the file through its first rank's.
    pub(super) is_shared_on_node: bool,

    pub(super) settings: Mutex<Arc<Settings>>,
    pub(super) view: Mutex<Arc<TypedView>>,
    /// The individual pointer, in data bytes of the view.
    pub(super) position: Mutex<u64>,
    /// Whether this rank may have moved the shared pointer off zero.
    pub(super) has_moved_shared: AtomicBool,
    pub(super) is_atomic: AtomicBool,
    pub(super) is_open: AtomicBool,

    /// With the name of the routine that ends it.
    pub(super) split: Mutex<Option<(Direction, &'static str, Request)>>,
    pub(super) pump: Option<Pump>,
    /// Made on first use, with the hints of that time.
    pub(super) batcher: Mutex<Option<Arc<Batcher>>>,
    pub(super) independent_workers: WorkQueue,
    /// One at a time, so that nonblocking collectives get the node's buffers in call order.
    pub(super) collective_workers: WorkQueue,
    pub(super) last_collective: Mutex<Option<Ticket>>,
    pub(super) ranks: RankGroup,
}

impl File {
    /// The name that the file was opened by.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The mode that the file was opened with.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// False once the file has been closed, by the program or by `MPI_Finalize`.
    pub fn is_open(&self) -> bool {
        self.is_open.load(SeqCst)
    }

    /// The group that opened the file. The caller frees it.
    pub fn group(&self) -> Result<MPI_Group> {
        self.call("MPI_File_get_group", || self.ranks.duplicate())
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    /// The frame of every call: the file must be open, the time counts under its `name`, and an error names the file.
    pub(super) fn call<T>(&self, name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _blocked = self.stats.routine(name);
        let outcome = if self.is_open() { body() } else { Err(Error::new(ErrorKind::Handle, "the file is closed")) };
        outcome.map_err(|error| error.at(&self.name))
    }

    /// The same for a call that is collective.
    pub(super) fn call_as<T>(&self, routine: Routine, body: impl FnOnce() -> Result<T>) -> Result<T> {
        routine.run(|| self.call(routine.name(), body))
    }

    /// Runs a collective step of all ranks, after the nonblocking collectives that came before it.
    pub(super) fn together<T>(&self, step: impl FnOnce(&mut Group<'_>) -> T) -> T {
        self.await_collectives();
        self.comm.together(step)
    }

    /// Enters an operation among the file's requests.
    pub(super) fn request(&self, ticket: Ticket, staging: Option<Staging>) -> Request {
        self.storage.requests.enter(Request::new(ticket, self.name.clone(), self.stats.clone(), staging))
    }

    pub(super) fn await_collectives(&self) {
        let last = self.last_collective.lock().take();
        last.iter().for_each(|ticket| progress::wait_for(|| ticket.is_finished().then_some(())));
    }

    /// Collective: makes any rank's failure every rank's.
    pub(super) fn unite<T>(&self, outcome: Result<T>) -> Result<T> {
        self.together(|group| group.unite(outcome))
    }

    /// Collective: checks that every rank has passed the same `what`.
    pub(super) fn insist_on_same(&self, what: &str, value: Result<u64>) -> Result<u64> {
        self.together(|group| same_everywhere(group, what, value))
    }

    /// Collective: rank 0 does `work`, and every rank learns the outcome.
    pub(super) fn on_first_rank(&self, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
        let outcome = if self.comm.place.is_first() { adio_core::catch_panic(work) } else { Ok(0) };
        let mine = *outcome.as_ref().unwrap_or(&0);
        self.together(|group| group.agree(outcome.map(drop), [mine])).map(|[answer]| answer)
    }
}

fn same_everywhere(group: &mut Group<'_>, what: &str, value: Result<u64>) -> Result<u64> {
    let mine = *value.as_ref().unwrap_or(&0);
    let [greatest, inverted_least] = group.agree(value.map(drop), [mine, !mine])?;
    if greatest != !inverted_least {
        return Err(Error::new(ErrorKind::NotSame, format_args!("the ranks passed different values for {what}")));
    }
    Ok(mine)
}

pub(super) fn non_negative(what: &str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| Error::new(ErrorKind::Argument, format_args!("the {what} {value} is negative")))
}
