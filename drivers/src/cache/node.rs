//! One file's cache, as each rank of the node holds it: its making, its journal, and waits for its flusher.

use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::driver::{OpenOptions, Place};
use adio_core::hints::FlushPolicy;
use adio_core::stats::{Phase, Recorder};
use adio_core::{Error, MIB, Result};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statvfs::statvfs;

use super::folder::{CacheDir, Folder, JournalFile};
use super::journal::{Header, JournalKind, JournalState, MAX_LOGS};
use super::shared_state::{Counter, Held, RING, SharedSegment, SharedState};
use super::space_table::{SpaceSlot, SpaceTable};
use super::stamp::{self, Stamp};
use super::storage::{FaultHook, Logs};
use super::{advice, kept, lease};

/// A tiny cache cuts writes into pieces so small that the job would seem to hang.
const LEAST_LIMIT: u64 = 4096;
const LEAST_DEFAULT_LIMIT: u64 = 4 * MIB;

pub struct NodeCache {
    pub shared: Arc<SharedSegment>,
    pub dir: CacheDir,
    pub journal: JournalFile,
    pub logs: Arc<Logs>,
    pub space: SpaceTable,
    pub nodes: u64,
    pub stats: Recorder,
    /// A write beyond this place in a data file would kill the process with `SIGXFSZ`.
    pub longest_log: u64,
}

/// A request for the flusher's work.
#[derive(Clone, Copy)]
pub struct FlushRequest {
    /// The records below are needed.
    goal: u64,
    earlier_failures: u64,
}

impl NodeCache {
    /// Makes the cache under `root` for the global file at the absolute `path`. The node's first rank does this.
    pub fn create(
        root: &Path,
        (path, seen): (&Path, Stamp),
        driver: &str,
        options: &OpenOptions<'_>,
        faults: &FaultHook,
    ) -> io::Result<(Self, Header)> {
        let place = &options.place;
        let space = SpaceTable::open(root)?;
        if let Some(folder) = Folder::open(root, faults)? {
            kept::recount(&folder, &space);
        }
        let limit = match options.hints.adio_cache_size {
            Some(size) => size.0,
            None => statvfs(root).map(|disk| (disk.blocks_available() * disk.fragment_size() + space.total()) / 2)?,
        };
        if limit < options.hints.adio_cache_size.map_or(LEAST_DEFAULT_LIMIT, |_| LEAST_LIMIT) {
            return Err(io::Error::other(format!("there is room for only {limit} bytes")));
        }
        let header = Header {
            kind: JournalKind::Pending,
            capacity: capacity(limit),
            nodes: place.nodes as u64,
            created: stamp::now(),
            driver: driver.to_owned(),
            path: path.to_owned(),
        };
        let longest_log = file_size_limit();
        if header.journal_len() > longest_log {
            return Err(io::Error::other("the limit on file sizes is too low for a journal"));
        }
        let state = JournalState::at_rest(0, seen);
        let shared = Arc::new(SharedSegment::create(place.node_ranks).map_err(io::Error::other)?);
        shared.space.set(space.identity()?);
        shared.slot.set(space.claim()? as u64);
        let dir = Folder::create_cache(root, seen.inode, path, faults)?;
        let journal = dir.create_journal().inspect_err(|_| drop(dir.remove(None)))?;
        let logs = start(&journal, &header, state)
            .and_then(|()| dir.create_logs(log_count(place)))
            .inspect_err(|_| drop(dir.remove(Some(&journal))))?;
        shared.state.set(state.to_words());
        shared.absent.set(place.node_ranks as u64 - 1);
        shared.limit.set(limit);
        shared.is_eager.set(options.hints.adio_cache_flush == FlushPolicy::Immediate);
        shared.root.set(root.as_os_str().as_bytes());
        shared.name.set(dir.name.as_bytes());
        let (logs, stats) = (Arc::new(logs), options.stats.clone());
        Ok((Self { shared, dir, journal, logs, space, nodes: header.nodes, stats, longest_log }, header))
    }

    /// Joins the cache that the node's first rank has made.
    pub fn join(options: &OpenOptions<'_>, faults: &FaultHook) -> io::Result<Self> {
        let place = &options.place;
        let shared = Arc::new(SharedSegment::attach(place.invitation).map_err(io::Error::other)?);
        let root = PathBuf::from(std::ffi::OsString::from_vec(shared.root.get()));
        let folder = Folder::open(&root, faults)?.ok_or(io::ErrorKind::NotFound)?;
        let dir = folder.cache(&String::from_utf8_lossy(&shared.name.get()));
        let (journal, logs, space) = (dir.open_journal()?, dir.open_logs()?, SpaceTable::open(&root)?);
        if !journal.lock().share()? || logs.0.len() != log_count(place) {
            return Err(io::ErrorKind::NotFound.into());
        }
        // The flusher's event count lies in the space table.
        if space.identity()? != shared.space.get() {
            return Err(io::Error::other("the ranks do not see the same /dev/shm"));
        }
        shared.absent.decrement();
        let (nodes, stats) = (place.nodes as u64, options.stats.clone());
        Ok(Self { shared, dir, journal, logs: Arc::new(logs), space, nodes, stats, longest_log: file_size_limit() })
    }

    /// Records in the journal's ring.
    pub fn capacity(&self) -> u64 {
        capacity(self.shared.limit.get())
    }

