//! The end of a cache, and the closes that are still going on in the background.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::driver::Handle;
use adio_core::stats::{Phase, Recorder};
use adio_core::sync::{Ticket, WorkQueue};
use adio_core::{Error, Result, catch_panic, log};
use parking_lot::Mutex;

use super::flusher::Flusher;
use super::journal::Header;
use super::node::NodeCache;
use super::sealing::seal;
use super::shared_state::SharedSegment;

static DEFERRED: Mutex<Vec<Arc<Deferred>>> = Mutex::new(Vec::new());
static SEALING: Mutex<Vec<Ticket>> = Mutex::new(Vec::new());

/// A global file, under any of its names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.dev(), metadata.ino())
    }
}

/// What a rank needs to close its cached file.
pub struct Closer {
    pub path: PathBuf,
    /// The file, if its close may be deferred.
    pub deferrable: Option<FileId>,
    /// On the node's first rank.
    pub owner: Option<Owner>,
}

pub struct Owner {
    pub flusher: Flusher,
    pub header: Header,
}

impl Closer {
    /// No rank of the node writes any more, and all of them call this.
    pub fn close(self, node: Arc<NodeCache>, global: Arc<dyn Handle>) -> Result<()> {
        let shared = node.shared.clone();
        // A failure that is known already belongs to this call.
        let has_failed = shared.stalled.get() || shared.failures.get() > shared.reported.get();
        let Some(file) = self.deferrable.filter(|_| shared.is_dirty() && !has_failed) else {
            return match self.owner {
                Some(owner) => owner.end(node, &*global, |outcome| outcome),
                None => node.drain_and_report().and(global.close()),
            };
        };
        let mut deferred = DEFERRED.lock();
        deferred.retain(|close| !close.is_forgettable());
        deferred.push(Arc::new(Deferred { file, path: self.path, shared: shared.clone() }));
        drop(deferred);
        let Some(owner) = self.owner else { return global.close() };
        let publish = move |outcome: Result<()>| {
            outcome.unwrap_or_else(|error| shared.close_failure.set(&error.to_bytes()));
            Ok(())
        };
        WorkQueue::new(1).spawn(move || owner.end(node, &*global, publish).map(|()| 0));
        Ok(())
    }

    /// Ends a cache whose handle was dropped without a close.
    pub fn abandon(self, node: Arc<NodeCache>, global: Arc<dyn Handle>) {
        if let Some(Err(error)) = self.owner.map(|owner| owner.end(node, &*global, |outcome| outcome)) {
            log::warn(error.at(&self.path));
        }
    }
}

impl Owner {
    /// Drains and closes. `deliver` gets the outcome before any other rank learns that the cache has ended.
    fn end(
        self,
        node: Arc<NodeCache>,
        global: &dyn Handle,
        deliver: impl FnOnce(Result<()>) -> Result<()>,
    ) -> Result<()> {
        let shared = node.shared.clone();
        let outcome = deliver(catch_panic(|| self.dismantle(node, global)));
        shared.ended.set(true);
        shared.progress.notify();
        outcome
    }

    fn dismantle(self, node: Arc<NodeCache>, global: &dyn Handle) -> Result<()> {
        let Self { flusher, header } = self;
        let drained = node.drain_and_report();
        let flushed = flusher.stop();
        let outcome = drained.and(global.close());
        if node.shared.is_dirty() && flusher.has_lost_file(&header.path) {
            log::warn(format_args!("{}: dropping cached data, since the file has been deleted", header.path.display()));
            remove(&node);
            return Ok(());
        }
        if node.shared.is_dirty() {
            flusher.abandon();
            node.space.vacate(node.slot_index());
        } else if outcome.is_ok() && flushed.len() > 0 && !node.shared.broken.get() {
            let mut sealing = SEALING.lock();
            sealing.retain(|ticket| !ticket.is_finished());
            drop(flusher);
            sealing.push(WorkQueue::new(1).spawn(move || {
                if let Err(cause) = seal(&node, &header, &flushed) {
                    log::note(format_args!("{}: not keeping the cache: {cause}", header.path.display()));
                    remove(&node);
                }
                Ok(0)
            }));
        } else {
            remove(&node);
        }
        outcome
    }
}

/// Removes a cache that holds nothing of value.
pub fn remove(node: &NodeCache) {
    if let Err(cause) = node.dir.remove(Some(&node.journal)) {
        log::note(format_args!("cannot remove {}: {cause}", node.dir.path().display()));
    }
    node.space.vacate(node.slot_index());
}

/// A close that returned before its flush had ended.
struct Deferred {
    file: FileId,
    path: PathBuf,
    shared: Arc<SharedSegment>,
}

impl Deferred {
    fn is_forgettable(&self) -> bool {
        self.shared.ended.get() && self.shared.close_failure.is_empty()
    }

    /// The first rank of the node to ask gets the failure.
    fn wait(&self) -> Result<()> {
        self.shared.progress.wait_for(|| self.shared.ended.get().then_some(()));
        let failure = self.shared.close_failure.take();
        if failure.is_empty() {
            return Ok(());
        }
        let error = Error::from_bytes(&failure);
        Err(error.reworded(format_args!("after close, {}", error.cause())).at(&self.path))
    }
}

/// Waits for this process's deferred closes of the file at `path`, and fails if one did.
pub fn await_close(path: &Path, stats: &Recorder) -> Result<()> {
    if DEFERRED.lock().is_empty() {
        return Ok(());
    }
    let file = path.metadata().ok().map(|metadata| FileId::of(&metadata));
    let _waiting = stats.span(Phase::FlushWait);
    await_deferred(|close| Some(close.file) == file)
}

/// Waits for all background work. Returns the first failure that nobody has heard of, and prints any others.
pub fn finish() -> Result<()> {
    let outcome = await_deferred(|_| true);
    await_sealing();
    outcome
}

pub fn await_sealing() {
    let sealing = SEALING.lock().clone();
    // Whatever becomes of a kept cache, no data is at stake.
    sealing.iter().for_each(|ticket| drop(ticket.wait()));
}

fn await_deferred(concerns: impl Fn(&Deferred) -> bool) -> Result<()> {
    let closes: Vec<_> = DEFERRED.lock().iter().filter(|close| concerns(close)).cloned().collect();
    let mut failures = closes.iter().filter_map(|close| close.wait().err());
    let first = failures.next();
    failures.for_each(log::warn);
    DEFERRED.lock().retain(|close| !close.is_forgettable());
    first.map_or(Ok(()), Err)
}
