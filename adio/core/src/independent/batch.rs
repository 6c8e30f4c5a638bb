//! Small nonblocking transfers. Those that have queued up, and follow each other in the file, are made as one.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::transfer::transfer;
use crate::access::Access;
use crate::driver::Handle;
use crate::hints::Hints;
use crate::layout::{Footprint, Layout};
use crate::memory::Buffer;
use crate::queue::Operation;
use crate::sync::{Completer, Ticket, WorkQueue};
use crate::{Direction, MIB, Result, catch_panic};

/// A batch spans no more of the file than this, so that its first transfer does not end much later than it would have.
const LONGEST_SPAN: u64 = 4 * MIB;
/// A read sieves across so many bytes.
const LONGEST_GAP: u64 = 64 << 10;

/// The small transfers of one file that have not begun.
pub struct Batcher {
    store: Arc<dyn Handle>,
    hints: Hints,
    waiting: Mutex<VecDeque<(Operation, Completer)>>,
    workers: WorkQueue,
}

impl Batcher {
    /// Makes its batches on `workers`.
    pub fn new(store: Arc<dyn Handle>, hints: Hints, workers: WorkQueue) -> Arc<Self> {
        Arc::new(Self { store, hints, waiting: Mutex::default(), workers })
    }

    /// Starts `operation`, which is not empty. The ticket's outcome is the one that it would have had alone.
    ///
    /// # Safety
    /// Its memory is valid, and left alone, until the ticket has finished.
    pub unsafe fn start(self: &Arc<Self>, operation: Operation) -> Ticket {
        let (ticket, completer) = Ticket::new();
        let mut waiting = self.waiting.lock();
        // While anything waits, a job is due: one that leaves something behind schedules the next.
        let is_alone = waiting.is_empty();
        waiting.push_back((operation, completer));
        drop(waiting);
        if is_alone {
            self.schedule();
        }
        ticket
    }

    fn schedule(self: &Arc<Self>) {
        let batcher = self.clone();
        self.workers.spawn(move || Ok(batcher.make_next() as u64));
    }

    /// Makes the next batch, and returns its number of operations.
    fn make_next(self: &Arc<Self>) -> usize {
        let mut waiting = self.waiting.lock();
        let count = Self::batch_len(waiting.iter().map(|(operation, _)| operation));
        let (operations, completers): (Vec<_>, Vec<_>) = waiting.drain(..count).unzip();
        let has_more = !waiting.is_empty();
        drop(waiting);
        if has_more {
            self.schedule();
        }
        let mut moved = (count > 1).then(|| self.make(&operations).ok()).flatten();
        for (operation, completer) in operations.iter().zip(completers) {
            completer.complete(match &mut moved {
                Some(rest) => Ok(std::mem::replace(rest, rest.saturating_sub(operation.len())).min(operation.len())),
                // After a failure, only a call of its own tells whom that concerns.
                None => self.make(std::slice::from_ref(operation)),
            });
        }
        count
    }

    /// How many of `operations`, from the first on, go together.
    fn batch_len<'a>(mut operations: impl Iterator<Item = &'a Operation>) -> usize {
        let Some(first) = operations.next() else { return 0 };
        // Writes with gaps between them need a call each, and do better side by side.
        let longest_gap = if first.direction == Direction::Read { LONGEST_GAP } else { 0 };
        let mut end = first.offset + first.len();
        let follows = |next: &&Operation| {
            let gap = next.offset.checked_sub(std::mem::replace(&mut end, next.offset + next.len()));
            next.direction == first.direction
                && gap.is_some_and(|gap| gap <= longest_gap)
                && end - first.offset <= LONGEST_SPAN
        };
        1 + operations.take_while(follows).count()
    }

    fn make(&self, operations: &[Operation]) -> Result<u64> {
        let runs = |start_of: fn(&Operation) -> u64| {
            Layout::of_runs(operations.iter().map(|operation| (start_of(operation).into(), operation.len().into())))
        };
        let file = Footprint::new(&runs(|operation| operation.offset)?)?;
        let addresses = runs(|operation| operation.memory.as_ptr().expose_provenance() as u64)?;
        // SAFETY: these are the operations' own bytes, which are lent until their tickets finish.
        let memory = unsafe { Buffer::new(std::ptr::null_mut(), addresses) };
        catch_panic(|| {
            transfer(&*self.store, &Access { direction: operations[0].direction, file, memory }, &self.hints)
        })
    }
}