    pub fn slot_index(&self) -> usize {
        self.shared.slot.get() as usize
    }

    pub fn slot(&self) -> &SpaceSlot {
        self.space.slot(self.slot_index())
    }

    pub fn wake_flusher(&self) {
        self.slot().events.notify();
    }

    /// The journal's state, which is consistent only under the shared state's lock.
    pub fn state(&self, _: &Held<'_>) -> JournalState {
        JournalState::from_words(self.shared.state.get())
    }

    /// Rewrites the journal's state, if `change` gives a new one.
    pub fn update(&self, held: &Held<'_>, change: impl FnOnce(JournalState) -> Option<JournalState>) -> io::Result<()> {
        let before = self.state(held);
        if let Some(state) = change(before).filter(|&state| state != before) {
            self.journal.write_state(state)?;
            self.shared.state.set(state.to_words());
        }
        Ok(())
    }

    /// Tells recovery that the job is about to change the global file.
    pub fn renew_lease(&self) {
        // Without the lease recovery asks for `--force`: that is no reason to hold data back.
        let _ = self.update(&self.shared.lock.hold(), |state| lease::renewed(state, self.nodes));
    }

    /// Takes no more writes, because the node's storage has failed, and flushes what is there.
    pub fn give_up(&self, cause: &io::Error) {
        let held = self.shared.lock.hold();
        let was_broken = self.shared.broken.set(true);
        self.shared.wanted.raise_to(self.shared.head.get());
        drop(held);
        self.wake_flusher();
        if !was_broken {
            advice::warn_uncached(self.dir.folder.root.display(), cause);
        }
    }

    /// Asks for the records below `goal` to be flushed, even if that has failed before.
    pub fn demand(&self, goal: u64) -> FlushRequest {
        let held = self.shared.lock.hold();
        let demand = FlushRequest { goal, earlier_failures: self.shared.failures.get() };
        if self.shared.tail.get() < goal {
            self.shared.wanted.raise_to(goal);
            self.shared.stalled.set(false);
            drop(held);
            self.wake_flusher();
        }
        demand
    }

    /// Waits until `counter` reaches the goal of `demand`, or a flush fails.
    pub fn wait(&self, demand: FlushRequest, counter: impl Fn(&SharedState) -> &Counter) -> Result<()> {
        let shared = &**self.shared;
        let is_met = shared.progress.wait_for(|| {
            let is_hopeless = shared.ended.get() || shared.failures.get() > demand.earlier_failures;
            let is_met = counter(shared).get() >= demand.goal;
            (is_met || is_hopeless).then_some(is_met)
        });
        if is_met { Ok(()) } else { Err(self.stranded()) }
    }

    /// Waits until the records below `goal` are in the global file.
    pub fn drain_to(&self, goal: u64) -> Result<()> {
        let _waiting = (self.shared.tail.get() < goal).then(|| self.stats.span(Phase::FlushWait));
        self.wait(self.demand(goal), |shared| &shared.tail)
    }

    /// Waits until every write that has returned is in the global file.
    pub fn drain(&self) -> Result<()> {
        self.drain_to(self.shared.head.get())
    }

    /// Drains, and reports any failure that the program has not heard of.
    pub fn drain_and_report(&self) -> Result<()> {
        let drained = self.drain();
        let is_news = self.mark_reported();
        drained?;
        if is_news {
            let failure = self.last_failure();
            return Err(failure.reworded(format_args!("{}; a later attempt stored the data", failure.cause())));
        }
        Ok(())
    }

    /// Notes that the program is being told of the failures so far, and returns whether any is new to it.
    pub fn mark_reported(&self) -> bool {
        let failures = self.shared.failures.get();
        self.shared.reported.raise_to(failures) < failures
    }

    /// Notes that a flush has failed, and fails all who wait.
    pub fn fail(&self, error: &Error) {
        let held = self.shared.lock.hold();
        self.shared.last_failure.set(&error.to_bytes());
        self.shared.stalled.set(true);
        self.shared.failures.increment();
        drop(held);
        self.shared.progress.notify();
    }

    fn last_failure(&self) -> Error {
        let _held = self.shared.lock.hold();
        Error::from_bytes(&self.shared.last_failure.get())
    }

    /// The last failure, with the way to recover.
    fn stranded(&self) -> Error {
        let failure = self.last_failure();
        let nodes = if self.nodes > 1 { " on each node" } else { "" };
        let command = advice::command("flush", &self.dir.folder.root);
        failure.reworded(format_args!("{}; the data stays cached: run {command}{nodes}", failure.cause()))
    }
}

fn start(journal: &JournalFile, header: &Header, state: JournalState) -> io::Result<()> {
    if !journal.lock().share()? || journal.is_unlinked()? {
        return Err(io::Error::other("the new cache was removed by another process"));
    }
    let mut front = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
    front.extend(state.encode());
    journal.0.write_at(0, &front)?;
    journal.0.resize(header.journal_len())
}

/// A journal takes about a sixteenth of a small cache's space.
fn capacity(limit: u64) -> u64 {
    (limit / 1024).clamp(64, RING as u64)
}

/// A file takes one write at a time, so ranks that write at once need several.
fn log_count(place: &Place<'_>) -> usize {
    place.node_ranks.min(MAX_LOGS)
}

fn file_size_limit() -> u64 {
    getrlimit(Resource::RLIMIT_FSIZE).map_or(u64::MAX, |(soft, _)| soft)
}
