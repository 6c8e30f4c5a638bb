//! Copies a batch of records to the spill.

use std::io;
use std::ops::Range;

use adio_core::stats::Phase;
use adio_core::{Error, ErrorKind, MIB, Result, log};
use nix::sys::statvfs::fstatvfs;

use super::copier::{assemble, persist};
use crate::journal::extent::MOST_EXTENTS;
use crate::journal::index::{Index, within};
use crate::journal::record::Record;
use crate::node::NodeCache;
use crate::spilling::file::{Spill, SpillFile, place_in_list};
use crate::spilling::packing::{Packer, least_gap};
use crate::storage::logs::CheckedLogs;

const WINDOW: u64 = MIB;
const WORTH_A_WRITE: usize = MIB as usize;
/// All extents over a byte are in memory at once, and each is read anew for every window that it reaches into.
const HEAVIEST_PILE: u64 = 16 * MIB;

/// Makes `batch`, the oldest records, durable as further extents, and returns the number after the last. They count once
/// the journal says so. If it cannot, it has the spill and the batch flushed instead.
pub fn spill(node: &NodeCache, batch: &[Record]) -> Option<u64> {
    let _flushing = node.stats.span(Phase::Flush);
    let give_up = |error: Error| {
        log::warn_once(node.file_name(), format_args!("a full cache flushes short runs alone: {}", error.cause()));
        node.slot().demand(node.slot().retired.get() + batch.len() as u64);
    };
    try_spill(node, batch, node.slot().spilled()).map_err(give_up).ok()
}

fn try_spill(node: &NodeCache, batch: &[Record], pending: Range<u64>) -> Result<u64> {
    // A holder that died may have left the journal a step ahead, with extents where the next ones go.
    let rewound = node.rewrite(&node.slot().lock.hold(), batch[0].sequence, pending.clone());
    rewound.map_err(|cause| Error::system("write the journal", cause))?;
    let start = node.spilled(|extents| extents.newest().map_or(0, |newest| newest.body.end))?;
    let open = if pending.is_empty() { Spill::create } else { Spill::reopen };
    let file = persist(|| open(&node.spill).map_err(failure))?;
    if pending.is_empty() {
        log::note(format_args!("{}: the cache is full, so short runs wait in a spill on the store", node.file_name()));
    }
    let store = fstatvfs(&*file.file).map_err(|cause| failure(cause.into()))?;
    let len = start + batch.iter().map(|record| record.pattern.len()).sum::<u64>();
    // Every node's spill must fit beside the bytes that they hold. Not every store tells its space.
    let (needed, free) = (len.saturating_mul(2 * node.header.nodes), store.blocks_available());
    if store.blocks() != 0 && free.saturating_mul(store.fragment_size()) < needed {
        return Err(refusal("the store is nearly full"));
    }
    // The flush that follows a failure may need the space.
    append(node, &file, start, batch, pending).inspect_err(|_| drop(file.resize(start)))
}

fn append(node: &NodeCache, file: &SpillFile, start: u64, batch: &[Record], pending: Range<u64>) -> Result<u64> {
    let (index, logs): (Index, _) = (batch.iter().copied().collect(), CheckedLogs::new(node.logs.clone()));
    let gap = least_gap(index.windows(0, WINDOW).flat_map(|window| window.runs()));
    let (mut packer, mut place) = (Packer::new(pending.end, start, batch[0].sequence, gap), start);
    let mut write = |bodies: &mut Vec<u8>| {
        if place + bodies.len() as u64 > node.longest_log {
            return Err(failure(io::ErrorKind::FileTooLarge.into()));
        }
        node.slot().flush_writes.increment();
        persist(|| file.write_at(place, bodies).map_err(failure))?;
        place += bodies.len() as u64;
        bodies.clear();
        Ok(())
    };
    let (mut buffer, mut scratch) = (vec![0; WINDOW as usize], Vec::new());
    for window in index.windows(0, WINDOW) {
        assemble(&logs, &window, &mut buffer, &mut scratch)?;
        window.runs().iter().for_each(|run| packer.add(run.start, within(&mut buffer, window.range.start, run)));
        if packer.bodies.len() >= WORTH_A_WRITE {
            write(&mut packer.bodies)?;
        }
    }
    packer.end_extent();
    let end = pending.end + packer.extents.len() as u64;
    if end - pending.start > MOST_EXTENTS || place_in_list(end) > node.longest_log {
        return Err(refusal("the spill is full"));
    }
    if node.spilled(|older| packer.extents.iter().any(|new| older.pile(new.bounds.clone()) >= HEAVIEST_PILE))? {
        return Err(refusal("the writes come back to the same part of the file too often"));
    }
    write(&mut packer.bodies)?;
    file.sync().map_err(failure)?;
    node.spill.enlist(&packer.extents).map_err(|cause| Error::system("list the spill's extents", cause))?;
    Ok(end)
}

fn refusal(reason: &str) -> Error {
    Error::new(ErrorKind::Io, reason)
}

fn failure(cause: io::Error) -> Error {
    Error::system("write the spill", cause)
}
