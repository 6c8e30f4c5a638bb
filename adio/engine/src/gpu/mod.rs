//! Buffers in a GPU's memory, which only its runtime may touch. adio loads no runtime: it uses the program's.

mod cuda;
mod hip;
mod runtime;

use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{LazyLock, OnceLock};

use adio_core::layout::{Layout, Strip};
use adio_core::memory::Buffer;
use adio_core::{Error, ErrorKind, Result};
use runtime::{Context, Copying, Rows, Runtime, Status};

use crate::loader::{self, Library};

static CUDA: OnceLock<cuda::Cuda> = OnceLock::new();
static HIP: OnceLock<hip::Hip> = OnceLock::new();
/// A runtime is loaded, or the machine has a GPU, whose runtime may be loaded at any time.
static IS_POSSIBLE: AtomicBool = AtomicBool::new(false);

/// Finds the runtimes that have been loaded since the last look.
pub(crate) fn look() {
    static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
    static HAS_DEVICE: LazyLock<bool> =
        LazyLock::new(|| ["/dev/nvidiactl", "/dev/kfd"].iter().any(|device| Path::new(device).exists()));
    let loads = loader::loads();
    if LOADS_SEEN.load(SeqCst) == loads {
        return;
    }
    let objects = loader::loaded_objects();
    let is_named = |path: &CStr, start: &str| {
        path.to_bytes().rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(start.as_bytes()))
    };
    let library = |start| objects.iter().find(|path| is_named(path, start)).and_then(|path| Library::keep(path));
    // SAFETY: the libraries of these names are the runtimes.
    unsafe {
        library("libcuda.so").and_then(|library| cuda::Cuda::of(&library)).map(|cuda| CUDA.set(cuda));
        library("libamdhip64.so").and_then(|library| hip::Hip::of(&library)).map(|hip| HIP.set(hip));
    }
    IS_POSSIBLE.fetch_or(*HAS_DEVICE || runtimes().next().is_some(), SeqCst);
    LOADS_SEEN.store(loads, SeqCst);
}

fn runtimes() -> impl Iterator<Item = &'static dyn Runtime> {
    CUDA.get().map(|cuda| cuda as _).into_iter().chain(HIP.get().map(|hip| hip as _))
}

/// Whether this thread is likely to pass buffers on a GPU.
pub(crate) fn is_in_use() -> bool {
    look();
    runtimes().any(Runtime::is_in_use)
}

/// The GPU that holds the first byte of `layout` from `base`. One atomic load where there can be none.
#[inline]
pub(crate) fn holding(base: *mut u8, layout: &Layout) -> Option<Device> {
    #[cold]
    fn ask(address: *mut u8) -> Option<Device> {
        if runtimes().next().is_none() {
            look();
        }
        runtimes().find_map(|runtime| Some(Device { runtime, context: runtime.owner_of(address)? }))
    }
    (IS_POSSIBLE.load(Relaxed) && layout.size() > 0)
        .then(|| ask(base.wrapping_offset(layout.bounds().start as isize)))?
}

/// The way to one GPU's memory.
pub(crate) struct Device {
    runtime: &'static dyn Runtime,
    context: Context,
}

impl Device {
    /// As [`Buffer::pack`].
    pub(crate) fn pack(&self, buffer: &Buffer, into: &mut [u8]) -> Result<()> {
        assert_eq!(buffer.len(), into.len() as u64);
        // SAFETY: `into` is exclusive and long enough.
        unsafe { self.copy(Copying::ToHost, buffer, into.as_mut_ptr()) }
    }

    /// As [`Buffer::unpack`].
    pub(crate) fn unpack(&self, buffer: &Buffer, from: &[u8]) -> Result<()> {
        assert_eq!(buffer.len(), from.len() as u64);
        // SAFETY: `from` is long enough, and only read.
        unsafe { self.copy(Copying::ToDevice, buffer, from.as_ptr().cast_mut()) }
    }

    /// # Safety
    /// `host` has as many bytes as `buffer`, which may be used as `copying` needs.
    unsafe fn copy(&self, copying: Copying, buffer: &Buffer, mut host: *mut u8) -> Result<()> {
        let mut copy_all = || {
            let mut outcome = Ok(());
            buffer.for_each_strip(|device, strip| {
                // SAFETY: the buffer's maker vouches for the strip, and the caller for the host's side.
                outcome = outcome.and_then(|()| unsafe { self.copy_strip(copying, device, strip, host) });
                host = host.wrapping_add((strip.len * strip.count) as usize);
            });
            outcome
        };
        self.runtime.within(self.context, &mut copy_all).map_err(|code| {
            let (runtime, way) = (self.runtime.name(), if copying == Copying::ToHost { "from" } else { "to" });
            Error::new(ErrorKind::Buffer, format_args!("cannot copy {way} the GPU: {runtime} gives error {code}"))
        })
    }

    /// # Safety
    /// Both sides have the strip's bytes.
    unsafe fn copy_strip(&self, copying: Copying, device: *mut u8, strip: Strip, host: *mut u8) -> Status {
        /// The runtimes take no rows that lie further apart.
        const WIDEST_PITCH: i64 = i32::MAX as i64;
        let (len, count) = (strip.len as usize, strip.count as usize);
        if count > 1 && (strip.len as i64..WIDEST_PITCH).contains(&strip.stride) {
            // SAFETY: by the caller's word.
            return unsafe {
                self.runtime.copy(copying, Rows { device, host, len, count, pitch: strip.stride as usize })
            };
        }
        (0..count).try_for_each(|row| {
            let (device, host) =
                (device.wrapping_offset(row as isize * strip.stride as isize), host.wrapping_add(row * len));
            // SAFETY: by the caller's word.
            unsafe { self.runtime.copy(copying, Rows { device, host, len, count: 1, pitch: len }) }
        })
    }
}
