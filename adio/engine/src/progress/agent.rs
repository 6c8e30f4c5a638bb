//! What polls while the program is not inside adio: a thread, or a hook in the host MPI.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use adio_core::hints::parse_switch;
use adio_core::route::Progress;
use adio_core::sync::{Step, Ticket, Waiter, WorkQueue};
use adio_core::{catch_panic, log};

use super::tasks::{self, NEW_TASKS, WORKERS_MAY_CALL_MPI};
use crate::runtime;

const VARIABLE: &str = "ADIO_PROGRESS_THREAD";

static THREAD: OnceLock<Ticket> = OnceLock::new();
static IS_THREAD_STOPPED: AtomicBool = AtomicBool::new(false);
/// MPICH waits for its hooks to be done before it runs any callback of `MPI_Finalize`. So only a wrapper of that call
/// can end one, and without a wrapper there must be none.
static IS_ASYNC_HOOK_ALLOWED: AtomicBool = AtomicBool::new(false);
static HAS_ASYNC_HOOK: AtomicBool = AtomicBool::new(false);

/// Whether the user wants the thread level raised for a progress thread.
pub fn is_thread_asked_for() -> bool {
    wish() == Some(true)
}

fn wish() -> Option<bool> {
    let value = std::env::var_os(VARIABLE).filter(|value| !value.is_empty())?;
    let wish = parse_switch(&value.to_string_lossy());
    if wish.is_none() {
        log::warn_once(VARIABLE, format_args!("ignoring `{}`: it must be 1 or 0", value.display()));
    }
    wish
}

/// Starts the best that this process can have, unless that has been done. Only a file of several nodes needs any.
pub(crate) fn start_agent() -> Progress {
    static AGENT: LazyLock<Progress> = LazyLock::new(|| {
        // Without a world, nothing announces the end of MPI.
        let is_multiple = runtime::has_world() && runtime::is_thread_multiple();
        let has_thread = is_multiple && wish() != Some(false) && !IS_THREAD_STOPPED.load(SeqCst) && start_thread();
        if is_thread_asked_for() && !has_thread {
            log::warn_once(
                VARIABLE,
                "there is no progress thread, which needs MPI_Init_thread with MPI_THREAD_MULTIPLE",
            );
        }
        // Beside a thread, a hook still answers sooner while the program waits in MPI.
        let has_hook = runtime::add_progress_hook(on_open_mpi_progress) || (!is_multiple && start_async_hook());
        match (has_thread, has_hook) {
            (true, _) => Progress::Thread,
            (false, true) => Progress::Hook,
            (false, false) => Progress::OwnCalls,
        }
    });
    *AGENT
}

/// The caller promises to call [`prepare_finalize`](crate::prepare_finalize).
pub fn allow_async_hook() {
    IS_ASYNC_HOOK_ALLOWED.store(true, SeqCst);
}

/// From now on only the program's threads call MPI. No worker may be inside it. Open MPI's hook needs no end.
pub(crate) fn stop_agent() {
    IS_ASYNC_HOOK_ALLOWED.store(false, SeqCst);
    HAS_ASYNC_HOOK.store(false, SeqCst);
    IS_THREAD_STOPPED.store(true, SeqCst);
    NEW_TASKS.notify();
    drop(THREAD.get().map(Ticket::wait));
    WORKERS_MAY_CALL_MPI.store(false, SeqCst);
}

/// Whether transfers may depend on something that [`stop_agent`] ends.
pub(crate) fn has_agent_to_stop() -> bool {
    WORKERS_MAY_CALL_MPI.load(SeqCst) || HAS_ASYNC_HOOK.load(SeqCst)
}

fn start_async_hook() -> bool {
    let has_hook = IS_ASYNC_HOOK_ALLOWED.load(SeqCst) && runtime::add_async_hook(on_mpich_progress);
    HAS_ASYNC_HOOK.store(has_hook, SeqCst);
    has_hook
}

fn start_thread() -> bool {
    let (started, has_started) = std::sync::mpsc::sync_channel(1);
    let thread = WorkQueue::new(1).spawn(move || {
        // Out of threads, the job runs on the caller's.
        WORKERS_MAY_CALL_MPI.store(WorkQueue::is_worker(), SeqCst);
        _ = started.send(WorkQueue::is_worker());
        while WorkQueue::is_worker() && NEW_TASKS.wait_for(next_turn) {
            poll_while_there_are_tasks();
        }
        Ok(0)
    });
    THREAD.get_or_init(|| thread);
    has_started.recv() == Ok(true)
}

/// Whether to go on, once there is something to do.
fn next_turn() -> Option<bool> {
    if IS_THREAD_STOPPED.load(SeqCst) { Some(false) } else { tasks::any().then_some(true) }
}

/// Its naps grow while nobody asks for anything.
fn poll_while_there_are_tasks() {
    Waiter { awake: Duration::from_micros(50), drive: Some(|| ()) }.until(&NEW_TASKS, || match next_turn() {
        Some(true) if run_tasks() => Step::Advanced,
        Some(true) => Step::Stalled,
        _ => Step::Done(()),
    })
}

fn run_tasks() -> bool {
    catch_panic(|| Ok(tasks::run())).map_err(log::warn).unwrap_or(false)
}

extern "C" fn on_open_mpi_progress() -> c_int {
    const EVENTS: c_int = 0;
    run_tasks();
    EVENTS
}

/// The last turn runs no task: its MPI calls would re-enter the hook, which would then be done twice.
extern "C" fn on_mpich_progress(_thing: *mut std::ffi::c_void) -> c_int {
    let is_done = !IS_ASYNC_HOOK_ALLOWED.load(SeqCst);
    if !is_done {
        run_tasks();
    }
    runtime::async_answer(is_done)
}
