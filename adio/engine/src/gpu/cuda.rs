//! CUDA, through its driver API: programs link the runtime API statically, but all load the driver.

use std::ffi::{c_int, c_uint, c_void};

use super::runtime::{Context, Copying, Rows, Runtime, Status, status};
use crate::loader::Library;

const ATTRIBUTE_CONTEXT: c_int = 1;
const ATTRIBUTE_MEMORY_TYPE: c_int = 2;
const MEMORY_HOST: c_uint = 1;
const MEMORY_DEVICE: c_uint = 2;
const DEFAULT_STREAM: usize = 0;

/// One side of a `CUDA_MEMCPY2D`.
#[repr(C)]
#[derive(Default)]
struct Side {
    x: usize,
    y: usize,
    memory_type: c_uint,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

#[repr(C)]
struct Memcpy2d {
    from: Side,
    to: Side,
    width: usize,
    height: usize,
}

type Memcpy = unsafe extern "C" fn(*mut u8, *const u8, usize) -> c_int;

pub(super) struct Cuda {
    get_attribute: unsafe extern "C" fn(*mut c_void, c_int, *mut u8) -> c_int,
    get_context: extern "C" fn(&mut Context) -> c_int,
    push_context: unsafe extern "C" fn(Context) -> c_int,
    pop_context: extern "C" fn(&mut Context) -> c_int,
    to_host: Memcpy,
    to_device: Memcpy,
    copy_rows: unsafe extern "C" fn(&Memcpy2d) -> c_int,
    synchronize: unsafe extern "C" fn(usize) -> c_int,
}

impl Cuda {
    /// # Safety
    /// The `library` is CUDA's driver.
    pub(super) unsafe fn of(library: &Library) -> Option<Self> {
        // SAFETY: these are the types in `cuda.h`.
        unsafe {
            Some(Self {
                get_attribute: library.function(c"cuPointerGetAttribute")?,
                get_context: library.function(c"cuCtxGetCurrent")?,
                push_context: library.function(c"cuCtxPushCurrent_v2")?,
                pop_context: library.function(c"cuCtxPopCurrent_v2")?,
                to_host: library.function(c"cuMemcpyDtoH_v2")?,
                to_device: library.function(c"cuMemcpyHtoD_v2")?,
                copy_rows: library.function(c"cuMemcpy2DUnaligned_v2")?,
                synchronize: library.function(c"cuStreamSynchronize")?,
            })
        }
    }
}

impl Runtime for Cuda {
    fn name(&self) -> &'static str {
        "CUDA"
    }

    fn is_in_use(&self) -> bool {
        let mut context = 0;
        (self.get_context)(&mut context) == 0 && context != 0
    }

    fn owner_of(&self, address: *mut u8) -> Option<Context> {
        let (mut memory_type, mut context): (c_uint, Context) = (0, 0);
        // SAFETY: any address may be asked about, and each answer has its attribute's type.
        unsafe {
            (self.get_attribute)((&raw mut memory_type).cast(), ATTRIBUTE_MEMORY_TYPE, address);
            (memory_type == MEMORY_DEVICE)
                .then(|| (self.get_attribute)((&raw mut context).cast(), ATTRIBUTE_CONTEXT, address))?;
        }
        Some(context)
    }

    /// Memory from a pool has no context, and the thread's own then serves.
    fn within(&self, context: Context, copies: &mut dyn FnMut() -> Status) -> Status {
        if context != 0 {
            // SAFETY: the context lives as long as its memory does.
            status(unsafe { (self.push_context)(context) })?;
        }
        // SAFETY: the default stream always exists. A copy to the device may return before it has ended.
        let copied = copies().and_then(|()| status(unsafe { (self.synchronize)(DEFAULT_STREAM) }));
        if context != 0 { copied.and(status((self.pop_context)(&mut 0))) } else { copied }
    }

    unsafe fn copy(&self, copying: Copying, Rows { device, host, len, count, pitch }: Rows) -> Status {
        let on_host = Side { memory_type: MEMORY_HOST, host: host.expose_provenance(), pitch: len, ..Side::default() };
        let on_device =
            Side { memory_type: MEMORY_DEVICE, device: device.expose_provenance(), pitch, ..Side::default() };
        // SAFETY: by the caller's word.
        status(unsafe {
            match (copying, count) {
                (Copying::ToHost, 1) => (self.to_host)(host, device, len),
                (Copying::ToDevice, 1) => (self.to_device)(device, host, len),
                (Copying::ToHost, _) => {
                    (self.copy_rows)(&Memcpy2d { from: on_device, to: on_host, width: len, height: count })
                }
                (Copying::ToDevice, _) => {
                    (self.copy_rows)(&Memcpy2d { from: on_host, to: on_device, width: len, height: count })
                }
            }
        })
    }
}
