//! Copies a batch of records to the spill.

use std::io;
use std::ops::Range;

use adio_core::{Error, ErrorKind, MIB, Result};
use nix::sys::statvfs::fstatvfs;

use super::copier::{assemble, persist};
use crate::journal::extent::MOST_EXTENTS;
use crate::journal::index::{Index, within};
use crate::journal::record::Record;
use crate::node::NodeCache;
use crate::spilling::file::{SpillFile, place_in_list};
use crate::spilling::packing::Packer;
use crate::storage::logs::CheckedLogs;

const WINDOW: u64 = MIB;
const WORTH_A_WRITE: usize = MIB as usize;
/// All extents over a byte are in memory at once, and each is read anew for every window that it reaches into.
const MOST_LAYERS: usize = 64;

/// Makes `batch` durable as the extents after those that are `pending`, and returns the number after the last. They count
/// once the journal says so.
pub fn spill(node: &NodeCache, batch: &[Record], pending: Range<u64>) -> Result<u64> {
    let start = node.spilled(|extents| extents.newest().map_or(0, |newest| newest.body.end))?;
    let file = persist(|| node.spill.extend(!pending.is_empty()).map_err(failure))?;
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
    let (mut packer, mut place) = (Packer::new(pending.end, start, batch[0].sequence), start);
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
    let (index, logs): (Index, _) = (batch.iter().copied().collect(), CheckedLogs::new(node.logs.clone()));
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
    if node.spilled(|older| packer.extents.iter().any(|new| older.layers(new.bounds.clone()) >= MOST_LAYERS))? {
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
