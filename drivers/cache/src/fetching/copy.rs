//! One open's share in the node's copy of a file.
//!
//! Whoever may have changed the file raises the slot's `version`, and nothing more. Pages count only while the version
//! is the one that they were `held` for, and a reader looks again after it has copied them.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use adio_core::driver::Handle;
use adio_core::{MIB, Result, log};
use parking_lot::Mutex;

use super::pages::{ABSENT, PAGE, Pages, READ_AHEAD, around};
use crate::journal::index::within;
use crate::journal::stamp;
use crate::storage::folder::{CacheDir, Folder, new_copy_name};
use crate::storage::local_file::FaultHook;
use crate::storage::watch::FileWatch;
use crate::table::mutex::Held;
use crate::table::slot::{CacheSlot, CopyState};
use crate::table::{CacheTable, Departure, Fate, FileKey};

/// The most for one call to the store. Those who want the same block take turns.
pub const BLOCK: u64 = MIB;
/// How often a reader looks for the changes that no open on this node tells of.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

/// Where a file's copy is, or would be.
pub struct CopySite {
    pub table: Arc<CacheTable>,
    pub root: Box<Path>,
    pub watch: Arc<FileWatch>,
    pub faults: FaultHook,
}

pub struct NodeCopy {
    table: Arc<CacheTable>,
    index: usize,
    dir: CacheDir,
    pages: Pages,
    watch: Arc<FileWatch>,
    /// The version that this open's descriptor was last refreshed for.
    refreshed: Mutex<u64>,
    /// The bound on the space of all caches.
    pub limit: u64,
}

impl NodeCopy {
    /// Joins the file's copy, or starts one.
    pub fn join(CopySite { table, root, watch, faults }: &CopySite, limit: u64) -> io::Result<Self> {
        let index = table.join(FileKey::of_copy(watch), &new_copy_name(watch.found.inode, &watch.path))?;
        let slot = table.slot(index);
        let held = slot.lock.hold();
        let dir = match slot.log_count.get() {
            0 => Folder::create_cache(root, &slot.name(), faults),
            _ => Folder::open(root, faults)
                .and_then(|folder| Ok(folder.ok_or(io::ErrorKind::NotFound)?.cache(&slot.name()))),
        };
        let is_new = dir.is_ok() && slot.log_count.raise_to(1) == 0;
        let created = dir.as_ref().ok().filter(|_| is_new).map_or(Ok(()), |dir| Pages::of(dir).create());
        drop(held);
        let dir = dir.inspect_err(|_| leave(table, index, None))?;
        let (table, watch, pages) = (table.clone(), watch.clone(), Pages::of(&dir));
        let copy = Self { table, index, pages, dir, watch, refreshed: 0.into(), limit };
        created.map(|()| copy)
    }

    fn slot(&self) -> &CacheSlot {
        self.table.slot(self.index)
    }

    fn state(&self) -> &CopyState {
        &self.slot().copy
    }

    pub fn version(&self) -> u64 {
        self.state().version.get()
    }

    /// Whether the file is known to end at `offset` or before.
    pub fn ends_by(&self, offset: u64) -> bool {
        self.state().held.get() == self.version() && self.state().end.get() <= offset
    }

    /// The present version, if the copy has pages of it.
    pub fn fresh_version(&self) -> Option<u64> {
        (self.state().stored.get() > 0).then(|| self.look_for_changes())?;
        Some(self.version()).filter(|&version| version == self.state().held.get())
    }

    /// The present version, which from now on also rises for a change that shows only in the file's stamp.
    pub fn watched_version(&self) -> Option<u64> {
        self.look_for_changes();
        self.renew().inspect_err(|cause| self.note(cause)).ok()
    }

    /// Fills as much of the start of `into` as the copy has, and returns the count.
    pub fn read_held(&self, offset: u64, into: &mut [u8]) -> Option<usize> {
        self.consistently(|| {
            let range = offset..offset + into.len() as u64;
            let end = self.missing(&range, |page| page == ABSENT).ok()?.map_or(range.end, |missing| missing.start);
            let held = within(into, offset, &(offset..self.state().end.get().clamp(offset, end)));
            self.pages.read(offset, held).ok().map(|()| held.len())
        })
    }

