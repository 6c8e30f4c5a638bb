//! Profilers that the loader has put behind this library: those that a program links, while adio is preloaded.
//!
//! The standard's kind defines `MPI_X` and calls `PMPI_X`, which is adio's. Darshan's kind defines both, and calls
//! through its variable `__real_PMPI_X`, which it would point at the host's function unless that is set already.

use std::ffi::{CString, c_void};
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use super::symbols::{find_next, path_of, share_an_object};

/// Who is to see the calls of one function before adio serves them.
pub struct Profiler {
    name: &'static str,
    /// The addresses for calls of `MPI_X` and of `PMPI_X`.
    entries: OnceLock<[Option<usize>; 2]>,
}

impl Profiler {
    /// For the function `MPI_X` of this `name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, entries: OnceLock::new() }
    }

    /// The profiler's function for a call by the plain name, or with `is_shifted` by that with a `P`. It leads to
    /// `serve`, if there is such a function, or else to adio's `PMPI_X`.
    #[inline]
    pub fn entry(&self, is_shifted: bool, serve: Option<*const ()>) -> Option<*const ()> {
        self.entries.get_or_init(|| self.find(serve))[usize::from(is_shifted)].map(std::ptr::with_exposed_provenance)
    }

    #[cold]
    fn find(&self, serve: Option<*const ()>) -> [Option<usize>; 2] {
        let [plain, shifted, variable] = ["", "P", "__real_P"].map(|prefix| next(prefix, self.name));
        let is_with_shifted =
            |address: &NonNull<c_void>| shifted.is_some_and(|it| share_an_object(it.as_ptr(), address.as_ptr()));
        let wrapper = variable.filter(is_with_shifted).zip(serve).and_then(|(variable, serve)| {
            // SAFETY: the variable is a pointer to a function of this type, and its object stays loaded.
            unsafe { AtomicPtr::from_ptr(variable.as_ptr().cast::<*mut ()>()) }.store(serve.cast_mut(), SeqCst);
            shifted
        });
        let standard = plain.filter(|plain| !is_with_shifted(plain));
        [standard.or(wrapper), wrapper].map(|entry| entry.map(|entry| entry.as_ptr().expose_provenance()))
    }
}

/// The path of a library behind this one that defines the function of this `name`, but not its form with a `P`.
pub fn standard_profiler(name: &'static str) -> Option<String> {
    Profiler::new(name).entry(false, None).and_then(|function| path_of(function.cast()))
}

fn next(prefix: &str, name: &str) -> Option<NonNull<c_void>> {
    find_next(&CString::new(format!("{prefix}{name}")).ok()?)
}
