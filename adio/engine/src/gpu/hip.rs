//! AMD's HIP. Its numbers for kinds of memory changed in ROCm 6, so all memory that it has allocated counts as a GPU's.

use std::ffi::c_int;

use super::runtime::{Context, Copying, Rows, Runtime, Status, status};
use crate::loader::Library;

/// `hipMemcpyDefault`: the addresses tell where the bytes lie.
const BY_ADDRESSES: c_int = 4;

pub(super) struct Hip {
    find_allocation: extern "C" fn(&mut usize, &mut usize, *mut u8) -> c_int,
    peek_at_error: extern "C" fn() -> c_int,
    take_error: extern "C" fn() -> c_int,
    copy_run: unsafe extern "C" fn(*mut u8, *const u8, usize, c_int) -> c_int,
    copy_rows: unsafe extern "C" fn(*mut u8, usize, *const u8, usize, usize, usize, c_int) -> c_int,
}

impl Hip {
    /// # Safety
    /// The `library` is HIP's runtime.
    pub(super) unsafe fn of(library: &Library) -> Option<Self> {
        // SAFETY: these are the types in `hip_runtime_api.h`.
        unsafe {
            Some(Self {
                find_allocation: library.function(c"hipMemGetAddressRange")?,
                peek_at_error: library.function(c"hipPeekAtLastError")?,
                take_error: library.function(c"hipGetLastError")?,
                copy_run: library.function(c"hipMemcpy")?,
                copy_rows: library.function(c"hipMemcpy2D")?,
            })
        }
    }
}

impl Runtime for Hip {
    fn name(&self) -> &'static str {
        "HIP"
    }

    fn is_in_use(&self) -> bool {
        true
    }

    fn owner_of(&self, address: *mut u8) -> Option<Context> {
        let had_error = (self.peek_at_error)() != 0;
        let is_known = (self.find_allocation)(&mut 0, &mut 0, address) == 0;
        // The program would take the refusal for a failure of its last kernel.
        if !is_known && !had_error {
            (self.take_error)();
        }
        is_known.then_some(0)
    }

    fn within(&self, _context: Context, copies: &mut dyn FnMut() -> Status) -> Status {
        copies()
    }

    unsafe fn copy(&self, copying: Copying, Rows { device, host, len, count, pitch }: Rows) -> Status {
        let ((to, to_pitch), (from, from_pitch)) = match copying {
            Copying::ToHost => ((host, len), (device, pitch)),
            Copying::ToDevice => ((device, pitch), (host, len)),
        };
        // SAFETY: by the caller's word.
        status(unsafe {
            match count {
                1 => (self.copy_run)(to, from, len, BY_ADDRESSES),
                _ => (self.copy_rows)(to, to_pitch, from, from_pitch, len, count, BY_ADDRESSES),
            }
        })
    }
}
