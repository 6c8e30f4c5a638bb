//! The recovery of a cache under its mark, which it renews meanwhile as a living holder does.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use adio_core::{Error, Result};

use super::entry::{Entry, Status, Tally};
use super::evidence::Comparison;
use super::orphan::Orphan;
use super::validity::{Staleness, may_lack_writes};
use crate::journal::format::{Header, Journal, JournalKind, JournalState};
use crate::journal::lease;
use crate::journal::stamp::{self, Stamp};
use crate::marking::mark::{self, Holder, Stage};
use crate::marking::site::{Listing, MarkSite};
use crate::marking::waiting::{self, Until};
use crate::partner;
use crate::storage::folder::CacheDir;

/// How a file came to be the one that an orphan's data goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// It is the orphan's own.
    Own,
    /// The user has named another, so the file's past does not matter.
    Chosen,
}

/// Flushes `orphan`, and tells its fate in `entry`.
pub fn recover(orphan: Orphan, entry: &mut Entry, target: Target, force: bool, tally: &Arc<Tally>) {
    if let Err(error) = try_recover(&Arc::new(orphan), entry, target, force, tally) {
        entry.blame(Status::Failed, error);
    }
}

fn try_recover(orphan: &Arc<Orphan>, entry: &mut Entry, target: Target, force: bool, tally: &Arc<Tally>) -> Result<()> {
    let (header, unreadable) = (&orphan.journal.header, |cause| Error::system("read the file's marks", cause));
    let staleness = || (target == Target::Own).then(|| orphan.staleness()).flatten();
    let site = match (staleness(), MarkSite::at(&header.path)) {
        (Some(staleness), _) if !staleness.yields_to_force() => return refuse(entry, staleness),
        (_, site) => site.map_err(unreadable)?,
    };
    let is_lost = header.kind == JournalKind::Pending || is_original_lost(&site, header).map_err(unreadable)?;
    let listing = site.list().map_err(unreadable)?;
    if header.kind == JournalKind::Partner && !(is_lost && partner::is_current(header, &listing)) {
        match (partner::is_current(header, &listing), target) {
            (true, _) => {
                entry.blame(Status::Live, "the node that it is a copy of is still at work");
                return Ok(());
            }
            (false, Target::Own) => return finish(orphan, entry, Status::Discarded, || Ok(())),
            (false, Target::Chosen) if force => {}
            (false, Target::Chosen) => {
                return refuse(entry, "no mark vouches for this second copy; --force takes it anyway");
            }
        }
    }
    // A recovery from the other copy has come first, or has been killed just before its end.
    let is_all_stored = || {
        orphan.journal.damage.is_empty()
            && Comparison::new(&orphan.dir, &orphan.journal).is_ok_and(|it| it.is_all_stored())
    };
    let is_valid = match staleness() {
        Some(Staleness::Unmarked) if is_all_stored() => return finish(orphan, entry, Status::Flushed, || Ok(())),
        Some(staleness) if !(force && staleness.yields_to_force()) => return refuse(entry, staleness),
        staleness => staleness.is_none(),
    };
    if target == Target::Own {
        let now = Stamp::at(&header.path).map_err(|cause| Error::system("examine the file", cause))?;
        let mut state = orphan.state().at_rest(now);
        // Other nodes may be writing the file too.
        if header.nodes > 1 || listing.holders().len() > 1 {
            state.frontier = JournalState::NO_FRONTIER;
        }
        orphan.set_state(state)?;
    }
    let replay = Arc::new(
        Replay::start(orphan.clone(), site.clone(), &listing, target)
            .map_err(|cause| Error::system("renew the file's mark", cause))?,
    );
    match replay.run(entry, tally.clone()) {
        // What `--force` has overruled must still show to the other nodes.
        Ok(true) => {
            finish(orphan, entry, Status::Flushed, || site.retire(header.token, if is_valid { u64::MAX } else { 0 }))
        }
        Ok(false) if replay.is_overtaken.load(SeqCst) => {
            // It may have been the recovery from the other copy.
            is_original_lost(&site, header).map_err(unreadable)?;
            if is_all_stored() {
                finish(orphan, entry, Status::Flushed, || Ok(()))
            } else {
                refuse(entry, Staleness::Unmarked)
            }
        }
        outcome => {
            let _ = site.leave(header.token, if is_valid { u64::MAX } else { 0 });
            outcome.map(drop)
        }
    }
}

