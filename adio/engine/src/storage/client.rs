//! What one open file knows of its node's client, on a store whose clients cache: which of its writes the server may
//! lack, and whether what the client has read may be out of date.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use adio_core::driver::Handle;
use adio_core::{Result, catch_panic};
use parking_lot::Mutex;

use crate::comm::{CommLease, Word};
use crate::progress;

pub(crate) struct Client {
    file: Arc<dyn Handle>,
    /// The bounds of the writes since the last publish.
    unpublished: Mutex<Option<Range<u64>>>,
    /// Whoever finds nothing unpublished must not overtake the thread that has taken it.
    publishing: Mutex<()>,
    /// Whether this process has published something that the other nodes have not been told of.
    has_news: AtomicBool,
    /// The communicator, if its ranks on this node have the same file and so share their refreshes.
    comm: Option<CommLease>,
    own_refreshes: AtomicU64,
    /// The client is up to date once the refreshes have counted this far.
    fresh_at: AtomicU64,
    /// How often this handle has been told so, and how many of those it has acted on.
    notices: AtomicU64,
    heeded: AtomicU64,
}

impl Client {
    /// A file that has just been opened: the client may remember it from before.
    pub(crate) fn new(file: Arc<dyn Handle>, comm: Option<CommLease>) -> Self {
        let client = Self {
            file,
            unpublished: Mutex::default(),
            publishing: Mutex::default(),
            has_news: false.into(),
            comm,
            own_refreshes: 0.into(),
            fresh_at: 0.into(),
            notices: 0.into(),
            heeded: 0.into(),
        };
        client.note_stale();
        client
    }

    pub(crate) fn note_written(&self, bounds: Range<u64>) {
        let mut unpublished = self.unpublished.lock();
        let before = unpublished.take().unwrap_or_else(|| bounds.clone());
        *unpublished = Some(before.start.min(bounds.start)..before.end.max(bounds.end));
    }

    /// Publishes if the writes since the last time are `in_play`, and returns whether they were. With writes still
    /// `in_flight`, the next call publishes again.
    pub(crate) fn publish(
        &self,
        in_play: impl FnOnce(&Range<u64>) -> bool,
        in_flight: impl FnOnce() -> bool,
    ) -> Result<bool> {
        let _publishing = self.publishing.lock();
        let Some(bounds) = self.unpublished.lock().take_if(|bounds| in_play(bounds)) else { return Ok(false) };
        let may_grow = in_flight();
        let published = catch_panic(|| self.file.publish());
        if may_grow || published.is_err() {
            self.note_written(bounds);
        }
        published.map(|()| true)
    }

    pub(crate) fn note_news(&self) {
        self.has_news.store(true, SeqCst);
    }

    /// For whoever is about to tell the other nodes.
    pub(crate) fn take_news(&self) -> bool {
        self.has_news.swap(false, SeqCst)
    }

    /// Notes that another node may have changed the file. Only a refresh that begins after now will do.
    pub(crate) fn note_stale(&self) {
        self.fresh_at.fetch_max(self.refreshes().load(SeqCst).next_multiple_of(2) + 2, SeqCst);
        self.notices.fetch_add(1, SeqCst);
    }

    /// Refreshes, if that is needed.
    pub(crate) fn refresh(&self) -> Result<()> {
        const NO_PAGES: Range<u64> = 0..0;
        let notices = self.notices.load(SeqCst);
        if self.heeded.load(SeqCst) < notices {
            if !self.refresh_node()? {
                catch_panic(|| self.file.refresh(NO_PAGES))?;
            }
            self.heeded.fetch_max(notices, SeqCst);
        }
        Ok(())
    }

    /// Drops the node's pages and returns true, unless another of its ranks does it. Two at once could each skip the
    /// pages that the other is looking at.
    fn refresh_node(&self) -> Result<bool> {
        let (refreshes, fresh_at) = (self.refreshes(), self.fresh_at.load(SeqCst));
        progress::poll_for(|| {
            let count = refreshes.load(SeqCst);
            if count >= fresh_at {
                return Some(Ok(false));
            }
            (count.is_multiple_of(2) && refreshes.compare_exchange(count, count + 1, SeqCst, SeqCst).is_ok())
                .then_some(())?;
            let refreshed = catch_panic(|| self.file.refresh(0..u64::MAX));
            refreshes.store(if refreshed.is_ok() { count + 2 } else { count }, SeqCst);
            // A failure before this one may have left the count one refresh behind.
            (refreshed.is_err() || count + 2 >= fresh_at).then(|| refreshed.map(|()| true))
        })
    }

    /// Counts twice for each refresh, so it is odd during one.
    fn refreshes(&self) -> &AtomicU64 {
        self.comm.as_ref().map_or(&self.own_refreshes, |comm| &comm.counters[Word::Refreshes as usize])
    }
}
