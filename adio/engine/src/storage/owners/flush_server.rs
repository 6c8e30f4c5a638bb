//! The owner's side: flushes a node's cache for the other nodes, and tells them, from a worker thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use adio_core::driver::Handle;
use adio_core::hints::FlushPolicy;
use adio_core::sync::WorkQueue;
use adio_core::{Error, Result};
use parking_lot::Mutex;

use crate::comm::Word;
use crate::host::Words;

/// A remote update wakes nobody, so a cache that flushes only on demand has to look.
const DEMAND_POLL: Duration = Duration::from_millis(2);
/// The cache starts large flushes by itself. Small writes that nobody waits for share one.
const BETWEEN_FLUSHES: Duration = Duration::from_millis(100);

pub(super) struct FlushServer {
    store: Arc<dyn Handle>,
    policy: FlushPolicy,
    words: Arc<Words>,
    state: Mutex<FlushServerState>,
    workers: WorkQueue,
}

#[derive(Default)]
struct FlushServerState {
    latest: u64,
    is_working: bool,
    is_retired: bool,
    failure: Option<Error>,
}

impl FlushServer {
    pub(super) fn new(store: Arc<dyn Handle>, policy: FlushPolicy, words: Arc<Words>) -> Arc<Self> {
        Arc::new(Self { store, policy, words, state: Mutex::default(), workers: WorkQueue::new(1) })
    }

    /// The cache has been drained by other means.
    pub(super) fn note_flushed(&self, number: u64) {
        self.word(Word::Flushed).fetch_max(number, SeqCst);
    }

    pub(super) fn take_failure(&self) -> Option<Error> {
        self.state.lock().failure.take()
    }

    /// Leaves the words to the communicator's next file.
    pub(super) fn retire(&self) {
        self.state.lock().is_retired = true;
    }

    fn word(&self, word: Word) -> &AtomicU64 {
        &self.words[word as usize]
    }

    pub(super) fn follow(self: &Arc<Self>, number: u64) {
        let mut state = self.state.lock();
        state.latest = number;
        if !std::mem::replace(&mut state.is_working, true) {
            drop(state);
            let flush_server = self.clone();
            self.workers.spawn(move || Ok(flush_server.work()));
        }
    }

    /// Works until the latest write has an answer, and returns its number.
    fn work(&self) -> u64 {
        let mut last_flush = Instant::now();
        loop {
            let mut state = self.state.lock();
            let answered = self.word(Word::Flushed).load(SeqCst).max(self.word(Word::FlushFailed).load(SeqCst));
            let number = state.latest;
            if state.is_retired || answered >= number {
                state.is_working = false;
                return answered;
            }
            // On the program's own thread, for want of another, waiting for a demand would never end.
            let is_wanted = !WorkQueue::is_worker()
                || (self.policy == FlushPolicy::Immediate && last_flush.elapsed() >= BETWEEN_FLUSHES)
                || self.word(Word::FlushWanted).load(SeqCst) > answered;
            let flush = match self.store.cache() {
                Some(cache) if is_wanted => Some(cache.submit_range(0..u64::MAX)),
                Some(_) => {
                    drop(state);
                    std::thread::sleep(DEMAND_POLL);
                    continue;
                }
                None => None,
            };
            drop(state);
            self.announce(number, flush.map_or(Ok(0), |flush| flush.wait()));
            last_flush = Instant::now();
        }
    }

    fn announce(&self, number: u64, outcome: Result<u64>) {
        let mut state = self.state.lock();
        match outcome {
            _ if state.is_retired => {}
            Ok(_) => self.note_flushed(number),
            Err(error) => {
                self.word(Word::FlushErrno).store(error.errno().unwrap_or(libc::EIO) as u64, SeqCst);
                self.word(Word::FlushFailed).store(number, SeqCst);
                state.failure.get_or_insert(error);
            }
        }
    }
}
