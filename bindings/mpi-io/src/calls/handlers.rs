//! Error handlers. `MPI_FILE_NULL` has one too.

use std::ffi::c_int;

use adio_core::Result;
use adio_engine::ffi::{self, MPI_Errhandler, MPI_File};
use parking_lot::Mutex;

use crate::arguments::{Out, null_pointer};
use crate::boundary::{export, leave_to_host, on_file, without_file};
#[cfg(mpich)]
use crate::errors::cxx;
use crate::errors::{CFunction, Handler, HandlerFunction};
use crate::files;

export! {
    fn MPI_File_create_errhandler(function: Option<CFunction>, handle: Out<MPI_Errhandler>) -> c_int {
        without_file(CREATE, || handle.fill("error handler", || create(function.map(HandlerFunction::C))))
    }

    // A handler lasts as long as the process, so its state is never destroyed.
    #[cfg(host_has = "MPIX_File_create_errhandler_x")]
    fn MPIX_File_create_errhandler_x(
        function: ffi::MPIX_File_errhandler_function_x,
        _destructor: ffi::MPIX_Destructor_function,
        state: *mut std::ffi::c_void,
        handle: Out<MPI_Errhandler>,
    ) -> c_int {
        let function = function.map(|function| HandlerFunction::WithState(function, state.expose_provenance()));
        without_file("MPIX_File_create_errhandler_x", || handle.fill("error handler", || create(function)))
    }

    fn MPI_File_set_errhandler(file: MPI_File, handle: MPI_Errhandler) -> c_int {
        leave_to_host!("MPI_File_set_errhandler", file, file, handle);
        on_handler("MPI_File_set_errhandler", file, |handler| {
            Handler::from_handle(handle).map(|new| *handler.lock() = new)
        })
    }

    fn MPI_File_get_errhandler(file: MPI_File, handle: Out<MPI_Errhandler>) -> c_int {
        leave_to_host!("MPI_File_get_errhandler", file, file, handle);
        on_handler("MPI_File_get_errhandler", file, |handler| {
            let handler = *handler.lock();
            handle.fill("error handler", || handler.new_handle())
        })
    }

    fn MPI_File_call_errhandler(file: MPI_File, code: c_int) -> c_int {
        const CALL: &str = "MPI_File_call_errhandler";
        leave_to_host!("MPI_File_call_errhandler", file, file, code);
        let mut found = Handler::Return;
        let outcome = on_handler(CALL, file, |handler| {
            found = *handler.lock();
            Ok(())
        });
        found.invoke(file, files::number_of(file), CALL, code);
        outcome
    }
}

// MPICH's C++ binding makes a handler as C does, and then says with this how to call it.
#[cfg(mpich)]
crate::boundary::export_as!(["MPII_Errhandler_set_cxx"] (handle: MPI_Errhandler, caller: cxx::Caller) -> () {
    if let Ok(Handler::Call(HandlerFunction::C(function))) = Handler::from_handle(handle) {
        return cxx::note(function, caller);
    }
    // SAFETY: these are the binding's own arguments. The function returns nothing, and nothing is used.
    _ = unsafe { crate::host::next!("MPII_Errhandler_set_cxx", handle, caller) };
});

pub(super) const CREATE: &str = "MPI_File_create_errhandler";

pub(super) fn create(function: Option<HandlerFunction>) -> Result<MPI_Errhandler> {
    Handler::Call(function.ok_or_else(|| null_pointer("function"))?).new_handle()
}

fn on_handler(call: &'static str, file: MPI_File, body: impl FnOnce(&Mutex<Handler>) -> Result<()>) -> c_int {
    if file == ffi::FILE_NULL {
        without_file(call, || body(&files::DEFAULT_HANDLER))
    } else {
        on_file(call, file, |entry| body(&entry.handler))
    }
}
