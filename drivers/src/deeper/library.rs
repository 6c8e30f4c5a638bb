//! `libbeegfs-deeper.so` behind safe calls.
//!
//! Each call of the library installs its own signal handlers, and waits for many minutes for a daemon that hangs. So
//! one worker makes them all and puts the handlers back, and its caller waits only so long.

use std::error::Error as _;
use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::SeqCst};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Error, ErrorKind, Result};
use libloading::os::unix::{Library as Loaded, RTLD_LOCAL, RTLD_NOW};
use nix::errno::Errno;
use parking_lot::Mutex;

const FILE_NAME: &str = "libbeegfs-deeper.so";
const NO_FLAGS: c_int = 0;
/// No call is more than a round trip to the daemon on this node.
const PATIENCE: Duration = Duration::from_secs(30);
const SEIZED_SIGNALS: [c_int; 5] = [libc::SIGSEGV, libc::SIGFPE, libc::SIGBUS, libc::SIGILL, libc::SIGABRT];

/// Held during a call. It has the last one that took too long.
static TURN: Mutex<Option<Ticket>> = Mutex::new(None);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
/// Where the library keeps `DeeperCache::cacheInstance`, if it has that.
static INSTANCE: AtomicPtr<*mut c_void> = AtomicPtr::new(null_mut());
const INSTANCE_SYMBOL: &[u8] = b"_ZN11DeeperCache13cacheInstanceE\0";

type OnPath = unsafe extern "C" fn(path: *const c_char, flags: c_int) -> c_int;

/// The functions of `deeper_cache.h` that adio uses. Each takes the global path.
pub(super) struct Library {
    mkdir: unsafe extern "C" fn(path: *const c_char, mode: libc::mode_t) -> c_int,
    open: unsafe extern "C" fn(path: *const c_char, oflag: c_int, mode: libc::mode_t, flags: c_int) -> c_int,
    close: unsafe extern "C" fn(descriptor: c_int) -> c_int,
    flush_range: unsafe extern "C" fn(path: *const c_char, offset: i64, length: usize, flags: c_int) -> c_int,
    flush_is_finished: OnPath,
    flush_wait: OnPath,
}

impl Library {
    /// Loads it the first time, from where the dynamic linker finds it. It is never unloaded.
    pub(super) fn load() -> Result<&'static Self> {
        static LIBRARY: LazyLock<Result<Library, String>> =
            LazyLock::new(|| on_worker(Library::bind).unwrap_or_else(|cause| Err(cause.to_string())));
        let unfit =
            |why| Error::new(ErrorKind::Unsupported, format_args!("deeper needs BeeGFS's cache library: {why}"));
        LIBRARY.as_ref().map_err(unfit)
    }

    fn bind() -> Result<Self, String> {
        let words = |error: libloading::Error| error.source().map_or_else(|| error.to_string(), ToString::to_string);
        // SAFETY: whoever installed the library vouches for its code, and its header gives the symbols these types. The
        // exit handler is a plain function.
        unsafe {
            let loaded =
                std::mem::ManuallyDrop::new(Loaded::open(Some(FILE_NAME), RTLD_NOW | RTLD_LOCAL).map_err(words)?);
            INSTANCE.store(loaded.get(INSTANCE_SYMBOL).map_or(null_mut(), |symbol| *symbol), SeqCst);
            libc::atexit(before_destructors);
            Ok(Self {
                mkdir: *loaded.get(b"deeper_cache_mkdir\0").map_err(words)?,
                open: *loaded.get(b"deeper_cache_open\0").map_err(words)?,
                close: *loaded.get(b"deeper_cache_close\0").map_err(words)?,
                flush_range: *loaded.get(b"deeper_cache_flush_range\0").map_err(words)?,
                flush_is_finished: *loaded.get(b"deeper_cache_flush_is_finished\0").map_err(words)?,
                flush_wait: *loaded.get(b"deeper_cache_flush_wait\0").map_err(words)?,
            })
        }
    }

    /// False once the process has begun to exit, which takes the library apart.
    pub(super) fn is_usable(&self) -> bool {
        !IS_EXITING.load(SeqCst)
    }

    /// Makes the cache's folder for the global one at `path`.
    pub(super) fn make_folder(&'static self, path: &Path) -> io::Result<()> {
        // SAFETY: the path is a C string.
        on_path(path, |path| checked(unsafe { (self.mkdir)(path, 0o700) })).map(drop)
    }

    /// Opens the cache's file or folder for `path`, with the `flags` of `open(2)`.
    pub(super) fn open(&'static self, path: &Path, flags: c_int) -> io::Result<File> {
        // SAFETY: the path is a C string, and the descriptor is open until the library closes it here.
        on_path(path, move |path| unsafe {
            let descriptor = checked((self.open)(path, flags | libc::O_CLOEXEC, 0o600, NO_FLAGS))?;
            let own = BorrowedFd::borrow_raw(descriptor).try_clone_to_owned();
            (self.close)(descriptor);
            own.map(File::from)
        })
    }

    /// Has the daemon start to copy `range` to the global file.
    pub(super) fn flush_range(&'static self, path: &Path, range: Range<u64>) -> Result<()> {
        let (offset, length) = (range.start as i64, (range.end - range.start) as usize);
        // SAFETY: the path is a C string.
        let flush = move |path| checked(unsafe { (self.flush_range)(path, offset, length, NO_FLAGS) });
        on_path(path, flush).map(drop).map_err(silent_daemon)
    }

    /// Whether the daemon is at work on no range of the file. That says nothing of its success.
    pub(super) fn is_finished(&'static self, path: &Path) -> Result<bool> {
        // SAFETY: the path is a C string.
        let answer = on_path(path, |path| checked(unsafe { (self.flush_is_finished)(path, NO_FLAGS) }));
        answer.map(|answer| answer != 0).map_err(silent_daemon)
    }

    /// The outcome of a flush that [`is_finished`](Self::is_finished), which the daemon tells only once. For any other
    /// flush this call would sleep for seconds.
    pub(super) fn take_outcome(&'static self, path: &Path) -> Result<()> {
        // SAFETY: the path is a C string.
        let outcome = on_path(path, |path| checked(unsafe { (self.flush_wait)(path, NO_FLAGS) }));
        outcome.map(drop).map_err(|cause| Error::system("flush through BeeGFS's cache daemon", cause))
    }
}

