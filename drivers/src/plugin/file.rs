//! A file that a plugin has opened, as a [`Handle`] and a [`Queue`].

use std::ffi::c_void;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use adio_core::driver::{Facts, Handle, LockScope};
use adio_core::queue::{Operation, Queue, Token};
use adio_core::{Direction, Error, ErrorKind, Result, catch_panic};
use adio_plugin::abi::{ADIO_READ, ADIO_UNLOCK, ADIO_WRITE, Table};
use nix::errno::Errno;
use parking_lot::{Mutex, RwLock};

use super::entries::Entries;
use crate::range_lock::{Arbiter, LAST_BYTE, RangeLocks};

/// The pause between polls of a plugin that cannot park.
const NAP: Duration = Duration::from_micros(100);

/// The plugin's own pointer, which nothing can use once it has been closed.
pub(super) struct PluginFile {
    entries: Arc<Entries>,
    pointer: RwLock<Option<*mut c_void>>,
}

// SAFETY: a plugin takes calls for a file from any thread, several at once.
unsafe impl Send for PluginFile {}
// SAFETY: as for `Send`.
unsafe impl Sync for PluginFile {}

impl PluginFile {
    /// # Safety
    /// The plugin's `open` gave `pointer`, and nobody else will close it.
    pub(super) unsafe fn new(entries: Arc<Entries>, pointer: *mut c_void) -> Self {
        Self { entries, pointer: RwLock::new(Some(pointer)) }
    }

    /// Gives `invoke` the entry that `pick`s and the open file, which stays open until it returns.
    fn call<F, T>(
        &self,
        pick: impl FnOnce(&Table) -> Option<F>,
        action: impl Display,
        invoke: impl FnOnce(F, *mut c_void) -> T,
    ) -> Result<T> {
        let entry = self.entries.need(pick(&self.entries.table), action)?;
        // Calls nest inside `with_lock`.
        let open = self.pointer.read_recursive();
        Ok(invoke(entry, open.ok_or_else(|| Error::new(ErrorKind::Handle, "the file is closed"))?))
    }

    /// As [`call`](Self::call), for an entry that returns 0.
    fn command<F>(
        &self,
        pick: impl FnOnce(&Table) -> Option<F>,
        action: impl Display,
        invoke: impl FnOnce(F, *mut c_void) -> i32,
    ) -> Result<()> {
        self.entries.status(self.call(pick, &action, invoke)?, &action)
    }

    /// Moves `len` bytes at `offset` in as many `step`s as the plugin likes. A step is given the bytes done so far.
    fn transfer(
        &self,
        direction: Direction,
        offset: u64,
        len: usize,
        mut step: impl FnMut(usize) -> Result<i64>,
    ) -> Result<usize> {
        within_reach(offset, len as u64)?;
        let mut done = 0;
        while done < len {
            let answer = step(done)?;
            if is(answer, Errno::EINTR) {
                continue;
            }
            let (rest, at) = (len - done, offset + done as u64);
            match self.entries.count(
                answer,
                rest as u64,
                format_args!("{} {rest} bytes at byte {at}", verb(direction)),
            )? {
                0 if direction == Direction::Read => break,
                0 => return Err(self.entries.nonsense(format_args!("wrote nothing at byte {at} and gave no error"))),
                count => done += count as usize,
            }
        }
        Ok(done)
    }

    fn close(&self) -> Result<()> {
        let (Some(file), Some(close)) = (self.pointer.write().take(), self.entries.table.close) else { return Ok(()) };
        // SAFETY: every other call has returned, and no later one will find the pointer.
        self.entries.status(unsafe { close(file) }, "close the file")
    }
}

impl Drop for PluginFile {
    fn drop(&mut self) {
        // Whoever cares for the outcome has closed the file already.
        let _ = self.close();
    }
}

impl Arbiter for PluginFile {
    fn set_lock(&self, range: Range<u64>, intent: Option<Direction>) -> Result<()> {
        let (len, intent) = (range.end - range.start, intent.map_or(ADIO_UNLOCK, code));
        // SAFETY: the file is open.
        self.command(|table| table.set_lock, "lock", |lock, file| unsafe { lock(file, range.start, len, intent) })
    }
}

fn is(answer: i64, errno: Errno) -> bool {
    answer == -(errno as i64)
}

fn code(direction: Direction) -> u32 {
    if direction == Direction::Read { ADIO_READ } else { ADIO_WRITE }
}

fn verb(direction: Direction) -> &'static str {
    if direction == Direction::Read { "read" } else { "write" }
}

fn within_reach(offset: u64, len: u64) -> Result<()> {
    match offset.saturating_add(len) {
        ..=LAST_BYTE => Ok(()),
        end => Err(Error::system(format_args!("reach byte {end}"), Errno::EFBIG)),
    }
}

pub(super) struct PluginHandle {
    file: Arc<PluginFile>,
    facts: Facts,
    locks: RangeLocks,
    queue_depth: usize,
    queue: Mutex<Weak<PluginQueue>>,
}

impl PluginHandle {
    pub(super) fn new(file: PluginFile, facts: Facts, queue_depth: usize) -> Self {
        Self { file: Arc::new(file), facts, locks: RangeLocks::default(), queue_depth, queue: Mutex::default() }
    }

    /// Has the plugin's own `with_lock` call `guarded`.
    fn lock_in_plugin(
        &self,
        range: Range<u64>,
        intent: Direction,
        guarded: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        struct LockedWork<'a>(Option<&'a mut dyn FnMut() -> Result<()>>, Option<Result<()>>);