    /// The answer of `read`, unless pages have ceased to count meanwhile.
    fn consistently<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let state = self.state();
        let marks = || [&state.version, &state.held, &state.removals].map(|counter| counter.get());
        let before = Some(marks()).filter(|[version, held, _]| version == held)?;
        read().filter(|_| marks() == before)
    }

    /// Fills `into` as [`Handle::read_at`] does, if the copy has either end of it. `global` supplies the rest.
    pub fn read(&self, global: &dyn Handle, offset: u64, into: &mut [u8]) -> Option<Result<usize>> {
        let range = offset..offset + into.len() as u64;
        self.fresh_version()?;
        let missing = self.consistently(|| {
            let missing = self.missing(&range, |page| page == ABSENT).ok()?.unwrap_or(range.end..range.end);
            let end = self.state().end.get().clamp(range.start, range.end);
            let missing = missing.start.min(end)..if end < range.end { range.end } else { missing.end };
            (missing != range).then_some(())?;
            for held in [range.start..missing.start, missing.end..range.end] {
                self.pages.read(held.start, within(into, offset, &held)).ok()?;
            }
            Some(missing)
        })?;
        let gap = within(into, offset, &missing);
        let read = if gap.is_empty() { Ok(0) } else { global.read_at(missing.start, gap) };
        Some(read.map(|count| {
            if count < gap.len() { (missing.start - offset) as usize + count } else { (range.end - offset) as usize }
        }))
    }

    /// Brings the pages around `range` to at least `state`. False if the node has no room for them, or the file ends
    /// before they do. Only the global file's errors count.
    pub fn fetch(&self, global: &dyn Handle, range: &Range<u64>, state: u8, is_shared: bool) -> Result<bool> {
        let turns = &self.state().turns;
        let _turn = is_shared.then(|| turns[(range.start / BLOCK) as usize % turns.len()].hold());
        let Ok(version) = self.renew().inspect_err(|cause| self.note(cause)) else { return Ok(false) };
        let wanted = match self.missing(&around(range), |page| page < state) {
            _ if self.ends_by(range.start) => return Ok(false),
            Ok(Some(wanted)) => wanted,
            found => return Ok(found.is_ok()),
        };
        let len = wanted.end - wanted.start;
        if !self.table.reserve(self.index, len, self.limit) {
            return Ok(false);
        }
        let mut bytes = vec![0; len as usize];
        let read = self.refresh(global, version).and_then(|()| global.read_at(wanted.start, &mut bytes));
        let held = self.slot().lock.hold();
        let added = match read {
            Ok(count) if [self.version(), self.state().held.get()] == [version; 2] => {
                if count < bytes.len() {
                    self.state().end.set(self.state().end.get().min(wanted.start + count as u64));
                }
                self.store(&held, wanted.start, &mut bytes[..count], state).inspect_err(|cause| self.note(cause))
            }
            _ => Ok(0),
        };
        self.table.give_back(self.index, len - added.as_ref().map_or(0, |&bytes| bytes));
        read.map(|count| added.is_ok() && count as u64 == len)
    }

    /// Gives back the space of `range`, unless some of it was asked for.
    pub fn release(&self, range: &Range<u64>) -> io::Result<()> {
        let (range, _held) = (around(range), self.slot().lock.hold());
        let mut states = self.pages.states(&range)?;
        let bytes = PAGE * states.iter().filter(|&&page| page == READ_AHEAD).count() as u64;
        if bytes > 0 && states.iter().all(|&page| page <= READ_AHEAD) {
            states.fill(ABSENT);
            self.pages.set_states(&range, &mut states)?;
            self.state().removals.increment();
            self.pages.punch(&range)?;
            self.state().stored.subtract(bytes);
            self.table.give_back(self.index, bytes);
        }
        Ok(())
    }

    /// Gives back the space of pages that no longer count.
    pub fn shed(&self) {
        let held = self.slot().lock.hold();
        if self.state().held.get() != self.version() {
            let _ = clear(&held, &self.table, self.index, &self.pages);
        }
    }

    /// Makes the copy one of the present version, which it returns.
    fn renew(&self) -> io::Result<u64> {
        let (state, version) = (self.state(), self.version());
        if state.held.get() != version {
            let seen = self.watch.stamp()?;
            let held = self.slot().lock.hold();
            if state.held.get() < version {
                clear(&held, &self.table, self.index, &self.pages)?;
                state.end.set(u64::MAX);
                state.seen.set([seen.size, seen.modified]);
                state.held.set(version);
            }
        }
        Ok(version)
    }

    /// A client may keep old bytes with each open, and the copy would pass them on to the rank that has overwritten them.
    fn refresh(&self, global: &dyn Handle, version: u64) -> Result<()> {
        let mut refreshed = self.refreshed.lock();
        if *refreshed < version {
            global.refresh(0..0)?;
            *refreshed = version;
        }
        Ok(())
    }

    fn look_for_changes(&self) {
        let (state, now) = (self.state(), stamp::now());
        if now.abs_diff(state.watched.get()) > WATCH_INTERVAL.as_nanos() as u64 && state.held.get() == self.version() {
            // On a network file system the look may take long, so the time is noted after it.
            if !self.watch.stamp().is_ok_and(|now| [now.size, now.modified] == state.seen.get()) {
                state.version.increment();
            }
            state.watched.set(stamp::now());
        }
    }

    /// The bounds of the bytes of `range` in pages that `lack` something.
    fn missing(&self, range: &Range<u64>, lacks: impl Fn(u8) -> bool) -> io::Result<Option<Range<u64>>> {
        let pages = around(range);
        let (states, start_of) = (self.pages.states(&pages)?, |page: usize| pages.start + page as u64 * PAGE);
        let lacking = states.iter().position(|&page| lacks(page)).zip(states.iter().rposition(|&page| lacks(page)));
        Ok(lacking.map(|(first, last)| start_of(first).max(range.start)..start_of(last + 1).min(range.end)))
    }

    /// Returns the space that this has added.
    fn store(&self, _: &Held<'_>, offset: u64, bytes: &mut [u8], state: u8) -> io::Result<u64> {
        let range = offset..offset + bytes.len() as u64;
        let mut states = self.pages.states(&range)?;
        let added = PAGE * states.iter().filter(|&&page| page == ABSENT).count() as u64;
        states.iter_mut().for_each(|page| *page = state.max(*page));
        self.pages.write(offset, bytes)?;
        self.pages.set_states(&range, &mut states)?;
        self.state().stored.add(added);
        Ok(added)
    }

    fn note(&self, cause: &io::Error) {
        log::note(format_args!("cannot read ahead into {}: {cause}", self.dir.path().display()));
    }
}

