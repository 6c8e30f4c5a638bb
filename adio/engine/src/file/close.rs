//! Moving data between the caches and the file: sync, flush, prefetch and close.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::{Error, ErrorKind, Result, catch_panic, stats};

use super::registry;
use super::state::{File, non_negative};
use crate::comm::Routine;
use crate::progress::FOR_NODE;
use crate::request::Request;

/// Waits for every open file's nonblocking calls. Their errors stay for the close.
pub(crate) fn await_all_transfers() {
    for file in registry::all() {
        file.await_collectives();
        file.storage.requests.await_all();
    }
}

/// Closes the files that the program left open. The ranks may hold them in any order, so no step here waits for
/// another rank until it has been started for every file.
pub(crate) fn close_forgotten() -> Vec<Error> {
    let files = registry::remove_all();
    files.iter().for_each(|file| file.storage.begin_close());
    let mut outcomes: Vec<_> = files.iter().map(|file| file.settle().map_err(|error| error.at(&file.name))).collect();
    let await_other_ranks = || {
        let barriers: Vec<_> =
            files.iter().filter_map(|file| Routine::Finalize.run(|| file.comm.start_barrier())).collect();
        barriers.into_iter().for_each(|(barrier, _in_step)| drop(barrier.wait()));
    };
    await_other_ranks();
    outcomes.extend(files.iter().map(|file| file.call(Routine::Finalize.name(), || file.release())));
    await_other_ranks();
    files.iter().for_each(|file| file.storage.end_close());
    outcomes.extend(files.iter().map(|file| file.delete_on_close().map_err(|error| error.at(&file.name))));
    outcomes.into_iter().filter_map(Result::err).collect()
}

fn byte_range(offset: i64, length: i64) -> Result<Range<u64>> {
    let (offset, length) = (non_negative("offset", offset)?, non_negative("length", length)?);
    Ok(offset..if length == 0 { u64::MAX } else { offset + length })
}

impl File {
    /// Collective. Returns when every rank's data is durable in the global file, or with any error that the
    /// program has not been told yet. Under `romio_synchronized_flush=false` it is this rank's call alone.
    pub fn sync(&self) -> Result<()> {
        self.call_as(Routine::Sync, || {
            let settled = self.settle();
            if !self.settings().hints.romio_synchronized_flush {
                return settled.and(self.storage.sync_alone());
            }
            self.unite(settled.and(self.storage.sync()))
        })
    }

    /// Starts to flush `length` bytes from `offset`, or with 0 all the rest: what this node has cached of them, and
    /// what other nodes have as their owners. Without a cache the request is complete at once.
    pub fn flush_range(&self, offset: i64, length: i64) -> Result<Request> {
        self.call("MPIX_File_iflush", || Ok(self.request(self.storage.flush_range(byte_range(offset, length)?), None)))
    }

    /// Starts to fetch `length` bytes from `offset`, or with 0 all the rest, into this node's cache. Without a cache,
    /// and in atomic mode, the request is complete at once.
    pub fn prefetch_range(&self, offset: i64, length: i64) -> Result<Request> {
        self.call("MPIX_File_iprefetch", || {
            Ok(self.request(self.storage.prefetch_range(byte_range(offset, length)?, self.is_atomic())?, None))
        })
    }

    /// Collective. The file is closed even if this fails, with any error that the program has not been told yet.
    pub fn close(&self) -> Result<()> {
        self.call_as(Routine::Close, || {
            let (settled, prepared) = (self.settle(), self.storage.prepare_close());
            if self.is_shared_on_node {
                drop(self.comm.within_node(FOR_NODE, |group| group.unite(Ok(()))));
            }
            let mut outcome = self.unite(settled.and(self.release()).and(prepared));
            self.storage.end_close();
            if self.joint_mode.contains(crate::Mode::DELETE_ON_CLOSE) {
                outcome = outcome.and(self.unite(self.delete_on_close()));
            }
            self.report_stats();
            self.comm.release();
            drop(registry::remove(self));
            outcome
        })
    }

    fn settle(&self) -> Result<()> {
        self.await_collectives();
        self.storage.requests.settle()
    }

    /// Gives up all that is this rank's own.
    fn release(&self) -> Result<()> {
        let was_open = self.is_open.swap(false, SeqCst);
        assert!(was_open, "two threads closed the file at once");
        // What holds MPI objects goes now: the file itself may outlive MPI.
        *self.view.lock() = Arc::default();
        *self.split.lock() = None;
        // SAFETY: no call gets past the check of `is_open` any more.
        unsafe { self.ranks.free() };
        self.storage.close()
    }

    fn delete_on_close(&self) -> Result<()> {
        let Some(name) = &self.name_to_delete else { return Ok(()) };
        let is_gone = |error: &Error| {
            error.kind() == ErrorKind::NoSuchFile || matches!(error.errno(), Some(libc::ENOTDIR | libc::ESTALE))
        };
        match catch_panic(|| self.driver.delete(name, &self.settings().hints)) {
            Err(error) if is_gone(&error) => Ok(()),
            deleted => deleted,
        }
    }

    fn report_stats(&self) {
        let report = |mine| {
            let all = match self.comm.others() {
                Some(peers) => peers.collect(mine),
                None => Some(vec![mine]),
            };
            all.iter().for_each(|all| stats::report(&self.name, &self.hints_in_effect(), &self.withheld(), all));
        };
        if self.reports {
            self.stats.close(report);
        }
    }
}
