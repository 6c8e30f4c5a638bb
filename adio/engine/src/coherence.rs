//! Keeps the caches of several nodes coherent.
//!
//! Each byte has one owner node. Blocking collective writes are cached there, and numbered. Any other access goes
//! to the global file, after the owners have flushed every such write that it overlaps. Each node's first rank
//! shows in the team's window how far its cache has been flushed, and sees there how far others need it to be.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use adio_core::driver::Handle;
use adio_core::hints::FlushPolicy;
use adio_core::sync::Lane;
use adio_core::{Error, Result};
use parking_lot::Mutex;

use crate::host::Update;
use crate::progress;
use crate::team::{Hired, Word};

/// Beyond this many, the oldest writes are remembered as one.
const REMEMBERED_WRITES: usize = 64;
/// A remote update rings no bell, so a cache that flushes only on demand has to look.
const DEMAND_POLL: Duration = Duration::from_millis(2);

pub(crate) struct Coherence {
    team: Hired,
    /// The first rank of each node that aggregates.
    owners: Vec<usize>,
    history: Mutex<History>,
    /// On the first rank of a node.
    herald: Option<Arc<Herald>>,
}

#[derive(Default)]
struct History {
    /// The number and bounds of each write that may not have been flushed, oldest first.
    unflushed: VecDeque<(u64, Range<u64>)>,
    writes: u64,
}

impl Coherence {
    pub(crate) fn new(
        team: &Hired,
        aggregators: &[usize],
        store: &Arc<dyn Handle>,
        policy: FlushPolicy,
    ) -> Result<Self> {
        let words = team.window().expect("coherence is for several nodes")?.own.clone();
        let aggregates = |ranks: &&Vec<usize>| aggregators.contains(&ranks[0]);
        let herald =
            || Arc::new(Herald { store: store.clone(), policy, words, state: Mutex::default(), lane: Lane::new(1) });
        Ok(Self {
            team: team.clone(),
            owners: team.nodes.iter().filter(aggregates).map(|ranks| ranks[0]).collect(),
            history: Mutex::default(),
            herald: (team.place.node_rank == 0).then(herald),
        })
    }

    /// Called by every rank after a collective write that went through the owners.
    pub(crate) fn note_write(&self, bounds: Range<u64>) {
        let mut history = self.history.lock();
        history.writes += 1;
        let number = history.writes;
        history.unflushed.push_back((number, bounds));
        if history.unflushed.len() > REMEMBERED_WRITES
            && let Some((_, oldest)) = history.unflushed.pop_front()
            && let Some((_, next)) = history.unflushed.front_mut()
        {
            *next = next.start.min(oldest.start)..next.end.max(oldest.end);
        }
        drop(history);
        self.herald.iter().for_each(|herald| herald.follow(number));
    }

    /// Where the cached writes end: the file is at least this long.
    pub(crate) fn cached_end(&self) -> u64 {
        self.history.lock().unflushed.iter().map(|(_, bounds)| bounds.end).max().unwrap_or(0)
    }

    /// Waits until the global file holds every collective write that overlaps `range`.
    pub(crate) fn await_flush(&self, range: Range<u64>) -> Result<()> {
        let overlaps = |(_, bounds): &&(u64, Range<u64>)| bounds.start < range.end && range.start < bounds.end;
        let Some(number) = self.history.lock().unflushed.iter().rfind(overlaps).map(|(number, _)| *number) else {
            return Ok(());
        };
        let window = self.team.window().expect("coherence is for several nodes")?;
        let read = |owner: usize, word: Word| window.update(owner, word as usize, Update::Read);
        self.owners
            .iter()
            .for_each(|&owner| _ = window.update(owner, Word::FlushWanted as usize, Update::Raise(number)));
        for &owner in &self.owners {
            let has_reached = |word: Word| read(owner, word) >= number;
            let is_flushed = progress::poll_for(|| {
                has_reached(Word::Flushed).then_some(true).or_else(|| has_reached(Word::FlushFailed).then_some(false))
            });
            if !is_flushed {
                let cause = std::io::Error::from_raw_os_error(read(owner, Word::FlushErrno) as i32);
                return Err(Error::system(
                    format_args!("flush an earlier write from the cache of rank {owner}"),
                    cause,
                ));
            }
        }
        self.history.lock().unflushed.retain(|(later, _)| *later > number);
        Ok(())
    }

    /// Called by every rank once all caches have been drained.
    pub(crate) fn note_drained(&self) {
        let mut history = self.history.lock();
        history.unflushed.clear();
        self.herald.iter().for_each(|herald| _ = herald.word(Word::Flushed).fetch_max(history.writes, SeqCst));
    }

    /// The failure of a flush that nobody has been told of.
    pub(crate) fn take_failure(&self) -> Result<()> {
        self.herald.as_ref().and_then(|herald| herald.state.lock().failure.take()).map_or(Ok(()), Err)
    }

    /// Leaves the window's words to the team's next file.
    pub(crate) fn retire(&self) {
        self.herald.iter().for_each(|herald| herald.state.lock().is_retired = true);
    }
}

/// Flushes a node's cache for the other nodes, and tells them, from a worker thread.
struct Herald {
    store: Arc<dyn Handle>,
    policy: FlushPolicy,
    words: Arc<[AtomicU64]>,
    state: Mutex<HeraldState>,
    lane: Lane,
}

#[derive(Default)]
struct HeraldState {
    latest: u64,
    is_working: bool,
    is_retired: bool,
    failure: Option<Error>,
}

impl Herald {
    fn word(&self, word: Word) -> &AtomicU64 {
        &self.words[word as usize]
    }

    fn follow(self: &Arc<Self>, number: u64) {
        let mut state = self.state.lock();
        state.latest = number;
        if !std::mem::replace(&mut state.is_working, true) {
            drop(state);
            let herald = self.clone();
            self.lane.spawn(move || Ok(herald.work()));
        }
    }

    /// Works until the latest write has an answer, and returns its number.
    fn work(&self) -> u64 {
        loop {
            let mut state = self.state.lock();
            let answered = self.word(Word::Flushed).load(SeqCst).max(self.word(Word::FlushFailed).load(SeqCst));
            let number = state.latest;
            if state.is_retired || answered >= number {
                state.is_working = false;
                return answered;
            }
            // On the program's own thread, for want of another, waiting for a demand would never end.
            let is_wanted = !Lane::is_worker()
                || self.policy == FlushPolicy::Immediate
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
        }
    }

    fn announce(&self, number: u64, outcome: Result<u64>) {
        let mut state = self.state.lock();
        match outcome {
            _ if state.is_retired => {}
            Ok(_) => _ = self.word(Word::Flushed).fetch_max(number, SeqCst),
            Err(error) => {
                self.word(Word::FlushErrno).store(error.errno().unwrap_or(libc::EIO) as u64, SeqCst);
                self.word(Word::FlushFailed).store(number, SeqCst);
                state.failure.get_or_insert(error);
            }
        }
    }
}
