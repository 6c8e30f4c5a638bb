//! How a live cache sets, renews and removes its mark. Any member does it, under the slot's `mark_lock`.

use std::io;

use adio_core::{Error, ErrorKind};

use super::mark::{self, Holder, Stage};
use crate::advice;
use crate::journal::lease;
use crate::journal::stamp::{self, Stamp};
use crate::node::NodeCache;

/// Makes sure that the file has a mark for the next record, which `is_eager` to be flushed or not.
pub fn set(node: &NodeCache, is_eager: bool) -> io::Result<()> {
    let slot = node.slot();
    let _held = slot.mark_lock.hold();
    if slot.is_marked.get() {
        return Ok(());
    }
    slot.marked_since.set(slot.head.get());
    let holder = |seen| Holder { is_busy: is_eager, ..holder(node, Stage::Open, &seen) };
    let renew = || {
        let holder = holder(node.watch.stamp()?);
        if node.marks.renew(&node.marks.list()?, holder.clone())? { Ok(()) } else { node.marks.set(holder).map(drop) }
    };
    let set_first = || {
        let (assumed, skew) = (slot.skew.get(), node.marks.set(holder(node.watch.found))?);
        slot.skew.set(skew);
        // The mark has a time in it.
        if skew == assumed { Ok(()) } else { renew() }
    };
    let set = if slot.has_mark.set(true) { renew() } else { set_first() };
    // Nobody will open a file that has no name.
    set.or_else(|cause| if node.watch.is_deleted() { Ok(()) } else { Err(cause) })?;
    slot.renewed.set(stamp::now());
    slot.is_marked.set(true);
    node.table.events().notify();
    Ok(())
}

/// Removes the mark, unless writes are pending.
pub fn clear(node: &NodeCache) -> io::Result<()> {
    let slot = node.slot();
    let _held = slot.mark_lock.hold();
    let is_needed = {
        let _held = slot.lock.hold();
        slot.is_marked.set(slot.is_marked.get() && slot.is_dirty());
        slot.is_dirty()
    };
    if !is_needed && slot.has_mark.get() {
        node.marks.retire(node.header.token, u64::MAX)?;
        slot.has_mark.set(false);
    }
    Ok(())
}

/// Whether the time for [`renew`] has come. If so, the other members will not find that it has.
pub fn claims_renewal(node: &NodeCache) -> bool {
    let (slot, now) = (node.slot(), stamp::now());
    let is_due = |last: u64| now.abs_diff(last) >= mark::period(node.header.nodes).as_nanos() as u64 * 9 / 10;
    slot.has_mark.get() && slot.renewed.replace_if(is_due, now)
}

/// Shows that the cache is alive, and heeds what others have done to the marks.
pub fn renew(node: &NodeCache) -> io::Result<()> {
    let slot = node.slot();
    let held = slot.mark_lock.hold();
    if !slot.is_dirty() {
        drop(held);
        return clear(node);
    }
    if node.watch.is_deleted() {
        return Ok(());
    }
    let (listing, stage) = (node.marks.list()?, stage(node));
    if listing.is_wanted() && stage == Stage::Parked {
        slot.demand(slot.deferred.get());
        node.table.events().notify();
    }
    let holder = holder(node, stage, &node.watch.stamp()?);
    if listing.holder(holder.token).is_some() && node.marks.renew(&listing, holder.clone())? {
        return Ok(());
    }
    // Somebody has taken this holder for dead. While it has the file open, it has as much right to write.
    if stage == Stage::Open && !slot.is_overtaken.get() {
        return node.marks.set(holder).map(drop);
    }
    if !slot.is_overtaken.set(true) {
        slot.fail(&overtaken());
    }
    Ok(())
}

/// Why a closed file's data is flushed no further.
pub fn overtaken() -> Error {
    Error::new(ErrorKind::Io, "cannot flush: another writer has taken the file over")
}

fn stage(node: &NodeCache) -> Stage {
    let slot = node.slot();
    match slot.deferred.get() {
        closed if closed <= slot.tail.get() => Stage::Open,
        _ if slot.failing.get() > 0 => Stage::Failing,
        closed if closed > slot.needed.get() => Stage::Parked,
        _ => Stage::Flushing,
    }
}

fn holder(node: &NodeCache, stage: Stage, seen: &Stamp) -> Holder {
    let (slot, nodes) = (node.slot(), node.header.nodes);
    Holder {
        token: node.header.token,
        stage,
        beat: slot.beats.increment(),
        nodes,
        since: slot.marked_since.get(),
        is_busy: slot.is_needed()
            || slot.offered.get().max(slot.wanted.get()).max(slot.cramped.get()) > slot.retired.get(),
        until: lease::of_mark(slot.server_time(), mark::period(nodes) + slot.flush_age()),
        size: seen.size,
        born: seen.born,
        host: advice::host(),
        job: advice::job(),
        root: Some(node.dir.folder.root.to_path_buf()),
    }
}
