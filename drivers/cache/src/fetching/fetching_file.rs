//! The layer that serves reads from the node's copy, fills it in the background, and outdates it after each change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use adio_core::access::Access;
use adio_core::driver::{Capabilities, Handle, OpenOptions, ReadCache};
use adio_core::hints::{CacheMode, PrefetchPolicy};
use adio_core::stats::{Event, Recorder};
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Direction, MIB, Result, forward, log};
use parking_lot::{Mutex, RwLock};

use super::copy::{BLOCK, CopySite, NodeCopy};
use super::pages::{ASKED_FOR, PAGE, READ_AHEAD};
use super::read_buffer::ReadBuffer;
use super::stream::{Piece, Stream};
use crate::journal::record::MAX_OFFSET;
use crate::locked::{self, holds_lock};
use crate::root::Root;
use crate::table::{FileKey, Lookup};

/// Calls in flight, for a stream and for a request.
const LANES: usize = 4;
/// How far a stream is fetched ahead, and how much of it stays for the node's slower ranks.
const MOST_AHEAD: u64 = 8 * MIB;
const MOST_HELD: u64 = 40 * MIB;

pub struct FetchingFile {
    global: Arc<dyn Handle>,
    fetcher: Arc<Fetcher>,
    /// Other nodes may change the file with no sync in between, so this open only keeps the others' copy true.
    is_passive: bool,
    follows_streams: bool,
    /// Finds the file's cache on this node.
    writers: Lookup,
    node_ranks: u64,
    stats: Recorder,
    reading: Mutex<Reading>,
    buffer: Mutex<ReadBuffer>,
    for_streams: WorkQueue,
    for_requests: WorkQueue,
}

/// What the workers share with the handle.
struct Fetcher {
    global: Arc<dyn Handle>,
    site: CopySite,
    size_hint: Option<u64>,
    lookup: Lookup,
    /// Rises when the stream's queued pieces have lost their use.
    streams: AtomicU64,
    /// Rises when all queued work is to be given up.
    halts: AtomicU64,
    /// Held for reading during each use of the copy. `None` after the close.
    session: RwLock<Option<Session>>,
}

struct Session {
    /// Joined at the first use.
    copy: OnceLock<Option<NodeCopy>>,
    root: Arc<Root>,
}

#[derive(Default)]
struct Reading {
    stream: Stream,
    /// The copy's version at the last read.
    version: u64,
    in_flight: VecDeque<(Range<u64>, Ticket)>,
    /// What this handle has had fetched ahead, oldest first, and the space that it takes.
    held: VecDeque<Range<u64>>,
    held_bytes: u64,
}

impl FetchingFile {
    pub fn new(global: Arc<dyn Handle>, site: CopySite, root: Arc<Root>, options: &OpenOptions<'_>) -> Self {
        let OpenOptions { hints, place, stats, read, write, .. } = *options;
        let has_remote_writers = write && place.nodes > 1 && hints.adio_cache == CacheMode::Enable;
        let writers = Lookup::new(FileKey::of(&site.watch));
        let fetcher = Fetcher {
            global: global.clone(),
            lookup: Lookup::new(FileKey::of_copy(&site.watch)),
            site,
            size_hint: hints.adio_cache_size.map(|size| size.0),
            streams: 0.into(),
            halts: 0.into(),
            session: RwLock::new(Some(Session { copy: OnceLock::new(), root })),
        };
        // An open must find what others wrote before their close.
        fetcher.outdate();
        Self {
            global,
            fetcher: Arc::new(fetcher),
            is_passive: hints.adio_cache == CacheMode::Disable || !read || has_remote_writers,
            follows_streams: hints.adio_cache_prefetch != PrefetchPolicy::Disable,
            writers,
            node_ranks: place.node_ranks as u64,
            stats: stats.clone(),
            reading: Mutex::default(),
            buffer: Mutex::default(),
            for_streams: WorkQueue::new(LANES),
            for_requests: WorkQueue::new(LANES),
        }
    }

