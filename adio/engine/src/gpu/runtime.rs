//! What adio needs of a GPU's runtime.

use std::ffi::c_int;

/// The error is the runtime's own code.
pub(super) type Status = Result<(), c_int>;

/// The runtime's name for whoever owns some memory.
pub(super) type Context = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Copying {
    ToHost,
    ToDevice,
}

/// `count` runs of `len` bytes, which start `pitch` apart on the device and touch on the host.
pub(super) struct Rows {
    pub(super) device: *mut u8,
    pub(super) host: *mut u8,
    pub(super) len: usize,
    pub(super) count: usize,
    pub(super) pitch: usize,
}

pub(super) trait Runtime: Sync {
    fn name(&self) -> &'static str;

    /// False where only a library has loaded it, as some MPIs do in every process.
    fn is_in_use(&self) -> bool;

    /// `None` for memory that the processor can touch.
    fn owner_of(&self, address: *mut u8) -> Option<Context>;

    /// Makes `copies` to or from the memory of `context`, and waits for their end.
    fn within(&self, context: Context, copies: &mut dyn FnMut() -> Status) -> Status;

    /// # Safety
    /// The rows' source is readable, and their target is writable and used by nobody else.
    unsafe fn copy(&self, copying: Copying, rows: Rows) -> Status;
}

pub(super) fn status(code: c_int) -> Status {
    if code == 0 { Ok(()) } else { Err(code) }
}
