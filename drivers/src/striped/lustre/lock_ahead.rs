//! Lock-ahead. Lustre widens each lock as far as it can, so aggregators that share a target keep taking it from each
//! other. Here each asks for the locks of just its own chunks, before it needs them.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use adio_core::driver::{Create, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::posix::link_to;
use adio_core::{Direction, Error, ErrorKind, Result, forward};
use parking_lot::Mutex;

use super::ioctl;
use crate::posix::PosixFile;
use crate::striped::StripedOpen;
use crate::striped::kernel::Kernel;

pub(super) struct LockAheadFile {
    file: PosixFile,
    /// A second open, whose locks are not widened: an aggregator whose lock has not come must not take its
    /// neighbours'. On `file`, that would make each small independent access ask the server for a lock.
    exact: OnceLock<Result<PosixFile>>,
    /// What is still to be served of the last call's chunks. `None` for a direction without lock-ahead.
    reads: Option<Chunks>,
    writes: Option<Chunks>,
    most_chunks: usize,
    is_refused: AtomicBool,
    is_writable: bool,
    kernel: Arc<dyn Kernel>,
    path: PathBuf,
}

type Chunks = Mutex<Vec<Range<u64>>>;

impl LockAheadFile {
    /// `file` itself, unless the hints ask for lock-ahead.
    pub(super) fn layer(opening: &StripedOpen<'_>, file: PosixFile) -> Arc<dyn Handle> {
        let hints = opening.options.hints;
        let (reads, writes) = (hints.romio_lustre_cb_lock_ahead_read, hints.romio_lustre_cb_lock_ahead_write);
        if !(reads || writes) || file.facts().stripes.is_none() {
            return Arc::new(file);
        }
        Arc::new(Self {
            file,
            exact: OnceLock::new(),
            reads: reads.then(Chunks::default),
            writes: writes.then(Chunks::default),
            most_chunks: hints.adio_lock_ahead_extents.0 as usize,
            is_refused: AtomicBool::new(false),
            is_writable: opening.options.write,
            kernel: opening.kernel.clone(),
            path: opening.path.to_owned(),
        })
    }

    fn chunks(&self, direction: Direction) -> Option<&Chunks> {
        let chunks = if direction == Direction::Write { &self.writes } else { &self.reads };
        chunks.as_ref().filter(|_| !self.is_refused.load(Relaxed))
    }

    fn open_exact(&self) -> Result<PosixFile> {
        // The name may lead to another file by now.
        let (name, hints) = (link_to(self.file.for_ioctls()), Hints::default());
        let (read, write) = (self.reads.is_some(), self.is_writable);
        let options = OpenOptions { read, write, ..OpenOptions::new(Create::Never, &hints) };
        let exact = PosixFile::open(&self.file.facts().driver, &name, &options)?;
        ioctl::forbid_expansion(&*self.kernel, exact.for_ioctls())
            .map_err(|cause| Error::system("keep locks from widening", cause))?;
        Ok(exact)
    }

    fn ask(&self, direction: Direction, chunks: &[Range<u64>]) -> Result<()> {
        let exact = self.exact.get_or_init(|| self.open_exact()).as_ref().map_err(Error::clone)?;
        let runs = chunks.chunk_by(|one, next| one.end == next.start);
        let extents: Vec<_> = runs.map(|run| run[0].start..run[run.len() - 1].end).collect();
        ioctl::lock_ahead(&*self.kernel, exact.for_ioctls(), direction, &extents)
            .map_err(|cause| Error::system("ask for locks", cause))
    }

    fn give_up(&self, cause: impl Display) {
        if !self.is_refused.swap(true, Relaxed) {
            self.kernel.note(format!("{}: no more lock-ahead: {cause}", self.path.display()));
        }
    }

    /// The second open, for an access within a chunk. What has been served is forgotten, so that independent I/O finds
    /// the first open again after the call.
    fn exact_for(&self, direction: Direction, access: Range<u64>) -> Option<&PosixFile> {
        let mut chunks = self.chunks(direction)?.lock();
        let index = chunks.partition_point(|chunk| chunk.end < access.end);
        chunks.get_mut(index).filter(|chunk| chunk.start <= access.start)?.start = access.end;
        self.exact.get()?.as_ref().ok()
    }

    fn transfer<T>(
        &self,
        direction: Direction,
        offset: u64,
        len: usize,
        mut call: impl FnMut(&PosixFile) -> Result<T>,
    ) -> Result<T> {
        match self.exact_for(direction, offset..offset.saturating_add(len as u64)).map(&mut call) {
            // A target that lacks lock-ahead fails all I/O whose lock may not widen.
            Some(Err(error)) if error.kind() == ErrorKind::Unsupported => self.give_up(error),
            Some(outcome) => return outcome,
            None => {}
        }
        call(&self.file)
    }
}

impl Handle for LockAheadFile {
    forward!(file: facts, capabilities, sync, publish, refresh, size, resize, allocate, with_lock, is_locked);
    forward!(file: read_modify_write);

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.transfer(Direction::Read, offset, into.len(), |file| file.read_at(offset, into))
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.transfer(Direction::Write, offset, from.len(), |file| file.write_at(offset, from))
    }

    fn lock_ahead(&self, direction: Direction, ranges: &mut dyn Iterator<Item = Range<u64>>) {
        let Some(announced) = self.chunks(direction) else { return };
        let chunks: Vec<_> = ranges.take(self.most_chunks).filter(|chunk| !chunk.is_empty()).collect();
        let asked = if chunks.is_empty() { Ok(()) } else { self.ask(direction, &chunks) };
        match asked {
            Ok(()) => *announced.lock() = chunks,
            Err(error) => self.give_up(error),
        }
    }

    fn close(&self) -> Result<()> {
        // A late error may show on either open.
        let exact = self.exact.get().and_then(|exact| exact.as_ref().ok());
        self.file.close().and(exact.map_or(Ok(()), Handle::close))
    }
}
