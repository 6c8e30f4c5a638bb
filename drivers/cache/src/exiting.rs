//! Flushes what is cached when a process exits with its files still open, as it does without `MPI_Finalize`.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use adio_core::{Error, ErrorKind, Result, catch_panic, log};

use crate::advice;
use crate::flushing::flusher::Flusher;
use crate::marking::holding;
use crate::root::Root;
use crate::storage::limits::GRACE;

/// The exit goes on when no write has begun for so long.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(5);

/// The process that has the members. A child of a fork has their memory, but none of their threads.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Flushes a driver's own caches, and keeps the count moving meanwhile. False after a failure, which it has printed.
type DriverFlush = fn(&AtomicU64) -> bool;

static OF_DRIVER: OnceLock<DriverFlush> = OnceLock::new();

/// Has the exit wait for `flush` too.
pub fn flush_at_exit(flush: DriverFlush) {
    OF_DRIVER.get_or_init(|| flush);
    arm();
}

pub fn arm() {
    if OWNER.swap(std::process::id(), SeqCst) == 0 {
        // SAFETY: the handler is a plain function of this library.
        unsafe { libc::atexit(at_exit) };
    }
}

/// The exit may come from a signal's handler, on a thread that holds any lock. So another thread does the work.
extern "C" fn at_exit() {
    if OWNER.load(SeqCst) != std::process::id() {
        return;
    }
    let ((done, outcome), writes) = (mpsc::channel(), Arc::new(AtomicU64::new(0)));
    let counted = writes.clone();
    let flush = move || done.send(flush_all(&counted) & OF_DRIVER.get().is_none_or(|flush| flush(&counted)));
    if thread::Builder::new().spawn(flush).is_err() {
        return;
    }
    let mut seen = 0;
    let is_flushed = loop {
        match outcome.recv_timeout(PATIENCE) {
            Ok(is_flushed) => break is_flushed,
            Err(_) if std::mem::replace(&mut seen, writes.load(SeqCst)) != seen => {}
            Err(_) => {
                log::print("error: at exit, the flush of cached data does not move; run `adio cache flush`");
                break false;
            }
        }
    };
    if !is_flushed {
        // SAFETY: glibc lets an exit handler call `exit`: it runs the remaining handlers and takes the new status.
        unsafe { libc::exit(libc::EXIT_FAILURE) }
    }
}

/// Keeps `writes` moving for as long as the flush does.
fn flush_all(writes: &AtomicU64) -> bool {
    let (parked, flushers): (Vec<_>, Vec<_>) = Root::flushers().into_iter().partition(|flusher| flusher.is_manual);
    for node in parked.iter().map(|flusher| &flusher.node).filter(|node| node.slot().is_dirty()) {
        let (path, command) = (node.file_name(), advice::command("flush", &node.dir.folder.root));
        log::print(format_args!("{path}: data stays cached on {} until you run {command}", advice::host()));
    }
    let tickets: Vec<_> = flushers.iter().map(|flusher| flusher.watch(flusher.node.slot().head.get())).collect();
    flushers.iter().for_each(|flusher| flusher.hurry(false));
    let mut deadline = Some(Instant::now() + GRACE);
    while !tickets.iter().all(|ticket| ticket.is_finished()) {
        if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
            flushers.iter().for_each(|flusher| flusher.hurry(true));
        }
        writes.store(flushers.iter().map(|flusher| flusher.node.slot().flush_writes.get()).sum(), SeqCst);
        thread::sleep(POLL);
    }
    let outcomes = flushers.iter().zip(tickets).map(|(flusher, ticket)| {
        let ended = ticket.wait().and_then(|_| catch_panic(|| unmark(flusher)));
        ended.map_err(|error| {
            error.reworded(format_args!("at exit, {}", error.cause())).at(&flusher.node.header.file_name())
        })
    });
    outcomes.filter_map(Result::err).inspect(|error| log::print(format_args!("error: {error}"))).count() == 0
}

fn unmark(flusher: &Flusher) -> Result<()> {
    let failure =
        |cause| Error::new(ErrorKind::Io, format_args!("cannot remove the mark: {cause}; run `adio cache flush`"));
    flusher.while_member(|| holding::clear(&flusher.node).map_err(failure)).unwrap_or(Ok(()))
}
