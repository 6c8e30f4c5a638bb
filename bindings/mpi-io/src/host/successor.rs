//! Functions of the host that cannot be linked: those that this library hides, and those that only some hosts have.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use adio_core::log;

use super::identity::verify;
use super::symbols::{find, find_next, is_ours};

/// The definition of a symbol that follows this library's own.
pub struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    /// `name` ends in a zero.
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("a name ends in its only zero") };
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    #[inline]
    pub fn address(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        if address.is_null() { self.resolve() } else { address }
    }

    /// Whether there is one.
    pub fn exists(&self) -> bool {
        find_next(self.name).is_some()
    }

    #[cold]
    fn resolve(&self) -> *mut c_void {
        verify();
        // Linked after the host, this library has nothing behind it: then the first definition is the host's.
        let first_if_foreign = || find(self.name).filter(|first| !is_ours(first.as_ptr()));
        let Some(address) = find_next(self.name).or_else(first_if_foreign) else {
            log::print(format_args!("the MPI library of this program lacks {}", self.name.to_string_lossy()));
            std::process::exit(1);
        };
        self.address.store(address.as_ptr(), Relaxed);
        address.as_ptr()
    }
}

/// Calls the next definition of an MPI function, as in `next!("PMPI_Wait", request, status)`.
///
/// Needs `unsafe`: the arguments must have the types of the C declaration, and meet its demands.
macro_rules! next {
    ($name:expr, $($argument:expr),*) => {{
        static NEXT: $crate::host::Next = $crate::host::Next::new(concat!($name, "\0"));
        let function: unsafe extern "C-unwind" fn($($crate::host::next!(@inferred $argument)),*) -> std::ffi::c_int =
            std::mem::transmute(NEXT.address());
        function($($argument),*)
    }};
    (@inferred $argument:expr) => { _ };
}
pub(crate) use next;
