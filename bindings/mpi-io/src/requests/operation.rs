//! A nonblocking call, from its start until the program frees its request.

use std::cell::RefCell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::{Arc, OnceLock, Weak};

use adio_core::sync::COMPLETIONS;
use adio_core::{Error, ErrorKind, Result, catch_panic};
use adio_engine::ffi::{self, MPI_Request};
use adio_engine::{Request, progress};
use rustc_hash::FxHashMap;

use super::alive::{Alive, Key};
use super::generalized::{self, Work};
use super::inbox::Inbox;
use crate::arguments::StatusOut;
use crate::files::FileEntry;
use crate::host;

pub(super) static ALIVE: Alive<FileRequest> = Alive::new();
/// Operations that have ended. The references are weak so that a worker never drops an operation, which may call MPI.
static ENDED: Inbox<Weak<FileRequest>> = Inbox::new();

thread_local! {
    /// The failed operations whose status the host has asked for in this thread's current call.
    static FAILURES: RefCell<Vec<(Arc<FileRequest>, Error)>> = const { RefCell::new(Vec::new()) };
}

/// The engine's request, joined to the host's.
pub struct FileRequest {
    pub(super) request: Request,
    entry: Arc<FileEntry>,
    key: OnceLock<Key>,
    completed: AtomicBool,
}

/// Refuses one more request if the host might have no room for it. MPICH aborts at 262,144 of all kinds.
pub fn check_room() -> Result<()> {
    const MOST: usize = if cfg!(mpich) { 250_000 } else { usize::MAX };
    if MOST.saturating_sub(ALIVE.len()) == 0 {
        let cause = format_args!("{MOST} file requests are outstanding, the most that this MPI can hold");
        return Err(Error::new(ErrorKind::NoMemory, cause));
    }
    Ok(())
}

/// A handle for `request`, whose error will go to the handler of `entry`.
pub fn start(entry: &Arc<FileEntry>, request: Request) -> Result<MPI_Request> {
    // A program that frees its requests never polls.
    poll();
    let operation = FileRequest { request, entry: entry.clone(), key: OnceLock::new(), completed: false.into() };
    let operation = Arc::new(operation);
    // Without a request, the program could not know when it has its buffer back.
    let handle = generalized::start(operation.clone()).inspect_err(|_| _ = operation.request.wait())?;
    let key = *operation.key.get_or_init(|| Key::of(handle));
    if operation.has_ended() {
        operation.complete();
    } else {
        let ended = Arc::downgrade(&operation);
        operation.request.ticket().on_finish(move |_| ENDED.post(ended));
    }
    ALIVE.insert(key, operation);
    Ok(handle)
}

/// Whether the program holds any file request. One atomic load.
#[inline]
pub fn are_alive() -> bool {
    ALIVE.len() != 0
}

/// Whether there may be a file request among `handles`. Takes no lock.
#[inline]
pub fn may_be_among(handles: &[MPI_Request]) -> bool {
    handles.iter().any(|&handle| ALIVE.may_hold(handle))
}

/// Completes the requests of all operations that have ended. Never blocks, and is two atomic loads if there are none.
#[inline]
pub fn poll() {
    #[cold]
    fn complete_ended() {
        // Open MPI still polls while it shuts down, and would abort on a completion.
        if !host::is_finalized() {
            ENDED.drain(|ended| _ = ended.upgrade().inspect(|operation| operation.complete()));
        }
    }
    progress::poll();
    if !ENDED.is_empty() {
        complete_ended();
    }
}

/// A failed operation that a call of the host has looked at.
pub struct Failure {
    /// The place of its request among those of the call.
    pub index: usize,
    operation: Arc<FileRequest>,
    error: Error,
}

impl Failure {
    /// Passes the error to the file's handler, and returns its code. Sync and close will not repeat it.
    pub fn raise(self, call: &'static str) -> c_int {
        _ = catch_panic(|| Ok(self.operation.request.test()));
        self.operation.entry.raise(call, self.error)
    }
}

/// Runs a wait or test of the host on `handles`. Returns its code, and the failures whose status it asked for.
pub fn observe(handles: &[MPI_Request], host_call: impl FnOnce() -> c_int) -> (c_int, Vec<Failure>) {
    // Calls nest, through the callbacks of generalized requests, and may come from the destructors of a thread.
    let swap = |failures| FAILURES.try_with(|current| current.replace(failures)).unwrap_or_default();
    let outer = swap(Vec::new());
    let code = host_call();
    let failures = swap(outer);
    if failures.is_empty() {
        return (code, Vec::new());
    }
    let mut failures: FxHashMap<_, _> = failures.into_iter().map(|found| (found.0.key.get().copied(), found)).collect();
    let locate = |(index, &handle)| {
        failures.remove(&Some(Key::of(handle))).map(|(operation, error)| Failure { index, operation, error })
    };
    (code, handles.iter().enumerate().filter_map(locate).collect())
}

impl FileRequest {
    pub(super) fn has_ended(&self) -> bool {
        self.request.ticket().is_finished()
    }

    /// The outcome of an operation that has ended. A sync on another thread may be converting its data just now.
    fn outcome(&self) -> Result<u64> {
        self.request.peek().unwrap_or_else(|| COMPLETIONS.wait_for(|| self.request.peek()))
    }

    /// Tells the host, unless that has been done, that the request is complete.
    pub(super) fn complete(&self) {
        if let Some(key) = self.key.get().filter(|_| !self.completed.swap(true, AcqRel)) {
            // SAFETY: the host keeps a generalized request until it is completed, which happens only here, once.
            unsafe { ffi::PMPI_Grequest_complete(key.handle()) };
        }
    }
}

impl Work for FileRequest {
    #[inline]
    fn poll() {
        poll();
    }

    fn wait(&self) {
        // Another thread's poll may have taken this from the inbox, so the ticket is what counts.
        if !self.has_ended() {
            let _blocked = self.request.time_blocked();
            progress::wait_for(|| self.has_ended().then_some(()));
        }
        self.complete();
    }

    fn query(self: &Arc<Self>, status: StatusOut) {
        status.clear_envelope();
        // Only a freed request is complete before its operation has ended, and nobody reads its status.
        let outcome = if self.has_ended() { catch_panic(|| self.outcome()) } else { Ok(0) };
        if let Err(error) = status.record(outcome) {
            _ = FAILURES.try_with(|failures| failures.borrow_mut().push((self.clone(), error)));
        }
    }

    fn retire(&self) {
        self.key.get().and_then(|&key| ALIVE.remove(key));
    }
}