impl Drop for NodeCopy {
    fn drop(&mut self) {
        leave(&self.table, self.index, Some(&self.dir));
    }
}

fn leave(table: &CacheTable, index: usize, dir: Option<&CacheDir>) {
    if let Departure::Last = table.leave(index, true) {
        let held = table.slot(index).lock.hold();
        table.slot(index).copy.stored.set(0);
        drop(held);
        dir.into_iter().for_each(CacheDir::remove_copy);
        table.conclude(index, Fate::Removed);
    }
}

/// Removes all pages, which have ceased to count.
fn clear(_: &Held<'_>, table: &CacheTable, index: usize, pages: &Pages) -> io::Result<()> {
    let stored = &table.slot(index).copy.stored;
    pages.clear()?;
    table.give_back(index, stored.get());
    stored.set(0);
    Ok(())
}

/// Empties some file's copy, for a write that needs its space. Returns whether there was one.
pub fn evict_any(folder: &Folder, table: &CacheTable) -> bool {
    table.filled_copies().any(|index| {
        let slot = table.slot(index);
        let held = slot.lock.hold();
        let is_filled = slot.copy.stored.get() > 0;
        slot.copy.version.add(is_filled.into());
        is_filled && clear(&held, table, index, &Pages::of(&folder.cache(&slot.name()))).is_ok()
    })
}