    /// Notes a `read`, and starts the fetches that it calls for. Returns those that it should wait for.
    fn anticipate(&self, read: &Range<u64>) -> Vec<Ticket> {
        let (fetcher, mut reading) = (&self.fetcher, self.reading.lock());
        let version = fetcher.with_copy(false, NodeCopy::version).unwrap_or(0);
        if ![0, version].contains(&std::mem::replace(&mut reading.version, version)) {
            reading.stream = Stream::default();
        }
        if !reading.stream.follow(read) {
            fetcher.streams.fetch_add(1, SeqCst);
            reading.in_flight.clear();
        }
        reading.in_flight.retain(|(_, ticket)| !ticket.is_finished());
        let room = fetcher.size_hint.map_or(u64::MAX, |size| size / 2 / self.node_ranks);
        while let Some(piece) = reading.stream.next_piece(self.node_ranks, MOST_AHEAD.min(room / 4)) {
            let space = |range: &Range<u64>| range.end - range.start + PAGE;
            let mut passed = Vec::new();
            reading.held_bytes += space(&piece.range);
            reading.held.push_back(piece.range.clone());
            while reading.held_bytes > MOST_HELD.min(room)
                && let Some(oldest) = reading.held.pop_front()
            {
                reading.held_bytes -= space(&oldest);
                passed.push(oldest);
            }
            let (range, fetcher, marks) = (piece.range.clone(), fetcher.clone(), fetcher.marks());
            let ticket = self.for_streams.spawn(move || fetcher.read_ahead(&piece, &passed, marks).map(|()| 0));
            reading.in_flight.push_back((range, ticket));
        }
        let overlapping =
            reading.in_flight.iter().filter(|(range, _)| range.start < read.end && read.start < range.end);
        overlapping.map(|(_, ticket)| ticket.clone()).collect()
    }

    fn changed<T>(&self, outcome: T) -> T {
        self.fetcher.outdate();
        outcome
    }
}

impl Fetcher {
    fn outdate(&self) {
        // If the slot has passed to another copy just now, that one is fetched again.
        if let Some((index, _)) = self.lookup.find(&self.site.table) {
            self.site.table.slot(index).copy.version.increment();
        }
    }

    fn marks(&self) -> [u64; 2] {
        [self.streams.load(SeqCst), self.halts.load(SeqCst)]
    }

    /// Runs `work` on the node's copy, if there is one or the caller `starts` it.
    fn with_copy<T>(&self, starts: bool, work: impl FnOnce(&NodeCopy) -> T) -> Option<T> {
        let session = self.session.read();
        let Session { copy, root } = session.as_ref()?;
        (copy.get().is_some() || starts || self.lookup.find(&self.site.table).is_some()).then_some(())?;
        let join = || {
            root.sweep_copies();
            let limit = self.site.table.limit(&self.site.root, self.size_hint);
            let joined = limit.and_then(|limit| NodeCopy::join(&self.site, limit));
            joined.inspect_err(|cause| log::note(format_args!("cannot read ahead: {cause}"))).ok()
        };
        copy.get_or_init(join).as_ref().map(work)
    }

    /// An error here comes again from the read that needs the bytes.
    fn read_ahead(&self, piece: &Piece, passed: &[Range<u64>], marks: [u64; 2]) -> Result<()> {
        let work = |copy: &NodeCopy| {
            passed.iter().for_each(|range| _ = copy.release(range));
            (self.marks() == marks).then(|| copy.fetch(&*self.global, &piece.range, READ_AHEAD, piece.is_shared))
        };
        self.with_copy(true, work).flatten().transpose().map(drop)
    }

    /// Fetches the blocks of `range` that no other lane has taken, while there is room.
    fn fetch_all(&self, range: &Range<u64>, next_block: &AtomicU64, halts: u64) -> Result<u64> {
        let fetch_next = |copy: &NodeCopy| {
            let start = next_block.fetch_add(1, SeqCst) * BLOCK;
            let part = start.max(range.start)..range.end.min(start + BLOCK);
            let is_wanted = !part.is_empty() && self.halts.load(SeqCst) == halts;
            Ok(is_wanted && copy.fetch(&*self.global, &part, ASKED_FOR, true)?)
        };
        while self.with_copy(true, fetch_next).transpose()? == Some(true) {}
        Ok(0)
    }
}

impl Handle for FetchingFile {
    forward!(global: facts, publish, size, is_locked, lock_ahead);

