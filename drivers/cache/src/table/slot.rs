//! What the processes of a node share in memory about one cache.

use std::ops::Range;
use std::time::Duration;

use adio_core::Error;
use adio_core::sync::EventCount;

use super::cells::{Counter, Flag, SharedBytes, SharedWords};
use super::mutex::RobustMutex;
use crate::journal::format::JournalState;
use crate::journal::record::MAX_LOGS;
use crate::journal::stamp;

/// A process that dies wakes nobody, so whoever waits for another looks again this often.
pub const RECHECK: Duration = Duration::from_millis(100);

/// The pause after a failed flush, which doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MOST_DOUBLINGS: u64 = 5;

/// Records are numbered in the order of their writes. Always `tail <= retired <= head`, and `freed <= retired`.
#[repr(C)]
pub struct CacheSlot {
    /// The cache's folder.
    pub name: SharedBytes<64>,
    /// The global file's identity.
    pub file: SharedWords<3>,
    /// While opens may join, a number that no other cache of this table has had. Otherwise 0.
    pub epoch: Counter,
    /// When the cache was sealed, or 0 if it is not a kept one.
    pub sealed: Counter,
    /// The space that counts against the limit.
    pub bytes: Counter,

    /// The next record's number.
    pub head: Counter,
    /// The records below have been read, or made durable, and grow no more.
    pub closed: Counter,
    /// A writer has begun to put the records below in the journal. If it dies, the next one counts them.
    pub promised: Counter,
    /// The records below are in the global file.
    pub tail: Counter,
    /// The records below are there or in the spill, and must no longer be read from the journal and the data files.
    pub retired: Counter,
    /// The spill's extents from the one number up to the other are pending.
    pub spill_start: Counter,
    pub spill_end: Counter,
    /// The records below have given their space back.
    pub freed: Counter,
    /// The records below are to be flushed, or else to follow older ones to the spill.
    pub wanted: Counter,
    /// The records below are to be in the global file.
    pub needed: Counter,
    /// The records below are to be retired, for their room.
    pub cramped: Counter,
    /// The records below are to be flushed once they are worth a batch: by the `unsent` bytes, or at the time `due`.
    pub offered: Counter,
    pub unsent: Counter,
    pub due: Counter,
    /// The records below must give their space back, even if the cache keeps data.
    pub squeezed: Counter,
    /// Is notified when `tail`, `retired` or `freed` moves, a flush fails or `flush_lock` is released.
    pub progress: EventCount,

    /// Guards the journal, `head`, `closed`, `promised`, `state` and the failure.
    pub lock: RobustMutex,
    pub state: SharedWords<{ JournalState::WORDS }>,
    /// The ring's slots below hold a record or say that they are vacant.
    pub prepared: Counter,
    /// Changes to the global file that go past the cache: those under way, and all that ever began.
    pub passing: Counter,
    pub passes: Counter,

    /// Guards `tail`, `retired`, `freed`, the spill and the flushed part of each data file.
    pub flush_lock: RobustMutex,
    /// The holder of `flush_lock` will look for more work, so a writer need not start a flush.
    pub is_flushing: Flag,
    /// When its step began, and how many writes to the global file all steps have begun.
    pub flush_began: Counter,
    pub flush_writes: Counter,
    /// Held for a flush with other nodes, from before the wait for `flush_lock`. The flag tells that from a probe.
    pub joint_lock: RobustMutex,
    pub is_flushing_together: Flag,
    /// A local sync has vouched for pending records, so they leave only once they are durable in the global file.
    pub is_durable: Flag,

    /// Flushes that have failed, and how many of those a program has heard of.
    pub failures: Counter,
    pub reported: Counter,
    /// A close has left the records below to the background.
    pub deferred: Counter,
    /// A program has heard that the deferred flush of the records below failed.
    pub reported_after_close: Counter,
    failure: SharedBytes<512>,
    /// After a failure, nothing is flushed until somebody asks again, or a pause has passed since `failed_at`.
    pub stalled: Flag,
    failed_at: Counter,
    /// How many flushes in a row have failed.
    pub failing: Counter,

    /// Guards the mark on the global file. It is taken before `lock`.
    pub mark_lock: RobustMutex,
    /// The file may have a mark of this cache.
    pub has_mark: Flag,
    /// It has one that vouches for the next record, and for all from `marked_since` on. It is cleared under `lock`.
    pub is_marked: Flag,
    pub marked_since: Counter,
    /// How often the mark has been renewed, and when last.
    pub beats: Counter,
    pub renewed: Counter,
    /// How far the server's clock is ahead of this node's, in nanoseconds that wrap around.
    pub skew: Counter,
    /// Another writer has removed the mark since the close, so nothing may be flushed.
    pub is_overtaken: Flag,

