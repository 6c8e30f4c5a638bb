//! Keeps a mapped file that shrinks or fails from killing the process with `SIGBUS`.
//!
//! A fault inside a watched range swaps that range for scratch memory and marks it. Any other goes to the handler
//! that the program had before.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst, compiler_fence};
use std::thread::{self, ThreadId};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};

struct Watch {
    is_taken: AtomicBool,
    start: AtomicUsize,
    /// Zero while nothing is watched.
    end: AtomicUsize,
    has_faulted: AtomicBool,
}

static WATCHES: [Watch; 64] = [const {
    Watch {
        is_taken: AtomicBool::new(false),
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        has_faulted: AtomicBool::new(false),
    }
}; 64];
static PREVIOUS: OnceLock<Option<SigAction>> = OnceLock::new();
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

pub(super) struct FaultGuard {
    watch: &'static Watch,
    /// The thread that had the signal blocked. The kernel would kill the process rather than deliver a fault to it.
    unblocked: Option<ThreadId>,
}

impl FaultGuard {
    /// Watches a mapping that the calling thread uses. `None` if that cannot be done: too many are watched, or the
    /// program has since installed a handler of its own.
    pub(super) fn watch(addresses: Range<usize>) -> Option<Self> {
        if PREVIOUS.get_or_init(install).is_none() || !is_installed() {
            return None;
        }
        let watch = WATCHES.iter().find(|watch| !watch.is_taken.swap(true, SeqCst))?;
        watch.has_faulted.store(false, SeqCst);
        watch.start.store(addresses.start & !(PAGE_SIZE.load(SeqCst) - 1), SeqCst);
        watch.end.store(addresses.end, SeqCst);
        let mut guard = Self { watch, unblocked: None };
        let before = SigSet::from(Signal::SIGBUS).thread_swap_mask(SigmaskHow::SIG_UNBLOCK).ok()?;
        guard.unblocked = before.contains(Signal::SIGBUS).then(|| thread::current().id());
        Some(guard)
    }

    pub(super) fn has_unblocked(&self) -> bool {
        self.unblocked.is_some()
    }

    pub(super) fn has_faulted(&self) -> bool {
        // The copies that may fault must not be moved past this question.
        compiler_fence(SeqCst);
        self.watch.has_faulted.load(SeqCst)
    }
}

impl Drop for FaultGuard {
    fn drop(&mut self) {
        if self.unblocked.is_some_and(|thread| thread == thread::current().id()) {
            _ = SigSet::from(Signal::SIGBUS).thread_block();
        }
        self.watch.end.store(0, SeqCst);
        self.watch.is_taken.store(false, SeqCst);
    }
}

fn install() -> Option<SigAction> {
    // SAFETY: the call takes no pointer.
    PAGE_SIZE.store(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize, SeqCst);
    let action = SigAction::new(SigHandler::SigAction(on_fault), SaFlags::SA_ONSTACK, SigSet::empty());
    // SAFETY: the handler uses only atomics and async-signal-safe system calls.
    unsafe { sigaction(Signal::SIGBUS, &action) }.ok()
}

fn is_installed() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only queries.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, std::ptr::null(), &mut current);
        current.sa_sigaction == on_fault as *const () as usize
    }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`; a positive code says that it holds an address.
    let address = unsafe { ((*info).si_code > 0).then(|| (*info).si_addr() as usize) };
    if address.is_some_and(|address| WATCHES.iter().any(|watch| watch.absorbs(address))) {
        return;
    }
    match PREVIOUS.get().copied().flatten().map_or(SigHandler::SigDfl, |action| action.handler()) {
        SigHandler::SigAction(handler) => handler(signal, info, context),
        SigHandler::Handler(handler) => handler(signal),
        SigHandler::SigIgn if address.is_none() => {}
        // SAFETY: both calls are async-signal-safe; the signal arrives again when this handler returns.
        SigHandler::SigIgn | SigHandler::SigDfl => unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        },
    }
}

impl Watch {
    fn absorbs(&self, address: usize) -> bool {
        let (end, start) = (self.end.load(SeqCst), self.start.load(SeqCst));
        // A watch that changed hands between the two loads is not the faulting thread's.
        if !(start..end).contains(&address) || self.end.load(SeqCst) != end {
            return false;
        }
        self.has_faulted.store(true, SeqCst);
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: this replaces only the watched mapping, whose owner is stopped here and will discard its content.
        unsafe {
            libc::mmap(start as *mut c_void, end - start, access, kind | libc::MAP_FIXED, -1, 0) != libc::MAP_FAILED
        }
    }
}