/// Waits for the original of a partner copy, if that is being flushed.
fn is_original_lost(site: &MarkSite, header: &Header) -> io::Result<bool> {
    let original = site.list()?.holder(header.token).cloned();
    Ok(!waiting::abandoned(site, original.into_iter().collect(), Until::Idle).is_empty())
}

fn refuse(entry: &mut Entry, reason: impl ToString) -> Result<()> {
    entry.blame(Status::Stale, reason);
    Ok(())
}

fn finish(orphan: &Orphan, entry: &mut Entry, status: Status, unmark: impl FnOnce() -> io::Result<()>) -> Result<()> {
    orphan.remove(unmark)?;
    (entry.status, entry.problems) = (status, Vec::new());
    Ok(())
}

/// Takes the mark of a cache that has no pending records off its file, if that can still be found.
pub fn unmark_empty(dir: &CacheDir, Journal { header, state, .. }: &Journal) -> io::Result<()> {
    let site = MarkSite::at(&header.path).ok().filter(|site| site.watch.found.is_same_file(&state.seen));
    let Some(site) = site.filter(|_| header.token != 0) else { return Ok(()) };
    let listing = site.list()?;
    match listing
        .holder(header.token)
        .filter(|_| header.kind == JournalKind::Pending || partner::is_current(header, &listing))
    {
        // The original of a partner copy may be alive, and removes its mark itself.
        Some(_) if header.kind == JournalKind::Partner && !is_original_lost(&site, header)? => Ok(()),
        Some(holder) if may_lack_writes(dir, header, holder) => Ok(()),
        Some(holder) => site.retire(header.token, holder.until.max(state.lease)),
        None => Ok(()),
    }
}

/// A replay, with the signs of life that go with it.
struct Replay {
    orphan: Arc<Orphan>,
    site: MarkSite,
    /// `None` if the file has no mark of the orphan.
    holder: Option<Holder>,
    target: Target,
    skew: u64,
    began: Instant,
    is_overtaken: AtomicBool,
}

impl Replay {
    fn start(orphan: Arc<Orphan>, site: MarkSite, listing: &Listing, target: Target) -> io::Result<Self> {
        let holder = listing.holder(orphan.journal.header.token).cloned();
        let holder =
            holder.map(|it| Holder { stage: Stage::Flushing, is_busy: true, beat: it.beat.wrapping_add(1), ..it });
        let skew = holder.clone().map_or(Ok(Some(0)), |holder| site.resume(listing, holder))?;
        let (is_overtaken, skew) = (skew.is_none().into(), skew.unwrap_or(0));
        let replay = Self { orphan, site, holder, target, skew, began: Instant::now(), is_overtaken };
        replay.renew().map(|()| replay)
    }

    fn run(self: &Arc<Self>, entry: &mut Entry, tally: Arc<Tally>) -> Result<bool> {
        let (replay, (running, ended)) = (self.clone(), mpsc::channel::<()>());
        let observer = move |bytes, _| {
            tally.count(bytes);
            !replay.is_overtaken.load(SeqCst)
        };
        std::thread::scope(|scope| {
            let renew = move || {
                while ended.recv_timeout(mark::period(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let _ = self.renew();
                }
            };
            std::thread::Builder::new()
                .spawn_scoped(scope, renew)
                .map_err(|cause| Error::system("start a thread", cause))?;
            let _running = running;
            self.orphan.replay(entry, Box::new(observer))
        })
    }

    fn renew(&self) -> io::Result<()> {
        let (now, age): (_, Duration) = (stamp::now().wrapping_add(self.skew), self.began.elapsed());
        if self.target == Target::Own {
            self.orphan.renew_lease(now, age);
        }
        let Some(own) = self.holder.as_ref().filter(|_| !self.is_overtaken.load(SeqCst)) else { return Ok(()) };
        let (listing, until, size) = (self.site.list()?, lease::of_mark(now, age), self.site.watch.stamp()?.size);
        let renewed = listing.holder(own.token).map(|last| Holder {
            beat: last.beat.wrapping_add(1),
            until,
            size,
            ..own.clone()
        });
        let is_held = renewed.map_or(Ok(false), |holder| self.site.renew(&listing, holder))?;
        self.is_overtaken.store(!is_held, SeqCst);
        Ok(())
    }
}