        unsafe extern "C" fn enter(context: *mut c_void) {
            // SAFETY: the plugin passes back the work, on the thread that waits below.
            let LockedWork(guarded, outcome) = unsafe { &mut *context.cast() };
            *outcome = guarded.take().map(catch_panic);
        }

        let mut work = LockedWork(Some(guarded), None);
        let (context, len) = ((&raw mut work).cast(), range.end - range.start);
        // SAFETY: the file is open, and the work outlives the call.
        let lock = |lock: unsafe extern "C" fn(_, _, _, _, _, _) -> _, file| unsafe {
            lock(file, range.start, len, code(intent), enter as adio_plugin::abi::Guarded, context)
        };
        self.file.command(|table| table.with_lock, "lock", lock)?;
        work.1.unwrap_or_else(|| Err(self.file.entries.nonsense("did not run the work under its lock exactly once")))
    }
}

impl Handle for PluginHandle {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.file.transfer(Direction::Read, offset, into.len(), |done| {
            let (at, rest) = (offset + done as u64, &mut into[done..]);
            let (memory, len) = (rest.as_mut_ptr().cast(), rest.len());
            // SAFETY: the file is open, and the memory is borrowed.
            self.file.call(|table| table.read, "read", |read, file| unsafe { read(file, at, memory, len) })
        })
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        let step = |done| {
            let (at, rest) = (offset + done as u64, &from[done..]);
            let (memory, len) = (rest.as_ptr().cast(), rest.len());
            // SAFETY: the file is open, and the memory is borrowed.
            self.file.call(|table| table.write, "write", |write, file| unsafe { write(file, at, memory, len) })
        };
        self.file.transfer(Direction::Write, offset, from.len(), step).map(drop)
    }

    fn sync(&self) -> Result<()> {
        // SAFETY: the file is open.
        self.file.command(|table| table.sync, "sync the file", |sync, file| unsafe { sync(file) })
    }

    fn size(&self) -> Result<u64> {
        const ACTION: &str = "get the size";
        // SAFETY: the file is open.
        let answer = self.file.call(|table| table.get_size, ACTION, |size, file| unsafe { size(file) })?;
        self.file.entries.count(answer, LAST_BYTE, ACTION)
    }

    fn resize(&self, size: u64) -> Result<()> {
        within_reach(0, size)?;
        // SAFETY: the file is open.
        self.file.command(|table| table.resize, "set the size", |resize, file| unsafe { resize(file, size) })
    }

    fn allocate(&self, size: u64) -> Result<()> {
        within_reach(0, size)?;
        if size == 0 || self.file.entries.table.allocate.is_none() {
            return if self.size()? < size { self.resize(size) } else { Ok(()) };
        }
        // SAFETY: the file is open.
        self.file.command(|table| table.allocate, "allocate", |allocate, file| unsafe { allocate(file, size) })
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let range = range.start..range.end.min(LAST_BYTE);
        if self.facts.locks == LockScope::None {
            self.file.entries.need(None, "lock this file")
        } else if range.is_empty() {
            guarded()
        } else if self.file.entries.table.with_lock.is_some() {
            self.lock_in_plugin(range, intent, guarded)
        } else {
            self.locks.with_lock(&*self.file, range, intent, guarded)
        }
    }

    /// A plugin is promised one caller at a time, so a second taker is left to the blocking calls.
    fn queue(&self) -> Option<Arc<dyn Queue>> {
        let mut lent = self.queue.lock();
        if self.queue_depth == 0 || lent.strong_count() != 0 {
            return None;
        }
        let queue = Arc::new(PluginQueue { file: self.file.clone(), depth: self.queue_depth });
        *lent = Arc::downgrade(&queue);
        Some(queue)
    }

    fn close(&self) -> Result<()> {
        self.file.close()
    }
}

struct PluginQueue {
    file: Arc<PluginFile>,
    depth: usize,
}

impl Queue for PluginQueue {
    fn depth(&self) -> usize {
        self.depth
    }

    unsafe fn submit(&self, Operation { direction, offset, memory }: Operation) -> Result<Option<Token>> {
        within_reach(offset, memory.len() as u64)?;
        let action = format_args!("{} at byte {offset}", verb(direction));
        let (direction, len, memory) = (code(direction), memory.len(), memory.as_ptr().cast());
        // SAFETY: the file is open, and the caller keeps the memory until `poll` has answered.
        let answer = self.file.call(
            |table| table.submit,
            action,
            |submit, file| unsafe { submit(file, direction, offset, memory, len) },
        )?;
        if is(answer, Errno::EAGAIN) || is(answer, Errno::EINTR) {
            return Ok(None);
        }
        self.file.entries.count(answer, Token::MAX as u64, action).map(|token| Some(token as Token))
    }

    fn poll(&self, token: Token) -> Option<Result<usize>> {
        const ACTION: &str = "complete a transfer";
        // SAFETY: the file is open.
        match self.file.call(|table| table.poll, ACTION, |poll, file| unsafe { poll(file, token) }) {
            Ok(answer) if is(answer, Errno::EINPROGRESS) => None,
            // The pump, which knows the length, holds the count against it.
            answer => Some(answer.and_then(|answer| Ok(self.file.entries.count(answer, LAST_BYTE, ACTION)? as usize))),
        }
    }

    fn park(&self, tokens: &[Token]) {
        if self.file.entries.table.park.is_none() {
            return std::thread::sleep(NAP);
        }
        // SAFETY: the file is open, and the tokens are borrowed. If it is closed, the next poll says so.
        let _ = self.file.call(
            |table| table.park,
            "park",
            |park, file| unsafe {
                park(file, tokens.as_ptr(), tokens.len());
            },
        );
    }
}
