//! POSIX asynchronous I/O as a [`Queue`], for any driver that has a descriptor.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::{self, NonNull};
use std::sync::{Arc, OnceLock};

use adio_core::queue::{Operation, Queue, Token};
use adio_core::{Direction, Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::file::PosixFile;
use super::reader::{Reader, fill};
use super::rewrite::store;

/// glibc's queue is quadratic in its length, so it stays short.
const DEPTH: usize = 16;
/// glibc runs one request at a time for each descriptor.
const DESCRIPTORS: usize = 4;
/// `aio_suspend` cannot be told of newly queued transfers, so it looks up this often. Completions end it at once.
const LOOK_UP: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 500_000 };

/// A file's descriptor and the duplicates that let requests run side by side. They stay open as long as the file
/// does: on a network file system, closing one would swallow a late write error.
pub struct AioFile {
    file: Arc<File>,
    duplicates: [OnceLock<Option<File>>; DESCRIPTORS - 1],
    reader: Option<Arc<Reader>>,
}

impl AioFile {
    /// Asynchronous access to `file`.
    pub fn new(file: Arc<File>) -> Arc<Self> {
        Arc::new(Self { file, duplicates: Default::default(), reader: None })
    }

    /// The same, with reads that follow the refreshes of `file`.
    pub(crate) fn of(file: &PosixFile) -> Arc<Self> {
        Arc::new(Self { file: file.descriptor().clone(), duplicates: Default::default(), reader: file.reader.clone() })
    }

    /// A new queue, for one pump.
    pub fn queue(self: &Arc<Self>) -> Arc<dyn Queue> {
        Arc::new(AioQueue { file: self.clone(), slots: Mutex::default() })
    }

    fn descriptor(&self, slot: usize) -> RawFd {
        let duplicate = (slot % DESCRIPTORS).checked_sub(1).map(|index| &self.duplicates[index]);
        // Out of descriptors, requests merely take turns.
        let duplicate = duplicate.and_then(|cell| cell.get_or_init(|| self.file.try_clone().ok()).as_ref());
        duplicate.unwrap_or(&self.file).as_raw_fd()
    }
}

/// A control block that the C library has accepted. It writes to the block from its own threads, so no Rust
/// reference ever covers it.
struct AioRequest {
    block: NonNull<libc::aiocb>,
    direction: Direction,
    offset: u64,
    /// A descriptor that nothing else may be keeping open.
    reopened: Option<Arc<File>>,
}

// SAFETY: POSIX lets any thread ask about a control block.
unsafe impl Send for AioRequest {}

impl AioRequest {
    /// # Safety
    /// The operation's memory is valid, and left alone, until the flight has landed or is dropped.
    unsafe fn start(descriptor: RawFd, operation: Operation) -> io::Result<Self> {
        let Operation { direction, offset, memory } = operation;
        // SAFETY: all zeros is a valid control block.
        let mut block: libc::aiocb = unsafe { std::mem::zeroed() };
        block.aio_fildes = descriptor;
        block.aio_offset = offset.try_into().map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
        block.aio_buf = memory.as_ptr().cast();
        block.aio_nbytes = memory.len();
        block.aio_sigevent.sigev_notify = libc::SIGEV_NONE;
        let block = NonNull::from(Box::leak(Box::new(block)));
        let start = if direction == Direction::Read { libc::aio_read } else { libc::aio_write };
        // SAFETY: the block lives until the flight is dropped, and the caller answers for the memory.
        if unsafe { start(block.as_ptr()) } == 0 {
            return Ok(Self { block, direction, offset, reopened: None });
        }
        let refusal = io::Error::last_os_error();
        // SAFETY: it came from a box, and the C library did not keep it.
        drop(unsafe { Box::from_raw(block.as_ptr()) });
        Err(refusal)
    }

    fn status(&self) -> i32 {
        // SAFETY: the block was submitted and is alive.
        unsafe { libc::aio_error(self.block.as_ptr()) }
    }

    fn is_flying(&self) -> bool {
        self.status() == libc::EINPROGRESS
    }

