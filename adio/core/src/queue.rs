//! Stores that start a transfer and are polled for its end, and the pump that keeps them busy.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::memory::Region;
use crate::sync::{Completer, Ticket, WorkQueue};
use crate::{Direction, Error, ErrorKind, MIB, Result, catch_panic};

/// Long transfers take turns in pieces of this size, so that a short one gets by.
const TURN_BYTES: usize = 8 * MIB as usize;
const RETRY_PAUSE: Duration = Duration::from_micros(100);

/// One contiguous transfer.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// Which way the bytes move.
    pub direction: Direction,
    /// Where they lie in the file.
    pub offset: u64,
    /// Where they lie in memory.
    pub memory: Region<'static>,
}

impl Operation {
    pub(crate) fn len(&self) -> u64 {
        self.memory.len() as u64
    }
}

/// A queue's own name for an operation in flight.
pub type Token = usize;

/// Submit-and-poll access to one open file. One thread at a time calls it.
pub trait Queue: Send + Sync {
    /// How many operations may be in flight.
    fn depth(&self) -> usize;

    /// Starts `operation`, or returns `None` if the store has no room for it now.
    ///
    /// # Safety
    /// Its memory is valid, and left alone, until [`poll`](Self::poll) has answered for the token.
    unsafe fn submit(&self, operation: Operation) -> Result<Option<Token>>;

    /// The bytes moved, once the operation has ended, which frees the token. The count may be short; zero means
    /// the end of the file. Never blocks.
    fn poll(&self, token: Token) -> Option<Result<usize>>;

    /// Pauses until one of the operations may have ended.
    fn park(&self, _tokens: &[Token]) {
        std::thread::sleep(RETRY_PAUSE);
    }
}

struct PendingTransfer {
    rest: Operation,
    moved: u64,
    completer: Completer,
}

/// Feeds a [`Queue`] from a worker thread: bounds what is in flight, continues short transfers, and starts
/// waiting ones as others end, whatever the program's own threads are doing.
#[derive(Clone)]
pub struct Pump {
    queue: Arc<dyn Queue>,
    waiting: Arc<Mutex<VecDeque<PendingTransfer>>>,
    workers: WorkQueue,
}

impl Pump {
    /// A pump that is `queue`'s only user.
    pub fn new(queue: Arc<dyn Queue>) -> Self {
        Self { queue, waiting: Arc::default(), workers: WorkQueue::new(1) }
    }

    /// Starts `operation`. The ticket's count is short only for a read that met the end of the file.
    ///
    /// # Safety
    /// Its memory is valid, and left alone, until the ticket has finished.
    pub unsafe fn start(&self, operation: Operation) -> Ticket {
        if operation.memory.is_empty() {
            return Ticket::finished(Ok(0));
        }
        let (ticket, completer) = Ticket::new();
        let mut waiting = self.waiting.lock();
        waiting.push_back(PendingTransfer { rest: operation, moved: 0, completer });
        // A run ends only when nothing waits, so one is due already for any earlier entry.
        if waiting.len() == 1 {
            drop(waiting);
            let pump = self.clone();
            self.workers.spawn(move || Ok(pump.run()));
        }
        ticket
    }

    /// A blocking read, as [`Handle::read_at`](crate::driver::Handle::read_at).
    pub fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        // SAFETY: the wait ends the transfer before the borrow ends.
        let ticket = unsafe {
            let memory = Region::from_raw(into.as_mut_ptr(), into.len());
            self.start(Operation { direction: Direction::Read, offset, memory })
        };
        ticket.wait().map(|count| count as usize)
    }

    /// A blocking write, as [`Handle::write_at`](crate::driver::Handle::write_at).
    pub fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        // SAFETY: the wait ends the transfer before the borrow ends, and a write only reads its memory.
        let ticket = unsafe {
            let memory = Region::from_raw(from.as_ptr().cast_mut(), from.len());
            self.start(Operation { direction: Direction::Write, offset, memory })
        };
        ticket.wait().map(drop)
    }

    /// Works until nothing is left, and returns the number of operations that ended.
    fn run(&self) -> u64 {
        let mut flying = Vec::new();
        let mut ended = 0;
        loop {
            let refused = self.launch(&mut flying);
            if flying.is_empty() && !refused {
                return ended;
            }
            match self.reap(&mut flying) {
                0 if flying.is_empty() => std::thread::sleep(RETRY_PAUSE),
                0 => self.queue.park(&flying.iter().map(|(token, _)| *token).collect::<Vec<_>>()),
                count => ended += count,
            }
        }
    }

    /// Submits while there is room, and returns whether the queue turned an operation away.
    fn launch(&self, flying: &mut Vec<(Token, PendingTransfer)>) -> bool {
        while flying.len() < self.queue.depth().max(1) {
            let Some(transfer) = self.waiting.lock().pop_front() else { break };
            let memory = transfer.rest.memory.part(0..transfer.turn_len());
            // SAFETY: `start`'s caller keeps the memory until the ticket finishes, which is after the poll's answer.
            match catch_panic(|| unsafe { self.queue.submit(Operation { memory, ..transfer.rest }) }) {
                Ok(Some(token)) => flying.push((token, transfer)),
                Ok(None) => {
                    self.waiting.lock().push_front(transfer);
                    return true;
                }
                Err(error) => transfer.completer.complete(Err(error)),
            }
        }
        false
    }

    fn reap(&self, flying: &mut Vec<(Token, PendingTransfer)>) -> u64 {
        let mut ended = 0;
        for (token, transfer) in std::mem::take(flying) {
            match self.queue.poll(token) {
                Some(outcome) => {
                    ended += 1;
                    if let Some(unfinished) = transfer.advance(outcome) {
                        self.waiting.lock().push_back(unfinished);
                    }
                }
                None => flying.push((token, transfer)),
            }
        }
        ended
    }
}

impl PendingTransfer {
    fn turn_len(&self) -> usize {
        self.rest.memory.len().min(TURN_BYTES)
    }

    /// Accounts for one turn, and returns what is still to do.
    fn advance(mut self, outcome: Result<usize>) -> Option<Self> {
        let Operation { direction, offset, memory } = self.rest;
        let outcome = match outcome {
            Ok(count) if count > self.turn_len() || (count == 0 && direction == Direction::Write) => Err(Error::new(
                ErrorKind::Io,
                format_args!("the store claims to have moved {count} of {} bytes at byte {offset}", self.turn_len()),
            )),
            Ok(count) if count != 0 && count < memory.len() => {
                self.rest =
                    Operation { direction, offset: offset + count as u64, memory: memory.part(count..memory.len()) };
                self.moved += count as u64;
                return Some(self);
            }
            last => last.map(|count| self.moved + count as u64),
        };
        self.completer.complete(outcome);
        None
    }
}
