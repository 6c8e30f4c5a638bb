//! A plugin's `submit` and `poll`, as a [`Queue`] and as the way of long blocking transfers.

use std::sync::Arc;
use std::time::Duration;

use adio_core::memory::Region;
use adio_core::queue::{Operation, Pump, Queue, Token};
use adio_core::{Direction, MIB, Result};
use nix::errno::Errno;
use parking_lot::Mutex;

use super::file::{PluginFile, code, is, verb, within_reach};
use crate::range_lock::LAST_BYTE;

/// The pause between polls of a plugin that cannot park.
const NAP: Duration = Duration::from_micros(100);

pub(super) struct PluginQueue {
    file: Arc<PluginFile>,
    depth: usize,
    /// Of all the queue's users. The plugin is promised one caller at a time, which is whoever holds this.
    in_flight: Mutex<usize>,
}

impl PluginQueue {
    pub(super) fn new(file: Arc<PluginFile>, depth: usize) -> Self {
        Self { file, depth, in_flight: Mutex::default() }
    }
}

impl Queue for PluginQueue {
    fn depth(&self) -> usize {
        self.depth
    }

    unsafe fn submit(&self, Operation { direction, offset, memory }: Operation) -> Result<Option<Token>> {
        within_reach(offset, memory.len() as u64)?;
        let action = format_args!("{} at byte {offset}", verb(direction));
        let (direction, len, memory) = (code(direction), memory.len(), memory.as_ptr().cast());
        let mut in_flight = self.in_flight.lock();
        if *in_flight >= self.depth {
            return Ok(None);
        }
        // SAFETY: the file is open, and the caller keeps the memory until `poll` has answered.
        let answer = self.file.call(
            |table| table.submit,
            action,
            |submit, file| unsafe { submit(file, direction, offset, memory, len) },
        )?;
        if is(answer, Errno::EAGAIN) || is(answer, Errno::EINTR) {
            return Ok(None);
        }
        let token = self.file.entries.count(answer, Token::MAX as u64, action)?;
        *in_flight += 1;
        Ok(Some(token as Token))
    }

    fn poll(&self, token: Token) -> Option<Result<usize>> {
        const ACTION: &str = "complete a transfer";
        let mut in_flight = self.in_flight.lock();
        // SAFETY: the file is open.
        let answer = self.file.call(|table| table.poll, ACTION, |poll, file| unsafe { poll(file, token) });
        if answer.as_ref().is_ok_and(|&answer| is(answer, Errno::EINPROGRESS)) {
            return None;
        }
        *in_flight = in_flight.saturating_sub(1);
        // The pump, which knows the length, holds the count against it.
        Some(answer.and_then(|answer| Ok(self.file.entries.count(answer, LAST_BYTE, ACTION)? as usize)))
    }

    fn park(&self, tokens: &[Token]) {
        if self.file.entries.table.park.is_none() {
            return std::thread::sleep(NAP);
        }
        let _alone = self.in_flight.lock();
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

/// Makes blocking transfers through a queue, in pieces that are in flight together.
pub(super) struct QueuedTransfers {
    pump: Pump,
    piece: u64,
}

impl QueuedTransfers {
    /// No piece ends within one of the store's units.
    pub(super) fn new(queue: Arc<PluginQueue>, unit: u64) -> Self {
        Self { pump: Pump::new(queue), piece: MIB.next_multiple_of(unit) }
    }

    /// Returns the count, which is short only for a read that met the end of the file.
    ///
    /// # Safety
    /// Nobody else writes `memory`. For a read, it is writable and nobody else reads it.
    pub(super) unsafe fn run(&self, direction: Direction, offset: u64, memory: Region<'_>) -> Result<usize> {
        within_reach(offset, memory.len() as u64)?;
        let (mut pieces, mut start) = (Vec::new(), 0);
        while start < memory.len() {
            let offset = offset + start as u64;
            let len = (memory.len() - start).min((self.piece - offset % self.piece) as usize);
            // SAFETY: every ticket is waited for below, whatever the others' outcomes.
            let ticket = unsafe {
                let memory = Region::from_raw(memory.as_ptr().add(start), len);
                self.pump.start(Operation { direction, offset, memory })
            };
            pieces.push((len, ticket));
            start += len;
        }
        let outcomes: Vec<_> = pieces.into_iter().map(|(len, ticket)| (len, ticket.wait())).collect();
        let mut moved = 0;
        for (len, outcome) in outcomes {
            let count = outcome? as usize;
            moved += count;
            if count < len {
                break;
            }
        }
        Ok(moved)
    }
}
