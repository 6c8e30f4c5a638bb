//! Getting data to the file: sync, flush and close.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::sync::Ticket;
use adio_core::{Error, Result, catch_panic, stats};

use super::{File, non_negative, registry};
use crate::coherence::Coherence;
use crate::progress;
use crate::request::Request;

/// Closes the files that the program left open. The ranks may hold them in any order, so no step here waits for
/// another rank until it has been started for every file.
pub(crate) fn close_forgotten() -> Vec<Error> {
    let files = registry::remove_all();
    files.iter().for_each(|file| file.withdraw_from_other_opens());
    let mut outcomes: Vec<_> = files.iter().map(|file| file.settle().map_err(|error| error.at(&file.name))).collect();
    let await_other_ranks = || {
        let barriers: Vec<_> = files.iter().filter_map(|file| Some(file.comm.others()?.start_barrier())).collect();
        barriers.into_iter().for_each(|mut barrier| _ = progress::poll_for(|| barrier.test()));
    };
    await_other_ranks();
    outcomes.extend(files.iter().map(|file| file.call(|| file.release())));
    await_other_ranks();
    outcomes.extend(files.iter().map(|file| file.delete_on_close().map(drop).map_err(|error| error.at(&file.name))));
    outcomes.into_iter().filter_map(Result::err).collect()
}

impl File {
    /// Collective. Returns when every rank's data is durable in the global file, or with any error that the
    /// program has not been told yet.
    pub fn sync(&self) -> Result<()> {
        self.call(|| {
            let settled = self.settle();
            self.await_node();
            let synced = self.unite(catch_panic(|| self.store.sync()));
            self.note_stale();
            self.coherence.iter().filter(|_| synced.is_ok()).for_each(Coherence::note_drained);
            self.unite(settled.and(self.recall_failure(synced)))
        })
    }

    /// Starts to flush `length` bytes from `offset`, or with 0 all the rest: what this node has cached of them, and
    /// what other nodes have as their owners. Without a cache the request is complete at once.
    pub fn flush_range(&self, offset: i64, length: i64) -> Result<Request> {
        self.call(|| {
            let (offset, length) = (non_negative("offset", offset)?, non_negative("length", length)?);
            let range = offset..if length == 0 { u64::MAX } else { offset + length };
            let demand = self.coherence.as_ref().and_then(|coherence| coherence.demand(&range));
            let mut ticket =
                self.store.cache().map_or_else(|| Ticket::finished(Ok(0)), |cache| cache.submit_range(range));
            if let Some(mut demand) = demand {
                ticket = progress::polled(move || {
                    let own = ticket.outcome()?.clone();
                    Some(demand.poll()?.and(own))
                });
            }
            Ok(self.request(ticket, None))
        })
    }

    /// Collective. The file is closed even if this fails, with any error that the program has not been told yet.
    pub fn close(&self) -> Result<()> {
        self.call(|| {
            let mut settled = self.settle();
            if self.is_outlived() {
                settled = settled.and(self.drain());
            }
            self.withdraw_from_other_opens();
            self.await_node();
            let mut outcome = self.unite(settled.and(self.release()));
            if self.mode.contains(crate::Mode::DELETE_ON_CLOSE) {
                outcome = outcome.and(self.on_first_rank(|| self.delete_on_close()).map(drop));
            }
            self.report_stats();
            self.comm.release();
            drop(registry::remove(self));
            outcome
        })
    }

    /// Collective. Returns when the global file holds all that any rank has written.
    pub(super) fn drain(&self) -> Result<()> {
        self.requests.await_all();
        self.await_node();
        let flush = self.store.cache().map(|cache| cache.submit_range(0..u64::MAX));
        self.exchange_writes(flush.map_or(Ok(()), |flush| progress::wait_for(|| flush.outcome().cloned()).map(drop)))?;
        self.coherence.iter().for_each(Coherence::note_drained);
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        self.await_collectives();
        self.requests.settle()
    }

    fn recall_failure(&self, drained: Result<()>) -> Result<()> {
        match &self.coherence {
            Some(coherence) => coherence.recall_failure(drained),
            None => drained,
        }
    }

    /// A cache can be emptied only after the last of its node's ranks has written.
    fn await_node(&self) {
        if self.is_cached {
            drop(self.unite(Ok(())));
        }
    }

    /// Gives up all that is this rank's own.
    fn release(&self) -> Result<()> {
        let was_open = self.is_open.swap(false, SeqCst);
        assert!(was_open, "two threads closed the file at once");
        self.coherence.iter().for_each(Coherence::retire);
        // What holds MPI objects goes now: the file itself may outlive MPI.
        *self.view.lock() = Arc::default();
        *self.split.lock() = None;
        // SAFETY: no call gets past the check of `is_open` any more.
        unsafe { self.ranks.free() };
        self.recall_failure(catch_panic(|| self.store.close()))
    }

    fn delete_on_close(&self) -> Result<u64> {
        self.name_to_delete.as_ref().map_or(Ok(()), |name| self.driver.delete(name, &self.settings().hints)).map(|()| 0)
    }

    fn report_stats(&self) {
        if self.reports {
            let mine = self.stats.to_bytes();
            let all = match self.comm.others() {
                Some(peers) => peers.collect(mine),
                None => Some(vec![mine]),
            };
            all.iter().for_each(|all| stats::report(&self.name, &self.hints_in_effect(), &self.withheld(), all));
        }
    }
}
