//! An open file. Each submodule holds one group of its calls.

mod atomic;
mod close;
mod nonblocking;
mod open;
mod other_opens;
mod pointers;
mod registry;
mod settings;
mod size;
mod transfer;
mod view;
mod visibility;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Driver, Facts, Handle};
use adio_core::hints::Hints;
use adio_core::independent::Batcher;
use adio_core::queue::Pump;
use adio_core::stats::{Phase, Recorder};
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Direction, Error, ErrorKind, Result};
use parking_lot::{Mutex, RwLock};

pub(crate) use close::close_forgotten;
pub use pointers::{Position, Whence};
pub use transfer::Call;
pub use view::Displacement;

use crate::client_cache::Client;
use crate::coherence::Coherence;
use crate::comm::CommLease;
use crate::exchange::Group;
use crate::ffi::MPI_Group;
use crate::host::RankGroup;
use crate::payload::Staging;
use crate::request::{Request, Requests};
use crate::{Mode, progress};

/// A file that the ranks of a communicator have opened together. Its calls follow the MPI calls of the same
/// meaning, check their arguments as those do, and are collective where those are. A collective call that fails
/// on one rank fails on all.
pub struct File {
    name: Arc<Path>,
    mode: Mode,
    comm: CommLease,
    driver: Arc<dyn Driver>,
    /// The driver's handle, with the cache if there is one.
    store: Arc<dyn Handle>,
    /// The same file past the cache.
    global: Arc<dyn Handle>,
    /// The facts that all ranks have agreed on.
    facts: Facts,
    /// Whether any node has a cache.
    is_cached: bool,
    /// Whether any node lacks one.
    lacks_a_cache: bool,
    coherence: Option<Coherence>,
    /// Where the job spans nodes whose clients cache.
    client: Option<Client>,
    /// The hints as they were asked for at the open.
    asked: Hints,
    /// On rank 0 of a file that is deleted on close: a name that survives a change of folder.
    name_to_delete: Option<PathBuf>,
    stats: Recorder,
    /// Whether rank 0 wants statistics.
    reports: bool,

    settings: Mutex<Arc<settings::Settings>>,
    view: Mutex<Arc<view::TypedView>>,
    /// The individual pointer.
    position: Mutex<u64>,
    /// Whether this rank may have moved the shared pointer off zero.
    has_moved_shared: AtomicBool,
    is_atomic: AtomicBool,
    is_open: AtomicBool,
    /// Whether other opens of the file may have this one's cache flushed. A reader keeps that so.
    serves_other_opens: RwLock<bool>,

    requests: Requests,
    split: Mutex<Option<(Direction, Request)>>,
    pump: Option<Pump>,
    /// Made on first use, with the hints of that time.
    batcher: Mutex<Option<Arc<Batcher>>>,
    independent_workers: WorkQueue,
    /// One at a time, so that nonblocking collectives get the node's buffers in call order.
    collective_workers: WorkQueue,
    last_collective: Mutex<Option<Ticket>>,
    ranks: RankGroup,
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
        self.call(|| self.ranks.duplicate())
    }

    /// The frame of every call: the file must be open, the time counts, and an error names the file.
    fn call<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let _blocked = self.stats.span(Phase::Call);
        let outcome = if self.is_open() { body() } else { Err(Error::new(ErrorKind::Handle, "the file is closed")) };
        outcome.map_err(|error| error.at(&self.name))
    }

    /// Runs a collective step of all ranks, after the nonblocking collectives that came before it.
    fn together<T>(&self, step: impl FnOnce(&mut Group<'_>) -> T) -> T {
        self.await_collectives();
        self.comm.together(step)
    }

    /// Enters an operation among the file's requests.
    fn request(&self, ticket: Ticket, staging: Option<Staging>) -> Request {
        self.requests.enter(Request::new(ticket, self.name.clone(), self.stats.clone(), staging))
    }

    fn await_collectives(&self) {
        let last = self.last_collective.lock().take();
        last.iter().for_each(|ticket| progress::wait_for(|| ticket.is_finished().then_some(())));
    }

    /// Collective: makes any rank's failure every rank's.
    fn unite<T>(&self, outcome: Result<T>) -> Result<T> {
        self.together(|group| group.unite(outcome))
    }

    /// Collective: checks that every rank has passed the same `what`.
    fn insist_on_same(&self, what: &str, value: Result<u64>) -> Result<u64> {
        self.together(|group| same_everywhere(group, what, value))
    }

    /// Collective: rank 0 does `work`, and every rank learns the outcome.
    fn on_first_rank(&self, work: impl FnOnce() -> Result<u64>) -> Result<u64> {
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

fn non_negative(what: &str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| Error::new(ErrorKind::Argument, format_args!("the {what} {value} is negative")))
}