    /// A mapping would change the file unseen.
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.global.capabilities();
        capabilities.mappable = false;
        capabilities.parallel_calls &= !holds_lock();
        capabilities
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let read = offset..offset.saturating_add(into.len() as u64);
        // Whoever locks expects other writers, and a fetch may be waiting for the lock.
        if self.is_passive || holds_lock() || read.is_empty() || read.end > MAX_OFFSET {
            return self.global.read_at(offset, into);
        }
        if self.follows_streams {
            self.anticipate(&read).iter().for_each(|ticket| _ = ticket.wait());
        }
        let is_dense = self.reading.lock().stream.pitch().is_some_and(ReadBuffer::pays);
        let from_copy = |copy: &NodeCopy| {
            let buffered = is_dense.then(|| self.buffer.try_lock()?.read(copy, offset, into)).flatten();
            buffered.map(|()| Ok(into.len())).or_else(|| copy.read(&*self.global, offset, into))
        };
        let held = self.fetcher.with_copy(false, from_copy).flatten();
        let began = held.is_none().then(Instant::now);
        self.stats.count(Event::CacheHit, held.is_some().into());
        let outcome = held.unwrap_or_else(|| self.global.read_at(offset, into));
        self.reading.lock().stream.note_wait(began.map(|began| began.elapsed()));
        outcome
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.changed(self.global.write_at(offset, from))
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        self.changed(self.global.read_modify_write(write, scratch))
    }

    fn sync(&self) -> Result<()> {
        self.changed(self.global.sync())
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        if range.is_empty() { self.global.refresh(range) } else { self.changed(self.global.refresh(range)) }
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.changed(self.global.resize(size))
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.changed(self.global.allocate(size))
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.changed(locked::after_flush(|| Ok(()), || self.global.with_lock(range, intent, guarded)))
    }

    fn read_cache(&self) -> Option<&dyn ReadCache> {
        Some(self)
    }

    fn close(&self) -> Result<()> {
        self.fetcher.halts.fetch_add(1, SeqCst);
        let session = self.fetcher.session.write().take();
        drop(session);
        self.global.close()
    }
}

impl ReadCache for FetchingFile {
    fn fetches(&self) -> bool {
        !self.is_passive
    }

    fn has_kept_data(&self) -> bool {
        false
    }

    fn prefetch(&self, range: Range<u64>) -> Ticket {
        if self.is_passive {
            return Ticket::finished(Ok(0));
        }
        let range = range.start.min(MAX_OFFSET)..range.end.min(MAX_OFFSET);
        let (next_block, halts) = (Arc::new(AtomicU64::new(range.start / BLOCK)), self.fetcher.halts.load(SeqCst));
        let lane = |earlier: Option<Ticket>, _| {
            let (fetcher, range, next_block) = (self.fetcher.clone(), range.clone(), next_block.clone());
            let own = move || fetcher.fetch_all(&range, &next_block, halts);
            Some(self.for_requests.spawn(move || own().and(earlier.map_or(Ok(0), |earlier| earlier.wait()))))
        };
        (0..LANES).fold(None, lane).expect("there are lanes")
    }

    fn version(&self) -> Option<u64> {
        let is_alone = !self.is_passive && self.writers.find(&self.fetcher.site.table).is_none();
        self.fetcher.with_copy(is_alone, NodeCopy::watched_version).flatten().filter(|_| is_alone)
    }

    fn read_of(&self, version: u64, offset: u64, into: &mut [u8]) -> Option<usize> {
        let read = |copy: &NodeCopy| {
            (copy.version() == version).then_some(())?;
            copy.read(&*self.global, offset, into).unwrap_or_else(|| self.global.read_at(offset, into)).ok()
        };
        self.fetcher.with_copy(false, read).flatten()
    }

    fn halt(&self) {
        self.fetcher.halts.fetch_add(1, SeqCst);
        // Before the wait for the reads under way, so that no other starts, and after it.
        self.discard();
        drop(self.fetcher.session.write());
        self.discard();
        self.fetcher.with_copy(false, NodeCopy::shed);
    }

    fn discard(&self) {
        self.fetcher.outdate();
    }
}

/// Queued work would keep the copy.
impl Drop for FetchingFile {
    fn drop(&mut self) {
        self.fetcher.halts.fetch_add(1, SeqCst);
    }
}
