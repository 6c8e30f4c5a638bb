//! Error handlers of the hosts' C++ bindings, which MPI 3 removed and old programs still use.

#[cfg(mpich)]
pub use mpich::*;
#[cfg(openmpi)]
pub use open_mpi::*;

#[cfg(mpich)]
mod mpich {
    use std::ffi::c_int;

    use adio_engine::ffi::{MPI_Errhandler, MPI_File};
    use parking_lot::Mutex;

    /// `MPI::ERRORS_THROW_EXCEPTIONS`
    const THROW: c_int = 0x5400_0002;

    /// The binding's function that calls a handler with an `MPI::File`.
    pub type Caller = unsafe extern "C-unwind" fn(c_int, *mut MPI_File, *mut c_int, Function);
    type Function = unsafe extern "C-unwind" fn(*mut MPI_File, *mut c_int, ...);

    static CALLERS: Mutex<Vec<(usize, Caller)>> = Mutex::new(Vec::new());

    /// Notes that `function` comes from `MPI::File::Create_errhandler`.
    pub fn note(function: Function, caller: Caller) {
        let mut callers = CALLERS.lock();
        callers.retain(|&(known, _)| known != function as usize);
        callers.push((function as usize, caller));
    }

    /// Calls `function` if it is such a one. The call must then succeed, or the binding would run it a second time.
    ///
    /// # Safety
    /// The program gave `function` as a handler of files.
    pub unsafe fn call(function: Function, mut file: MPI_File, mut code: c_int) -> bool {
        const OF_A_FILE: c_int = 1;
        let found = CALLERS.lock().iter().find(|&&(known, _)| known == function as usize).copied();
        // SAFETY: the binding gave the caller for this function.
        found.map(|(_, caller)| unsafe { caller(OF_A_FILE, &mut file, &mut code, function) }).is_some()
    }

    /// A new reference to `handle`, if the binding has made it without adio.
    pub fn retain(handle: MPI_Errhandler) -> Option<MPI_Errhandler> {
        (handle.0 == THROW).then_some(handle)
    }

    /// The binding throws once the call has returned its code.
    pub fn invoke(_handler: MPI_Errhandler, _file: MPI_File, _call: &str, _code: c_int) {}
}

#[cfg(openmpi)]
mod open_mpi {
    use std::ffi::{CString, c_char, c_int};

    use adio_engine::ffi::{self, MPI_Errhandler, MPI_File};

    use crate::{SUCCESS, host};

    type Invoke = unsafe extern "C-unwind" fn(MPI_Errhandler, MPI_File, c_int, c_int, *const c_char) -> c_int;

    fn invoker() -> Option<Invoke> {
        // Only the versions that have the binding know this handler.
        host::find(c"ompi_mpi_errors_throw_exceptions")?;
        // SAFETY: that is the function's type in those versions.
        host::find(c"ompi_errhandler_invoke").map(|function| unsafe { std::mem::transmute(function) })
    }

    /// A new reference to `handle`, if the binding has made it without adio. The host's own null file checks that it is
    /// a handler of files.
    pub fn retain(mut handle: MPI_Errhandler) -> Option<MPI_Errhandler> {
        invoker()?;
        let (file, place): (_, *mut _) = (ffi::FILE_NULL, &mut handle);
        // SAFETY: the host checks the program's handle, and `place` is a local.
        unsafe {
            let set = |handler: MPI_Errhandler| host::next!("PMPI_File_set_errhandler", file, handler) == SUCCESS;
            let is_retained = set(*place) && host::next!("PMPI_File_get_errhandler", file, place) == SUCCESS;
            (is_retained && set(ffi::ERRORS_RETURN)).then_some(*place)
        }
    }

    /// Has the host call a `handler` that [`retain`] has taken.
    pub fn invoke(handler: MPI_Errhandler, file: MPI_File, call: &str, code: c_int) {
        const OF_A_FILE: c_int = 3;
        let call = CString::new(call).unwrap_or_default();
        // SAFETY: the handler is alive, and one in C++ only passes the file's handle on.
        invoker().map(|invoke| unsafe { invoke(handler, file, OF_A_FILE, code, call.as_ptr()) });
    }
}