    /// Ranks of collective opens that have not joined. They could not see a cached write, so there are none.
    pub absent: Counter,
    /// The node's storage has failed: the cache takes no more writes.
    pub broken: Flag,
    /// The bound on the space of all caches, as this one's first member saw it. 0 until the files exist.
    pub limit: Counter,
    /// Flushed data stays until its space is needed.
    pub keeps: Flag,
    /// The nodes will flush together, so short runs may go to the spill until then.
    pub spills: Flag,

    pub logs: [LogState; MAX_LOGS],
    /// How many data files exist.
    pub log_count: Counter,
    /// Deals the writers that find every data file busy.
    pub turn: Counter,

    /// For the slot of a copy for reading ahead, which has no records.
    pub copy: CopyState,
}

/// A node's copy of parts of a file. The slot's lock guards its pages, and all here but `version` and `watched`.
#[repr(C)]
pub struct CopyState {
    /// Rises after each change to the global file.
    pub version: Counter,
    /// The version that the pages belong to.
    pub held: Counter,
    /// Rises after some pages have been marked absent, and before their bytes go.
    pub removals: Counter,
    /// The space that the pages take.
    pub stored: Counter,
    /// Where a fetch has met the end of the file, if any has.
    pub end: Counter,
    /// The file's size and time of modification before the first fetch, and when they were last compared.
    pub seen: SharedWords<2>,
    pub watched: Counter,
    /// One is held for each fetch that others may want too.
    pub turns: [RobustMutex; 16],
}

/// A data file. Always `freed <= flushed <= end`.
#[repr(C)]
pub struct LogState {
    /// One writer holds it from its data to its record, so places rise with numbers.
    pub lock: RobustMutex,
    pub end: Counter,
    pub flushed: Counter,
    pub freed: Counter,
}

/// A request for a flush.
#[derive(Clone, Copy)]
pub struct FlushRequest {
    /// The records below are needed.
    pub goal: u64,
    earlier_failures: u64,
}

impl FlushRequest {
    /// One that asks for no flush, and that no failure ends.
    pub fn patient(goal: u64) -> Self {
        Self { goal, earlier_failures: u64::MAX }
    }

    pub fn is_patient(self) -> bool {
        self.earlier_failures == u64::MAX
    }
}

impl CacheSlot {
    pub(super) fn mutexes(&self) -> impl Iterator<Item = &RobustMutex> {
        let logs = self.logs.iter().map(|log| &log.lock);
        [&self.lock, &self.flush_lock, &self.joint_lock, &self.mark_lock]
            .into_iter()
            .chain(logs)
            .chain(&self.copy.turns)
    }