    /// The outcome of a flight that has ended.
    fn land(self) -> Result<usize> {
        let status = self.status();
        // SAFETY: the operation has ended, and `self` is consumed, so this is the only call.
        let count = unsafe { libc::aio_return(self.block.as_ptr()) };
        usize::try_from(count).map_err(|_| failure(self.direction, self.offset, io::Error::from_raw_os_error(status)))
    }
}

impl Drop for AioRequest {
    fn drop(&mut self) {
        while self.is_flying() {
            suspend(&[self]);
        }
        // SAFETY: it came from a box, and the C library is done with it.
        drop(unsafe { Box::from_raw(self.block.as_ptr()) });
    }
}

fn suspend(flights: &[&AioRequest]) {
    let blocks: Vec<_> = flights.iter().map(|flight| flight.block.as_ptr().cast_const()).collect();
    // SAFETY: the list and its blocks outlive the call. Callers poll afterwards, however it ended.
    unsafe { libc::aio_suspend(blocks.as_ptr(), blocks.len() as i32, ptr::from_ref(&LOOK_UP)) };
}

fn failure(direction: Direction, offset: u64, cause: io::Error) -> Error {
    let verb = if direction == Direction::Read { "read" } else { "write" };
    Error::system(format_args!("{verb} at byte {offset}"), cause)
}

/// Makes the transfer on this thread.
///
/// # Safety
/// The operation's memory is valid, and left alone meanwhile.
unsafe fn transfer_now(file: &File, Operation { direction, offset, memory }: Operation) -> Result<usize> {
    match direction {
        // SAFETY: by the caller's word.
        Direction::Read => fill(file, offset, unsafe { memory.as_mut_slice() }),
        // SAFETY: by the caller's word.
        Direction::Write => store(file, offset, unsafe { memory.as_slice() }).map(|()| memory.len()),
    }
}

enum Slot {
    Flying(AioRequest),
    Landed(Result<usize>),
}

impl Slot {
    fn flight(&self) -> Option<&AioRequest> {
        if let Self::Flying(flight) = self { Some(flight) } else { None }
    }

    fn land(self) -> Result<usize> {
        match self {
            Self::Flying(flight) => flight.land(),
            Self::Landed(outcome) => outcome,
        }
    }
}

struct AioQueue {
    // Dropped first: flights end before their descriptors close.
    slots: Mutex<[Option<Slot>; DEPTH]>,
    file: Arc<AioFile>,
}

impl Queue for AioQueue {
    fn depth(&self) -> usize {
        DEPTH
    }

    unsafe fn submit(&self, operation: Operation) -> Result<Option<Token>> {
        let mut slots = self.slots.lock();
        let Some(slot) = slots.iter().position(Option::is_none) else { return Ok(None) };
        let reader = self.file.reader.as_ref().filter(|_| operation.direction == Direction::Read);
        let reopened = reader.map(|reader| reader.descriptor()).filter(|file| !Arc::ptr_eq(file, &self.file.file));
        let descriptor = reopened.as_ref().map_or_else(|| self.file.descriptor(slot), |file| file.as_raw_fd());
        // SAFETY: the caller keeps the memory until `poll` has answered.
        match unsafe { AioRequest::start(descriptor, operation) } {
            Ok(mut flight) => {
                flight.reopened = reopened;
                slots[slot] = Some(Slot::Flying(flight));
            }
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                if slots.iter().any(Option::is_some) {
                    return Ok(None);
                }
                // No flight will make room: the C library cannot start a thread.
                let file = reopened.as_ref().unwrap_or(&self.file.file);
                // SAFETY: as above.
                slots[slot] = Some(Slot::Landed(unsafe { transfer_now(file, operation) }));
            }
            Err(cause) => return Err(failure(operation.direction, operation.offset, cause)),
        }
        Ok(Some(slot))
    }

    fn poll(&self, token: Token) -> Option<Result<usize>> {
        match self.slots.lock().get_mut(token) {
            Some(slot @ Some(_)) => {
                slot.take_if(|slot| !slot.flight().is_some_and(AioRequest::is_flying)).map(Slot::land)
            }
            _ => Some(Err(Error::new(ErrorKind::Internal, format_args!("no operation has the token {token}")))),
        }
    }

    fn park(&self, _tokens: &[Token]) {
        suspend(&self.slots.lock().iter().flatten().filter_map(Slot::flight).collect::<Vec<_>>());
    }
}
