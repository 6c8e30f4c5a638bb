//! Tells living holders from dead ones, and waits for the flushes of the living.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use adio_core::{Error, ErrorKind, Result, log};

use super::mark::{self, Holder, Stage};
use super::site::MarkSite;
use crate::advice;
use crate::storage::folder::Folder;
use crate::storage::limits::GRACE;
use crate::storage::local_file::{FaultHook, Hold};

/// How much later than its period a renewal may come.
const LATENESS: Duration = Duration::from_millis(1500);

/// A renewal may have to queue behind the holder's own writes, so for this long a file that keeps changing speaks for it.
const LONGEST_QUEUE: Duration = Duration::from_secs(60);

/// How long to wait for a holder that is alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// It has shown that.
    Alive,
    /// It has flushed, unless it still has the file open.
    Flushed,
    /// The same, but one that flushes only on demand is not asked to.
    Idle,
}

/// One holder's signs of life.
struct Pulse {
    beat: u64,
    beats_seen: u32,
    last_beat: Instant,
    last_healthy: Instant,
}

/// Waits for `holders`, and returns those that will not flush: the dead, and those whose flush keeps failing.
pub fn abandoned(site: &MarkSite, mut holders: Vec<Holder>, until: Until) -> Vec<Holder> {
    let began = Instant::now();
    let pulse = |holder: &Holder| Pulse { beat: holder.beat, beats_seen: 0, last_beat: began, last_healthy: began };
    let mut pulses: HashMap<_, _> = holders.iter().map(|holder| (holder.token, pulse(holder))).collect();
    let version = || site.watch.fresh_stamp().ok().map(|now| (now.modified, now.size));
    let (mut has_asked, mut seen, mut changed) = (false, None, began);
    loop {
        let (mut lost, mut is_waiting) = (Vec::new(), false);
        for holder in &holders {
            match pulses.get_mut(&holder.token).and_then(|pulse| pulse.will_flush(holder, until, changed)) {
                Some(true) => {}
                Some(false) => lost.push(holder.clone()),
                None => is_waiting = true,
            }
        }
        if !is_waiting {
            return lost;
        }
        if until == Until::Flushed && !has_asked && holders.iter().any(|holder| holder.stage == Stage::Parked) {
            // A holder that cannot be asked would never flush.
            if site.want().is_err() {
                return holders;
            }
            has_asked = true;
        }
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(2), mark::period(1) / 2));
        let now = version();
        if seen.replace(now).is_some_and(|before| before != now) {
            changed = Instant::now();
        }
        // While the marks cannot be read, they show no life.
        if let Ok(listing) = site.list() {
            holders = listing.holders();
            holders.retain(|holder| pulses.contains_key(&holder.token));
            // The last holder may have left just before the request came.
            if listing.is_wanted() && holders.is_empty() {
                let _ = site.remove_holders(&listing, |_| false);
            }
        }
    }
}

impl Pulse {
    /// `None` while that is not known, or the flush is still to be waited for. The file has last `changed` then.
    fn will_flush(&mut self, holder: &Holder, until: Until, changed: Instant) -> Option<bool> {
        if std::mem::replace(&mut self.beat, holder.beat) != holder.beat {
            (self.beats_seen, self.last_beat) = (self.beats_seen + 1, Instant::now());
        }
        if holder.stage != Stage::Failing {
            self.last_healthy = Instant::now();
        }
        let may_be_queued = holder.is_busy && self.last_beat.elapsed() < LONGEST_QUEUE;
        let last_sign = if may_be_queued { self.last_beat.max(changed) } else { self.last_beat };
        let is_silent = last_sign.elapsed() > 2 * mark::period(holder.nodes) + LATENESS;
        match local_hold(holder) {
            // A recovery is at work on it.
            Some(Some(Hold::Seized)) => return (until == Until::Alive).then_some(true),
            Some(None) => return Some(false),
            _ if is_silent || holder.stage == Stage::Left || self.last_healthy.elapsed() > GRACE => return Some(false),
            _ => {}
        }
        // The first renewal may have been on its way since before a close.
        let is_enough = match until {
            Until::Alive => self.beats_seen > 0,
            Until::Flushed => self.beats_seen > 1 && holder.stage == Stage::Open,
            Until::Idle => self.beats_seen > 1 && matches!(holder.stage, Stage::Open | Stage::Parked),
        };
        is_enough.then_some(true)
    }
}

/// How the holder's journal is locked, if it lies on this node. The kernel drops the locks of the dead.
pub fn local_hold(holder: &Holder) -> Option<Option<Hold>> {
    let root = holder.cache_root().filter(|_| holder.host == advice::host())?;
    let dir = Folder::open(root, &FaultHook::default()).ok()??.cache_with_token(holder.token)?;
    dir.open_journal().ok()?.lock().holder().ok()
}

/// The job and the nodes of `holders`, if there are any.
pub fn describe(holders: &[Holder]) -> Option<(String, String)> {
    const NAMED: usize = 4;
    let hosts: BTreeSet<_> = holders.iter().map(|holder| holder.host.as_str()).collect();
    let mut nodes = hosts.iter().take(NAMED).copied().collect::<Vec<_>>().join(", ");
    if hosts.len() > NAMED {
        nodes += &format!(" and {} more", hosts.len() - NAMED);
    }
    Some((log::printable(&holders.first()?.job), log::printable(&nodes)))
}

/// Fails if there are any `holders`, with their nodes and the way to get their data.
pub fn check_none(holders: &[Holder]) -> Result<()> {
    let Some((job, nodes)) = describe(holders) else { return Ok(()) };
    let root = holders[0].cache_root().filter(|_| holders.iter().all(|holder| holder.root == holders[0].root));
    let command = match root {
        Some(root) => log::printable(&advice::command("flush", root)),
        None if holders.iter().any(|holder| holder.driver().is_some()) => "`adio cache flush FILE`".into(),
        None => "`adio cache flush`".into(),
    };
    Err(Error::new(
        ErrorKind::Io,
        format_args!("the file lacks data that job {job} cached on {nodes}: run {command} there"),
    ))
}