    /// Forgets the slot's last cache.
    pub(super) fn clear(&self) {
        let records = [&self.head, &self.closed, &self.promised, &self.tail, &self.freed, &self.wanted, &self.squeezed];
        let offers = [&self.offered, &self.unsent, &self.due, &self.needed, &self.cramped];
        [&self.retired, &self.spill_start, &self.spill_end].into_iter().for_each(|counter| counter.set(0));
        let failures = [&self.failures, &self.reported, &self.deferred, &self.reported_after_close];
        let others = [&self.sealed, &self.passing, &self.absent, &self.limit, &self.log_count, &self.copy.stored];
        self.copy.version.increment();
        [&self.prepared, &self.failing, &self.beats, &self.skew].into_iter().for_each(|counter| counter.set(0));
        [&self.has_mark, &self.is_marked, &self.is_overtaken, &self.spills]
            .into_iter()
            .for_each(|flag| _ = flag.set(false));
        let logs = self.logs.iter().flat_map(|log| [&log.end, &log.flushed, &log.freed]);
        records.into_iter().chain(offers).chain(failures).chain(others).chain(logs).for_each(|counter| counter.set(0));
        [&self.is_flushing, &self.is_flushing_together, &self.is_durable, &self.stalled, &self.broken, &self.keeps]
            .into_iter()
            .for_each(|flag| _ = flag.set(false));
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.name.get()).into_owned()
    }

    /// The time on the server's clock, as stamps count it.
    pub fn server_time(&self) -> u64 {
        stamp::now().wrapping_add(self.skew.get())
    }

    /// For how long a step of the flush has been under way.
    pub fn flush_age(&self) -> Duration {
        Duration::from_nanos(if self.is_flushing.get() {
            stamp::now().saturating_sub(self.flush_began.get())
        } else {
            0
        })
    }

    pub fn is_dirty(&self) -> bool {
        self.tail.get() < self.head.get()
    }

    /// The numbers of the pending extents.
    pub fn spilled(&self) -> Range<u64> {
        self.spill_start.get()..self.spill_end.get()
    }

    /// The number below which records are to be flushed or spilled now, if any are.
    pub fn flush_goal(&self) -> Option<u64> {
        let goal = self.wanted.get().max(self.cramped.get()).min(self.head.get());
        ((self.retired.get() < goal || self.is_needed()) && !self.stalled.get()).then_some(goal)
    }

    /// Whether records are to reach the global file, so that spilling would not help.
    pub fn is_needed(&self) -> bool {
        self.tail.get() < self.needed.get().min(self.head.get())
    }

    /// Asks for the records below `goal` to reach the global file.
    pub fn demand(&self, goal: u64) {
        // In this order, a death in between leaves no need that no step could meet.
        self.wanted.raise_to(goal);
        self.needed.raise_to(goal);
    }

    /// Whether records have to leave the node, and the spill would do.
    pub fn lacks_only_room(&self) -> bool {
        self.retired.get() < self.cramped.get() && !self.is_needed()
    }

    /// Asks for the records below `goal` to be retired.
    pub fn ask_for_room(&self, goal: u64) {
        if self.spills.get() { &self.cramped } else { &self.wanted }.raise_to(goal);
    }

    /// Whether retired records are to give their space back.
    pub fn owes_space(&self) -> bool {
        let freed = self.freed.get();
        freed < self.retired.get() && (!self.keeps.get() || freed < self.squeezed.get())
    }

    /// Whether a living process wants `flush_lock`, or has it, for a flush with other nodes.
    pub fn awaits_joint_flush(&self) -> bool {
        let clear = |_turn| self.is_flushing_together.set(false);
        self.is_flushing_together.get() && self.joint_lock.try_hold().map(clear).is_none()
    }

    pub fn has_work(&self) -> bool {
        self.flush_goal().is_some() || self.owes_space()
    }

    /// Asks for the records below `goal` to be flushed, even if that has failed before.
    pub fn request(&self, goal: u64) -> FlushRequest {
        self.request_of(&self.tail, goal, Self::demand)
    }

    /// The same for their retirement.
    pub fn request_room(&self, goal: u64) -> FlushRequest {
        self.request_of(&self.retired, goal, Self::ask_for_room)
    }

    fn request_of(&self, counter: &Counter, goal: u64, ask: fn(&Self, u64)) -> FlushRequest {
        let _held = self.lock.hold();
        if counter.get() < goal {
            ask(self, goal);
            self.stalled.set(false);
        }
        FlushRequest { goal, earlier_failures: self.failures.get() }
    }

    /// Whether `counter` has reached the goal of `request`, once it has or a flush has failed.
    pub fn verdict(&self, request: FlushRequest, counter: &Counter) -> Option<bool> {
        let has_failed = self.failures.get() > request.earlier_failures;
        let is_met = counter.get() >= request.goal;
        (is_met || has_failed).then_some(is_met)
    }

    /// Notes that a flush has failed, and fails all who wait.
    pub fn fail(&self, error: &Error) {
        let held = self.lock.hold();
        self.failure.set(&error.to_bytes());
        self.failures.increment();
        self.failed_at.set(stamp::now());
        self.failing.increment();
        self.stalled.set(true);
        drop(held);
        self.progress.notify();
    }

    /// Lets a failed flush be tried again, if its pause has passed. Returns whether it had been stalled.
    pub fn end_pause(&self) -> bool {
        let pause = FIRST_PAUSE * (1 << self.failing.get().saturating_sub(1).min(MOST_DOUBLINGS));
        let has_passed = || stamp::now().abs_diff(self.failed_at.get()) >= pause.as_nanos() as u64;
        self.stalled.get() && !self.is_overtaken.get() && has_passed() && self.stalled.set(false)
    }

    pub fn last_failure(&self) -> Error {
        let _held = self.lock.hold();
        Error::from_bytes(&self.failure.get())
    }

    /// Notes that the program is being told of the failures so far, and returns whether any is new to it.
    pub fn mark_reported(&self) -> bool {
        let failures = self.failures.get();
        self.reported.raise_to(failures) < failures
    }
}
