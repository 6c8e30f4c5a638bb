//! What happens when MPI ends: open files are closed and deferred flushes awaited. A failure then has no call to
//! return from, so it goes to standard error and into the exit status.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::Driver;
use adio_core::{Error, Result, log};
use parking_lot::Mutex;

use crate::host::Attribute;
use crate::{comm, ffi, file, progress, runtime};

/// MPI deletes the attributes of `MPI_COMM_SELF` first thing in `MPI_Finalize`, the last one set first.
static HOOK: Attribute<Hook> = Attribute::new();
static IS_ATTACHED: Mutex<bool> = Mutex::new(false);
static DRIVERS: Mutex<Vec<Arc<dyn Driver>>> = Mutex::new(Vec::new());

#[derive(Default)]
struct Hook;

/// Arranges for the clean-up in `MPI_Finalize`. Opening a file does so too, but a call straight after `MPI_Init`
/// puts the clean-up after that of libraries which close their own files there.
pub fn attach() -> Result<()> {
    let mut is_attached = IS_ATTACHED.lock();
    if !*is_attached && runtime::has_world() {
        // SAFETY: the communicator is predefined, and the lock admits one thread.
        unsafe { HOOK.on(ffi::COMM_SELF) }?;
        *is_attached = true;
    }
    Ok(())
}

/// Comes before the host's `MPI_Finalize`, in which MPICH waits for hooks and stops guarding itself against threads.
#[doc(hidden)]
pub fn prepare_finalize() {
    if progress::has_agent_to_stop() {
        file::await_all_transfers();
    }
    progress::stop_agent();
}

/// Whether the clean-up will run. In a program of MPI sessions alone, nothing announces the end.
pub(crate) fn is_attached() -> bool {
    *IS_ATTACHED.lock() && runtime::has_world()
}

/// Notes a driver that may still be at work after its file's close.
pub(crate) fn await_at_end(driver: &Arc<dyn Driver>) {
    let mut drivers = DRIVERS.lock();
    if !drivers.iter().any(|known| Arc::ptr_eq(known, driver)) {
        drivers.push(driver.clone());
    }
}

impl Drop for Hook {
    fn drop(&mut self) {
        file::close_forgotten().into_iter().for_each(fail_process);
        comm::free_all();
        progress::stop_agent();
        let drivers = std::mem::take(&mut *DRIVERS.lock());
        drivers.iter().filter_map(|driver| driver.finish().err()).for_each(fail_process);
    }
}

/// The program runs to its end, since other ranks may still be flushing, and then exits with a failure.
fn fail_process(error: Error) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    extern "C" fn exit_with_failure() {
        // SAFETY: glibc lets an exit handler call `exit`: it runs the remaining handlers and takes the new status.
        unsafe { libc::exit(libc::EXIT_FAILURE) }
    }
    log::print(format_args!("error: {error}"));
    if !HAS_FAILED.swap(true, SeqCst) {
        // SAFETY: the handler is a plain function of this library.
        unsafe { libc::atexit(exit_with_failure) };
    }
}
