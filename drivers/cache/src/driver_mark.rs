//! The mark of a driver's own cache. To every open it says what that of adio's cache does.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::journal::{lease, stamp};
use crate::marking::mark::{self, Holder, Mark, Stage};
use crate::marking::site::MarkSite;
use crate::marking::waiting::{self, Until};
use crate::{advice, renaming};

/// Sets, renews and removes the marks of one driver on one file. The driver has its node's processes take turns.
pub struct DriverMark {
    site: MarkSite,
    driver: String,
    nodes: u64,
}

/// What a file says of data that a dead job has left in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It lacks that data, and is otherwise as the job left it.
    Awaited,
    /// It lacks that data, but somebody else has changed it since.
    Changed,
    /// It bears no mark of that cache: it has been taken over, or is another file.
    Unmarked,
}

impl DriverMark {
    /// For the file at `path`, which so many `nodes` have opened together.
    pub fn at(path: &Path, driver: &str, nodes: usize) -> io::Result<Self> {
        Ok(Self { site: MarkSite::at(path)?, driver: driver.to_owned(), nodes: nodes as u64 })
    }

    /// A holder that lets much more time pass without a renewal is taken for dead.
    pub fn period(&self) -> Duration {
        mark::period(self.nodes)
    }

    /// Marks the file for the cache with that `token`. Returns the skew of the server's clock, which renewals need.
    pub fn set(&self, token: u64) -> io::Result<u64> {
        let skew = self.site.set(self.holder(token, 0, Stage::Open, 0))?;
        // The mark has a time in it.
        if skew == 0 { Ok(0) } else { self.renew(token, skew, false).map(|_| skew) }
    }

    /// Shows that the cache is alive. Other opens wait for one that `is_closed`. False if the mark has been removed.
    pub fn renew(&self, token: u64, skew: u64, is_closed: bool) -> io::Result<bool> {
        let listing = self.site.list()?;
        let Some(beat) = listing.holder(token).map(|last| last.beat.wrapping_add(1)) else { return Ok(false) };
        self.site.renew(&listing, self.holder(token, skew, if is_closed { Stage::Flushing } else { Stage::Open }, beat))
    }

    /// Removes the mark of a cache that has nothing pending.
    pub fn retire(&self, token: u64) -> io::Result<()> {
        self.site.retire(token, u64::MAX)
    }

    /// Says that nobody is at work on the cache's data any more.
    pub fn leave(&self, token: u64) -> io::Result<()> {
        self.site.leave(token, u64::MAX)
    }

    /// The standing of an orphan, which the driver knows to have changed the file up to the server's time `vouched`.
    pub fn standing(&self, token: u64, vouched: u64) -> io::Result<Standing> {
        // In this order, the marks are new enough for any change that shows in the stamp.
        let (now, listing) = (self.site.watch.fresh_stamp()?, self.site.list()?);
        let until = listing.marks().filter_map(Mark::until).fold(vouched, u64::max);
        Ok(match listing.holder(token) {
            None => Standing::Unmarked,
            Some(_) if now.modified <= until => Standing::Awaited,
            Some(_) => Standing::Changed,
        })
    }

    /// Waits for the nodes that are flushing the file after its close.
    pub fn await_closed(&self) {
        let mut holders = self.site.list().unwrap_or_default().holders();
        holders.retain(|holder| holder.stage == Stage::Flushing && holder.driver() == Some(&self.driver));
        waiting::abandoned(&self.site, holders, Until::Idle);
    }

    /// Whether the file is known to have been deleted.
    pub fn is_file_deleted(&self) -> bool {
        self.site.watch.is_deleted()
    }

    /// From now on, this process renames a file only once it is whole.
    pub fn guard_renames() {
        renaming::guard();
    }

    fn holder(&self, token: u64, skew: u64, stage: Stage, beat: u64) -> Holder {
        Holder {
            token,
            stage,
            beat,
            nodes: self.nodes,
            since: 0,
            is_busy: true,
            until: lease::of_mark(stamp::now().wrapping_add(skew), self.period()),
            size: 0,
            born: self.site.watch.found.born,
            host: advice::host(),
            job: advice::job(),
            root: Some(format!("{}:", self.driver).into()),
        }
    }
}
