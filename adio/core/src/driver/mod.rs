//! What the ADIO layer asks of a file system.
//!
//! A driver moves contiguous bytes and states facts. Views, collective I/O and requests are built on top, once.
//! A layer is a driver or handle that wraps another. Every method may be called from any thread, several at a
//! time, and none may call MPI. Errors need not name the file: the caller adds that.

mod facts;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use facts::{Capabilities, Facts, LockScope, Stripes};

use crate::access::{Access, Source};
use crate::hints::Hints;
use crate::layout::Footprint;
use crate::memory::Region;
use crate::queue::Queue;
use crate::stats::{Phase, Recorder};
use crate::sync::Ticket;
use crate::{Direction, Error, ErrorKind, Result};

/// A kind of file system.
pub trait Driver: Send + Sync {
    /// Opens `path` for this process.
    fn open(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>>;

    /// The first half of [`open`](Self::open), for ranks that open together: no layer yet relies on what this
    /// node's mount can do.
    fn open_unlayered(&self, path: &Path, options: &OpenOptions<'_>) -> Result<Arc<dyn Handle>> {
        self.open(path, options)
    }

    /// The second half: puts the layers on `file` that suit what all ranks have `agreed` on.
    fn layer(
        &self,
        file: Arc<dyn Handle>,
        _path: &Path,
        _options: &OpenOptions<'_>,
        _agreed: Capabilities,
    ) -> Result<Arc<dyn Handle>> {
        Ok(file)
    }

    /// Whether `file`, which is open at `path`, says that some cache holds data of it. If this process
    /// `is_open_elsewhere` with a cache, only those count whose job has closed the file.
    #[doc(hidden)]
    fn is_marked(&self, _file: &dyn Handle, _path: &Path, _hints: &Hints, _is_open_elsewhere: bool) -> bool {
        false
    }

    /// The marks of a file that [`is_marked`](Self::is_marked).
    #[doc(hidden)]
    fn marks(&self, _file: &dyn Handle, _path: &Path, _hints: &Hints) -> Result<Box<dyn Marks>> {
        Err(Error::new(ErrorKind::Unsupported, "this driver knows no marks"))
    }

    /// Whether `name` is a key of the store's own, as an object's is. It then means the same in every working folder, and
    /// has nothing to do with a file of that name.
    fn is_key(&self, _name: &Path, _hints: &Hints) -> bool {
        false
    }

    /// Makes this node look `path` up anew: another node may have created, replaced or removed it.
    fn refresh(&self, _path: &Path, _hints: &Hints) {}

    /// Removes `path`.
    fn delete(&self, path: &Path, hints: &Hints) -> Result<()>;

    /// Waits for work that outlived its file's close. Called when MPI ends.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// One process's open file.
pub trait Handle: Send + Sync {
    /// What the layers above may assume.
    fn facts(&self) -> &Facts;

    /// What this node's client of the store can do.
    fn capabilities(&self) -> Capabilities {
        Capabilities::implied_by(self.facts())
    }

    /// A link by which this node's other processes can open the same file, for as long as this handle is open.
    /// That spares them the lookup.
    fn alias(&self) -> Option<PathBuf> {
        None
    }

    /// Fills `into` from `offset` on and returns the count, which is short only at the end of the file.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize>;

    /// Stores all of `from` at `offset`.
    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()>;

    /// Makes a strided `write` with one read and one write of its bounds, through `scratch`, while every other writer
    /// is kept out. False where that cannot be had now: the caller then writes run by run.
    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        rewrite_under_lock(self, write, scratch)
    }

    /// Makes what this process wrote durable.
    fn sync(&self) -> Result<()>;

    /// Makes what this process wrote reach the server, where other nodes find it. It need not be durable.
    fn publish(&self) -> Result<()> {
        self.sync()
    }

    /// Drops what this handle has read, and what the node's client remembers of the size and of the bytes in `range`.
    fn refresh(&self, _range: Range<u64>) -> Result<()> {
        Ok(())
    }

    /// The file's length in bytes.
    fn size(&self) -> Result<u64>;

    /// Cuts the file to `size` bytes, or extends it with zeros.
    fn resize(&self, size: u64) -> Result<()>;

    /// Reserves storage for the first `size` bytes. The file grows to that size and never shrinks.
    fn allocate(&self, size: u64) -> Result<()> {
        if self.size()? < size { self.resize(size) } else { Ok(()) }
    }

    /// Runs `guarded` with `range` locked against other threads and, as far as [`Facts::locks`] says, other
    /// processes. Writers exclude everyone, readers only writers. A thread may lock again what it holds.
    fn with_lock(
        &self,
        _range: Range<u64>,
        _intent: Direction,
        _guarded: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        Err(Error::new(ErrorKind::Unsupported, "this file system has no locks"))
    }

    /// Whether this node can see that somebody else has a lock in `range`.
    fn is_locked(&self, _range: Range<u64>) -> bool {
        false
    }

    /// An aggregator names the chunks that it will serve in a collective call, in order, before its first I/O, so that
    /// the store can grant its locks early. Advice only. There may be very many: take a bounded number.
    fn lock_ahead(&self, _direction: Direction, _ranges: &mut dyn Iterator<Item = Range<u64>>) {}

    /// Maps `range`, which for reading lies inside the file; for writing, the file grows to hold it.
    /// `None` sends the caller to [`read_at`](Self::read_at) or [`write_at`](Self::write_at), which name any error.
    fn map(&self, _range: Range<u64>, _intent: Direction) -> Option<Box<dyn Mapping>> {
        None
    }

    /// The store's own way to start a transfer and poll it. Without one, worker threads make the blocking calls.
    fn queue(&self) -> Option<Arc<dyn Queue>> {
        None
    }

    /// The write-back cache that holds this handle's writes, if there is one. A driver's own takes the place of adio's.
    fn cache(&self) -> Option<&dyn Cache> {
        None
    }

    /// What the node holds of the file for this handle's reads, if it may hold anything.
    #[doc(hidden)]
    fn read_cache(&self) -> Option<&dyn ReadCache> {
        None
    }

    /// Where this handle's calls are timed, for callers that time their copying beside them.
    fn stats(&self) -> &Recorder {
        Recorder::off()
    }

    /// Reports the errors that only closing reveals. Called once, after all transfers have ended.
    fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// [`Handle::read_modify_write`] where every write takes a lock.
#[doc(hidden)]
pub fn rewrite_under_lock(store: &(impl Handle + ?Sized), write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
    let (bounds, mut is_done) = (write.file.bounds(), false);
    if store.facts().writes_lock {
        store.with_lock(bounds.clone(), Direction::Write, &mut || {
            let window = crate::memory::room(scratch, write.file.span());
            // A file that may only be written still takes its runs one by one.
            let Ok(filled) = store.read_at(bounds.start, window) else { return Ok(()) };
            let copying = store.stats().span(Phase::Copy);
            window[filled..].fill(0);
            write.overlay(window, bounds.start);
            drop(copying);
            is_done = true;
            store.write_at(bounds.start, window)
        })?;
    }
    Ok(is_done)
}

/// A part of a file in this process's memory.
pub trait Mapping: Send {
    /// The mapped bytes.
    fn region(&self) -> Region<'_>;

    /// False if the file shrank or failed under the mapping: whatever was copied must be transferred again.
    fn is_intact(&self) -> bool;
}

/// A write-back cache that all opens of a file on one node share.
pub trait Cache: Send + Sync {
    /// Starts to flush what this node has written to `range` so far, and returns at once. The ticket finishes
    /// when those bytes are in the global file, or the flush has failed.
    fn submit_range(&self, range: Range<u64>) -> Ticket;

    /// Takes a strided write in one step, from the `packed` bytes of `file`. False sends the caller to a call a run.
    fn write_packed(&self, _file: &Footprint, _packed: &[u8]) -> Result<bool> {
        Ok(false)
    }

    /// The caller is about to have all pending writes flushed. While it lives, their age starts no flush of them.
    #[doc(hidden)]
    fn hold_back(&self) {}

    /// Starts the background flush of whatever it is holding back on this node.
    #[doc(hidden)]
    fn release_held_back(&self) {}

    /// Whether this node's pending writes are many runs, which average under `short_run` bytes. It waits for no flush.
    fn is_scattered(&self, _short_run: u64) -> bool {
        false
    }

    /// Hands this node's pending writes to `flush`, which stores them by other means, and flushes nothing itself
    /// meanwhile. They leave the cache only if it answers true. It is not called if another open is at the same.
    #[doc(hidden)]
    fn flush_through(&self, _flush: &mut dyn FnMut(Arc<dyn PendingWrites>) -> bool) -> Result<()> {
        Ok(())
    }

    /// Makes what this node has cached durable where it is, and what this process has written past the cache, or
    /// `has_written_past` it through [`global`](Self::global). False if only a flush can do that.
    fn sync_locally(&self, _has_written_past: bool) -> Result<bool> {
        Ok(false)
    }

    /// Starts to trade this node's pending writes for another node's, after the last write of both.
    #[doc(hidden)]
    fn partner_copy(&self) -> Result<Box<dyn PartnerCopy>> {
        Err(Error::new(ErrorKind::Unsupported, "this cache keeps no second copies"))
    }

    /// Tells a driver's own cache to hold nothing back, because some rank or earlier open would not find it there.
    #[doc(hidden)]
    fn write_through(&self) {}

    /// The global file, past the cache.
    fn global(&self) -> Arc<dyn Handle>;

    /// Unused: a cache is found by its file's identity.
    #[doc(hidden)]
    fn invitation(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Fills in the hints that were left to the cache: its folder and its size.
    fn describe(&self, _hints: &mut Hints) {}
}

/// The messages by which a cache gives its pending writes to one node, and takes those of another.
#[doc(hidden)]
pub trait PartnerCopy {
    /// Replaces `message` by the next to send. After the last it stays empty.
    fn next_message(&mut self, message: &mut Vec<u8>) -> Result<()>;

    /// Takes the other node's next message.
    fn store(&mut self, message: &[u8]) -> Result<()>;
}

/// What a file says of the data that caches hold for it.
#[doc(hidden)]
pub trait Marks: Send + Sync {
    /// Flushes what dead jobs have left on this node, and if so told its copies `from_partners`. Failures are warned of.
    fn recover(&self, from_partners: bool);

    /// Waits for the holders that are flushing, and returns those that will not.
    fn await_holders(&self) -> Result<Vec<Lost>>;

    /// Fails while the file lacks the data of any of `lost`.
    fn check(&self, lost: &[Lost]) -> Result<()>;

    /// Gives that data up for good. Of all who do, one warns.
    fn take_over(&self, lost: &[Lost]) -> Result<()>;

    /// For a file that has just been created: the marks of the dead are those of an earlier one with its number.
    fn clear(&self);
}

/// A cache that has not shown any life, by its mark's token and the count of that mark's renewals.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Lost {
    pub token: u64,
    pub beat: u64,
}

/// Copies of the global file's bytes on this node: fetched ahead of their reads, or kept from an earlier job.
#[doc(hidden)]
pub trait ReadCache: Send + Sync {
    /// Whether anything is fetched for this handle.
    fn fetches(&self) -> bool;

    /// Whether an earlier job has left some of the file on this node.
    fn has_kept_data(&self) -> bool;

    /// Starts to fetch `range`, and returns at once. The ticket finishes when the node has what it has room for.
    fn prefetch(&self, range: Range<u64>) -> Ticket;

    /// A number that stays while nothing on this node shows a change of the file, and no sync. `None` if that cannot be
    /// told, or the node has other bytes of the file than the store's.
    fn version(&self) -> Option<u64>;

    /// Reads outside any stream of the handle's. `None` after a failure, or if `version` is no longer the present one.
    fn read_of(&self, version: u64, offset: u64, into: &mut [u8]) -> Option<usize>;

    /// Notes that the global file may have changed, so that no copy counts any more. It never blocks.
    fn discard(&self);

    /// The same, and ends this handle's fetching. A read that was under way during another node's write could leave old
    /// bytes in the store's client.
    fn halt(&self);
}

/// The newest version of each byte that a cache has yet to flush, from the start of the file on.
#[doc(hidden)]
pub trait PendingWrites: Source {
    /// The offset of the very last, and its value. It comes before the first window.
    fn last_byte(&self) -> Result<Option<(u64, u8)>>;

    /// The bounds of the next runs: as many as can be described in about the memory of so many irregular `runs`.
    fn next_window(&self, runs: usize) -> Result<Option<Range<u64>>>;

    /// That window, up to the offset `end`. Each of its bytes is then to be packed once.
    fn take(&self, end: u64) -> Footprint;
}

/// How to open a file.
#[derive(Clone, Copy, Debug)]
pub struct OpenOptions<'a> {
    /// Whether the handle will be read.
    pub read: bool,
    /// Whether the handle will be written.
    pub write: bool,
    /// What to do about a missing file.
    pub create: Create,
    /// The hints, the same on every rank.
    pub hints: &'a Hints,
    /// Where this process stands among those that open the file together.
    pub place: Place<'a>,
    /// Where layers record what they do.
    pub stats: &'a Recorder,
}

impl<'a> OpenOptions<'a> {
    /// Reading and writing, by this process alone.
    pub fn new(create: Create, hints: &'a Hints) -> Self {
        Self { read: true, write: true, create, hints, place: Place::ALONE, stats: Recorder::off() }
    }
}

/// Whether an open creates its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Create {
    /// The file must exist.
    Never,
    /// A missing file is created.
    IfMissing,
    /// The file must not exist.
    Exclusive,
}

/// A process's place in a collective open. Rank 0 opens first.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The number of nodes that open the file.
    pub nodes: usize,
    /// This process's node, from 0.
    pub node: usize,
    /// The number of processes on this node that open the file.
    pub node_ranks: usize,
    /// This process's number among them.
    pub node_rank: usize,
    /// Unused: a cache is found by its file's identity.
    #[doc(hidden)]
    pub invitation: &'a [u8],
}

impl Place<'_> {
    /// The only process.
    pub const ALONE: Self = Self { nodes: 1, node: 0, node_ranks: 1, node_rank: 0, invitation: &[] };

    /// Whether this is rank 0, which gives the warnings that concern every rank.
    pub fn is_first(&self) -> bool {
        self.node == 0 && self.node_rank == 0
    }
}
