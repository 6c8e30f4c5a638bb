//! A file that a plugin has opened, and the calls to its entries.

use std::ffi::c_void;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use adio_core::{Direction, Error, ErrorKind, Result};
use adio_plugin::abi::{ADIO_READ, ADIO_UNLOCK, ADIO_WRITE, Table};
use nix::errno::Errno;
use parking_lot::RwLock;

use super::entries::Entries;
use crate::range_lock::{Arbiter, LAST_BYTE};

/// The plugin's own pointer, which nothing can use once it has been closed.
pub(super) struct PluginFile {
    pub(super) entries: Arc<Entries>,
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
    pub(super) fn call<F, T>(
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
    pub(super) fn command<F>(
        &self,
        pick: impl FnOnce(&Table) -> Option<F>,
        action: impl Display,
        invoke: impl FnOnce(F, *mut c_void) -> i32,
    ) -> Result<()> {
        self.entries.status(self.call(pick, &action, invoke)?, &action)
    }

    /// Waits for the plugin's own cache to store `range`.
    pub(super) fn flush(&self, range: Range<u64>) -> Result<()> {
        let (offset, len) = offset_and_length(range);
        if len == 0 {
            return Ok(());
        }
        // SAFETY: the file is open.
        self.command(|table| table.flush, "flush", |flush, file| unsafe { flush(file, offset, len) })
    }

    /// Moves `len` bytes at `offset` in as many `step`s as the plugin likes. A step is given the bytes done so far.
    pub(super) fn transfer(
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

    pub(super) fn close(&self) -> Result<()> {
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

pub(super) fn is(answer: i64, errno: Errno) -> bool {
    answer == -(errno as i64)
}

pub(super) fn code(direction: Direction) -> u32 {
    if direction == Direction::Read { ADIO_READ } else { ADIO_WRITE }
}

pub(super) fn verb(direction: Direction) -> &'static str {
    if direction == Direction::Read { "read" } else { "write" }
}

pub(super) fn within_reach(offset: u64, len: u64) -> Result<()> {
    match offset.saturating_add(len) {
        ..=LAST_BYTE => Ok(()),
        end => Err(Error::system(format_args!("reach byte {end}"), Errno::EFBIG)),
    }
}

/// The part of `range` that a file can have.
pub(super) fn offset_and_length(range: Range<u64>) -> (u64, u64) {
    let end = range.end.min(LAST_BYTE);
    (range.start.min(end), end.saturating_sub(range.start))
}
