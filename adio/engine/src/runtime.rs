//! Whether the host MPI is running, and how to give it a turn.

use std::ffi::{c_int, c_void};
use std::mem::transmute;

use parking_lot::Mutex;

use crate::ffi::{self, MPI_Comm};

/// The communicators that the engine has made and not yet freed.
static PRIVATE: Mutex<Vec<Private>> = Mutex::new(Vec::new());

struct Private(MPI_Comm);

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for Private {}

/// Whether `MPI_COMM_WORLD` and `MPI_COMM_SELF` exist: after `MPI_Init`, and until `MPI_Finalize` has run the
/// program's callbacks. A program of MPI sessions may never have them.
pub fn has_world() -> bool {
    let mut initialized = 0;
    // SAFETY: this may be called at any time.
    unsafe { ffi::PMPI_Initialized(&mut initialized) };
    initialized != 0 && !is_finalized()
}

/// Whether `MPI_Finalize` has run the program's callbacks.
pub fn is_finalized() -> bool {
    let mut finalized = 0;
    // SAFETY: this may be called at any time.
    unsafe { ffi::PMPI_Finalized(&mut finalized) };
    finalized != 0
}

/// Whether any thread may call MPI at any time. There is a world.
pub(crate) fn is_thread_multiple() -> bool {
    let mut level = 0;
    // SAFETY: MPI is running.
    unsafe { ffi::PMPI_Query_thread(&mut level) };
    level == ffi::THREAD_MULTIPLE
}

/// Lets [`drive`] use `comm` where there is no world.
///
/// # Safety
/// `comm` stays valid until it is [`withdraw`]n.
pub(crate) unsafe fn offer(comm: MPI_Comm) {
    PRIVATE.lock().push(Private(comm));
}

pub(crate) fn withdraw(comm: MPI_Comm) {
    PRIVATE.lock().retain(|private| private.0 != comm);
}

/// Has the host call `hook` whenever it makes progress, also in the program's own waits. False if it cannot.
/// The hook is re-entered from any MPI call that it makes.
pub fn add_progress_hook(hook: extern "C" fn() -> c_int) -> bool {
    type Register = unsafe extern "C" fn(extern "C" fn() -> c_int) -> c_int;
    // SAFETY: that is the function's type in Open MPI, the only host that has it. A null pointer becomes `None`.
    let add = || unsafe {
        let register: Option<Register> = transmute(libc::dlsym(libc::RTLD_DEFAULT, c"opal_progress_register".as_ptr()));
        register.is_some_and(|register| register(hook) == 0)
    };
    cfg!(openmpi) && add()
}

/// The same for MPICH from 4.3, whose hook returns an [`async_answer`]. Under `MPI_THREAD_MULTIPLE`, it may not call MPI.
pub(crate) fn add_async_hook(hook: extern "C" fn(*mut c_void) -> c_int) -> bool {
    type Start = unsafe extern "C" fn(extern "C" fn(*mut c_void) -> c_int, *mut c_void, c_int) -> c_int;
    // SAFETY: that is the function's type in MPICH, the only host that has it. A null pointer becomes `None`.
    let add = || unsafe {
        let start: Option<Start> = transmute(libc::dlsym(libc::RTLD_DEFAULT, c"PMPIX_Async_start".as_ptr()));
        start.is_some_and(|start| start(hook, std::ptr::null_mut(), ffi::STREAM_NULL) == 0)
    };
    ffi::ASYNC_DONE != ffi::UNDEFINED && add()
}

/// Tells MPICH whether to call its hook again.
pub(crate) fn async_answer(is_done: bool) -> c_int {
    if is_done { ffi::ASYNC_DONE } else { ffi::ASYNC_NOPROGRESS }
}

/// Lets the host move the program's messages. A probe that finds nothing is the portable way to ask for that.
pub(crate) fn drive() {
    const RARE_TAG: i32 = 32_749;
    // SAFETY: a probe changes nothing, and this thread may call MPI.
    let probe = |comm| _ = unsafe { ffi::PMPI_Iprobe(ffi::ANY_SOURCE, RARE_TAG, comm, &mut 0, ffi::STATUS_IGNORE) };
    if has_world() {
        probe(ffi::COMM_WORLD);
    } else if let Some(private) = PRIVATE.try_lock().as_ref().and_then(|private| private.first()) {
        probe(private.0);
    }
}
