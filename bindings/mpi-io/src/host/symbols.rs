//! Functions of the host that cannot be linked: those that this library hides, and those that only some hosts have.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use adio_core::log;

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

    #[cold]
    fn resolve(&self) -> *mut c_void {
        super::verify();
        // Linked after the host, this library has nothing behind it: then the first definition is the host's.
        let first_if_foreign = || find(self.name).filter(|first| !is_ours(first.as_ptr()));
        let Some(address) = lookup(libc::RTLD_NEXT, self.name).or_else(first_if_foreign) else {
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
    ($name:expr, $($argument:expr),+) => {{
        static NEXT: $crate::host::Next = $crate::host::Next::new(concat!($name, "\0"));
        let function: unsafe extern "C-unwind" fn($($crate::host::next!(@inferred $argument)),+) -> std::ffi::c_int =
            std::mem::transmute(NEXT.address());
        function($($argument),+)
    }};
    (@inferred $argument:expr) => { _ };
}
pub(crate) use next;

/// The first definition of `name`.
pub fn find(name: &CStr) -> Option<NonNull<c_void>> {
    lookup(libc::RTLD_DEFAULT, name)
}

/// The name of the exported symbol at `address`.
pub fn name_of(address: *const c_void) -> Option<String> {
    let place = describe(address).filter(|place| ptr::eq(place.dli_saddr, address) && !place.dli_sname.is_null())?;
    // SAFETY: the name lies in the string table of a loaded object.
    Some(unsafe { CStr::from_ptr(place.dli_sname) }.to_string_lossy().into_owned())
}

/// Looks `name` up in `scope`: a handle from `dlopen`, or one of the loader's special handles.
pub(super) fn lookup(scope: *mut c_void, name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the scope is live, and the name ends in a zero.
    NonNull::new(unsafe { libc::dlsym(scope, name.as_ptr()) })
}

fn is_ours(address: *const c_void) -> bool {
    let object = |address| describe(address).map(|place| place.dli_fbase);
    object(address) == object(is_ours as *const c_void)
}

fn describe(address: *const c_void) -> Option<libc::Dl_info> {
    let mut place = MaybeUninit::uninit();
    // SAFETY: dladdr takes any address, and has filled `place` when it succeeds.
    unsafe { (libc::dladdr(address, place.as_mut_ptr()) != 0).then(|| place.assume_init()) }
}
