//! Error handlers of files.
//!
//! The program frees a handler with the host's `MPI_Errhandler_free`, so its handle has to be the host's. Each function
//! gets one communicator handler as its handle, and adio keeps a reference to that for good: the handle never comes to
//! mean something else, and creating a handler again and again takes no more memory.

use std::ffi::c_int;

use adio_core::{Error, ErrorKind, Result};
use adio_engine::ffi::{self, MPI_Comm, MPI_Errhandler, MPI_File, RSMPI_Fint as MPI_Fint, check};
use parking_lot::Mutex;

use super::cxx;
use super::fatal::abort;
use crate::host;

/// An `MPI_File_errhandler_function`, which in C++ may throw.
pub type CFunction = unsafe extern "C-unwind" fn(*mut MPI_File, *mut c_int, ...);

/// A function that the program wants called on errors.
#[derive(Clone, Copy)]
pub enum HandlerFunction {
    C(CFunction),
    Fortran(unsafe extern "C" fn(*mut MPI_Fint, *mut MPI_Fint)),
    /// MPICH's form with a closure; the number is the address of its state.
    #[cfg(host_has = "MPIX_File_create_errhandler_x")]
    WithState(unsafe extern "C" fn(MPI_File, c_int, *mut std::ffi::c_void), usize),
}

impl HandlerFunction {
    fn identity(self) -> (std::mem::Discriminant<Self>, usize, usize) {
        let (address, state) = match self {
            Self::C(function) => (function as usize, 0),
            Self::Fortran(function) => (function as usize, 0),
            #[cfg(host_has = "MPIX_File_create_errhandler_x")]
            Self::WithState(function, state) => (function as usize, state),
        };
        (std::mem::discriminant(&self), address, state)
    }
}

/// What happens on an error.
#[derive(Clone, Copy)]
pub enum Handler {
    Return,
    Fatal,
    Abort,
    Call(HandlerFunction),
    /// One that the host's C++ binding has made without adio. It is never freed.
    Hosts(MPI_Errhandler),
}

// SAFETY: MPI's handles belong to the process, not to a thread.
unsafe impl Send for Handler {}

impl Handler {
    /// The handler that the program's `handle` stands for.
    pub fn from_handle(handle: MPI_Errhandler) -> Result<Self> {
        let refusal = |cause| Error::new(ErrorKind::Argument, format_args!("the error handler {cause}"));
        match handle {
            _ if handle == ffi::ERRHANDLER_NULL => Err(refusal("is MPI_ERRHANDLER_NULL")),
            _ if handle == ffi::ERRORS_RETURN => Ok(Self::Return),
            _ if handle == ffi::ERRORS_ARE_FATAL => Ok(Self::Fatal),
            _ if handle == ffi::ERRORS_ABORT => Ok(Self::Abort),
            _ => {
                let registry = REGISTRY.lock();
                let known = registry.functions.iter().find(|(_, known)| *known == handle);
                let handler = known.map(|known| Self::Call(known.0)).or_else(|| cxx::retain(handle).map(Self::Hosts));
                handler.ok_or_else(|| refusal("was not made by MPI_File_create_errhandler"))
            }
        }
    }

    /// A handle for the program to use and free.
    pub fn new_handle(self) -> Result<MPI_Errhandler> {
        let mut registry = REGISTRY.lock();
        let handle = match self {
            Self::Return => ffi::ERRORS_RETURN,
            Self::Fatal => ffi::ERRORS_ARE_FATAL,
            Self::Abort => ffi::ERRORS_ABORT,
            Self::Call(function) => registry.handle_of(function)?,
            Self::Hosts(handle) => return Ok(cxx::retain(handle).unwrap_or(handle)),
        };
        // Only Open MPI counts references to predefined handlers.
        if cfg!(openmpi) || matches!(self, Self::Call(_)) { registry.add_reference(handle) } else { Ok(handle) }
    }

    /// Handles an error `code` of `call`, on a file that is `handle` in C and `number` in Fortran. Returns the
    /// call's code: on MPICH as the handler has left it, and on Open MPI as it was.
    pub fn invoke(self, mut handle: MPI_File, mut number: MPI_Fint, call: &str, original: c_int) -> c_int {
        let mut code = original;
        // SAFETY: the program gave each function as one of that type.
        unsafe {
            match self {
                Self::Return => {}
                Self::Fatal | Self::Abort => abort(call, code),
                Self::Hosts(handler) => cxx::invoke(handler, handle, call, code),
                #[cfg(mpich)]
                Self::Call(HandlerFunction::C(function)) if cxx::call(function, handle, code) => code = crate::SUCCESS,
                Self::Call(HandlerFunction::C(function)) => function(&mut handle, &mut code),
                Self::Call(HandlerFunction::Fortran(function)) => function(&mut number, &mut code),
                #[cfg(host_has = "MPIX_File_create_errhandler_x")]
                Self::Call(HandlerFunction::WithState(function, state)) => {
                    function(handle, code, std::ptr::with_exposed_provenance_mut(state));
                }
            }
        }
        if cfg!(mpich) { code } else { original }
    }
}

struct Registry {
    functions: Vec<(HandlerFunction, MPI_Errhandler)>,
    /// MPI hands out a counted reference to a handler only through an object that has it set.
    carrier: Option<MPI_Comm>,
}

// SAFETY: MPI's handles belong to the process, not to a thread.
unsafe impl Send for Registry {}

static REGISTRY: Mutex<Registry> = Mutex::new(Registry { functions: Vec::new(), carrier: None });

impl Registry {
    fn handle_of(&mut self, function: HandlerFunction) -> Result<MPI_Errhandler> {
        extern "C" fn stand_in(_comm: *mut MPI_Comm, _code: *mut c_int) {}

        if let Some((_, handle)) = self.functions.iter().find(|(known, _)| known.identity() == function.identity()) {
            return Ok(*handle);
        }
        let mut handle = ffi::ERRHANDLER_NULL;
        // SAFETY: stable Rust cannot define the variadic function that the host asks for. No call is made through the
        // wrong type, since nothing can fail on the carrier.
        let code = unsafe {
            let stand_in: ffi::MPI_Comm_errhandler_function = std::mem::transmute(stand_in as *const ());
            ffi::PMPI_Comm_create_errhandler(stand_in, &mut handle)
        };
        check(code, "MPI_Comm_create_errhandler")?;
        self.functions.push((function, handle));
        Ok(handle)
    }

    fn add_reference(&mut self, mut handle: MPI_Errhandler) -> Result<MPI_Errhandler> {
        let carrier = self.carrier.map_or_else(private_communicator, Ok)?;
        self.carrier = Some(carrier);
        // SAFETY: both handles are live.
        unsafe {
            check(ffi::PMPI_Comm_set_errhandler(carrier, handle), "MPI_Comm_set_errhandler")?;
            check(ffi::PMPI_Comm_get_errhandler(carrier, &mut handle), "MPI_Comm_get_errhandler")?;
        }
        Ok(handle)
    }
}

/// A communicator of this process alone. `MPI_Comm_dup` would run the program's attribute callbacks.
fn private_communicator() -> Result<MPI_Comm> {
    if !host::has_world() {
        return Err(Error::new(ErrorKind::Unsupported, "a handle for an error handler needs MPI_Init"));
    }
    let mut comm = ffi::COMM_NULL;
    // SAFETY: the pointer is to a local.
    check(unsafe { ffi::PMPI_Comm_split(ffi::COMM_SELF, 0, 0, &mut comm) }, "MPI_Comm_split")?;
    Ok(comm)
}
