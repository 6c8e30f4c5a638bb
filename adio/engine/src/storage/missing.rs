//! A file whose marks say that it lacks data: its recovery at the open, and what becomes of reads and writes if some
//! is still missing.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_core::driver::{Driver, Handle, Lost, Marks};
use adio_core::hints::{Hints, RecoveryPolicy};
use adio_core::{Direction, Result, catch_panic, log};

use crate::comm::FileComm;
use crate::survey::Sharing;

/// An open's questions about marks.
pub(super) struct Inquiry<'a> {
    pub(super) comm: &'a FileComm,
    pub(super) driver: &'a dyn Driver,
    pub(super) file: &'a dyn Handle,
    pub(super) name: &'a Path,
    pub(super) hints: &'a Hints,
    pub(super) sharing: &'a Sharing,
}

impl Inquiry<'_> {
    /// One rank of each file looks. If it says yes, all must [`run`](Self::run) the inquiry.
    pub(super) fn is_needed(&self, is_new: bool, is_open_elsewhere: bool) -> bool {
        let look = || {
            let is_marked = self.sharing.place.is_first()
                && self.driver.is_marked(self.file, self.name, self.hints, is_open_elsewhere);
            if is_marked && is_new {
                self.marks()?.clear();
            }
            Ok(is_marked && !is_new)
        };
        catch_panic(look).unwrap_or(!is_new)
    }

    /// Collective. Recovers what the nodes hold, and returns what is still missing from the `global` file.
    pub(super) fn run(&self, global: &dyn Handle) -> Result<Option<Missing>> {
        let marks = self.unite(catch_panic(|| self.marks()))?;
        let policy = self.hints.adio_cache_recover;
        let recovers = policy == RecoveryPolicy::Automatic;
        self.recover(&*marks, recovers, false)?;
        let mut lost = self.await_holders(&*marks)?;
        // Also where nothing is lost: the second copies have then served.
        self.recover(&*marks, recovers, true)?;
        if recovers && self.comm.together(|group| group.agree(Ok(()), [lost.len() as u64]))? != [0] {
            lost = self.await_holders(&*marks)?;
        }
        let speaks = self.sharing.place.is_first() && !recovers;
        let mut checked = if speaks { catch_panic(|| marks.check(&lost)) } else { Ok(()) };
        if policy == RecoveryPolicy::Ignore {
            std::mem::replace(&mut checked, Ok(())).unwrap_or_else(|error| log::warn(error.at(self.name)));
        }
        // Other clients have written the file since this one opened it.
        self.unite(checked.and_then(|()| catch_panic(|| global.refresh(0..u64::MAX))))?;
        let refuses_reads = policy != RecoveryPolicy::Ignore;
        Ok((!lost.is_empty()).then(|| Missing { marks, lost, refuses_reads, is_settled: false.into() }))
    }

    /// Collective. Each node `recovers` what it holds, or does not.
    fn recover(&self, marks: &dyn Marks, recovers: bool, from_partners: bool) -> Result<()> {
        let is_own_task = recovers && self.sharing.place.node_rank == 0;
        self.unite(catch_panic(|| Ok(is_own_task.then(|| marks.recover(from_partners))))).map(drop)
    }

    /// Collective.
    fn await_holders(&self, marks: &dyn Marks) -> Result<Vec<Lost>> {
        match self.sharing.is_one_file {
            true => self.comm.answer_of_first(|| marks.await_holders()),
            false => self.unite(catch_panic(|| marks.await_holders())),
        }
    }

    fn marks(&self) -> Result<Box<dyn Marks>> {
        self.driver.marks(self.file, self.name, self.hints)
    }

    fn unite<T>(&self, outcome: Result<T>) -> Result<T> {
        self.comm.together(|group| group.unite(outcome))
    }
}

/// Data that a file lacked when it was opened, and that nobody was flushing.
pub(super) struct Missing {
    marks: Box<dyn Marks>,
    lost: Vec<Lost>,
    refuses_reads: bool,
    /// It has been recovered or given up since.
    is_settled: AtomicBool,
}

impl Missing {
    pub(super) fn is_settled(&self) -> bool {
        self.is_settled.load(SeqCst)
    }

    /// Comes before an access. Once the data is no longer missing it has the client `refresh`, since somebody may have
    /// recovered it.
    pub(super) fn before(&self, direction: Direction, refresh: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_settled() || (direction == Direction::Read && !self.refuses_reads) {
            return Ok(());
        }
        match direction {
            Direction::Read => catch_panic(|| self.marks.check(&self.lost))?,
            // The file's new time of modification still outdates the caches.
            Direction::Write => catch_panic(|| self.marks.take_over(&self.lost)).unwrap_or_else(log::warn),
        }
        catch_panic(refresh).map(|()| self.is_settled.store(true, SeqCst))
    }
}