/// The `errno` is that of a socket, so it must not choose the class.
pub(super) fn silent_daemon(cause: impl Display) -> Error {
    Error::new(ErrorKind::Io, format_args!("BeeGFS's cache daemon, beegfs-deeper-cached, does not answer: {cause}"))
}

/// The library sets no `errno` for some failures. Those are of the kind that it gives a path outside its folder.
fn checked(answer: c_int) -> io::Result<c_int> {
    match (answer, Errno::last_raw()) {
        (0.., _) => Ok(answer),
        (_, 0) => Err(io::Error::new(io::ErrorKind::InvalidInput, "the library gives no reason")),
        (_, errno) => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn on_path<T: Send + 'static>(
    path: &Path,
    call: impl FnOnce(*const c_char) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    on_worker(move || call(path.as_ptr()))?
}

fn on_worker<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    static WORKER: LazyLock<WorkQueue> = LazyLock::new(|| WorkQueue::new(1));
    let too_long = || io::Error::new(io::ErrorKind::TimedOut, format!("a call has taken {} s", PATIENCE.as_secs()));
    let mut overdue = TURN.lock();
    if overdue.as_ref().is_some_and(|call| !call.is_finished()) {
        return Err(too_long());
    }
    if IS_EXITING.load(SeqCst) {
        return Err(io::Error::other("the process is exiting"));
    }
    let (sender, answer) = mpsc::channel();
    let ticket = WORKER.spawn(move || {
        drop(sender.send(keeping_handlers(call)));
        Ok(0)
    });
    answer.recv_timeout(PATIENCE).map_err(|_| {
        *overdue = Some(ticket);
        too_long()
    })
}

fn keeping_handlers<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only queries.
    let before = SEIZED_SIGNALS.map(|signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        (signal, action)
    });
    Errno::clear();
    let answer = call();
    for (signal, action) in before {
        // SAFETY: the action is the one that the signal had.
        unsafe { libc::sigaction(signal, &action, null_mut()) };
    }
    answer
}

/// Lets a call that is under way end, and no other begin. Then it hides the library's instance from its destructor, which
/// frees a pointer that it never set, and so can crash the exit.
extern "C" fn before_destructors() {
    IS_EXITING.store(true, SeqCst);
    drop(TURN.try_lock_for(Duration::from_secs(1)));
    // SAFETY: it is a pointer in the loaded library, which takes null there for not having started.
    if let Some(instance) = unsafe { INSTANCE.load(SeqCst).as_mut() } {
        *instance = null_mut();
    }
}
