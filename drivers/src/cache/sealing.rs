//! Turns a drained cache into a kept one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::index::{Fragment, Index};
use super::journal::{Header, JournalKind, JournalState, MAX_CAPACITY, Record};
use super::kept;
use super::node::NodeCache;
use super::stamp::{self, Stamp};
use crate::posix::client;

/// Other nodes may still be flushing when this one has finished.
const PEERS_STILLNESS: Duration = Duration::from_secs(1);
const SEALING_ATTEMPTS: usize = 50;

/// Keeps those `flushed` bytes which the global file still has.
pub fn seal(node: &NodeCache, header: &Header, flushed: &Index) -> io::Result<()> {
    let pressure = node.slot().pressure();
    let yield_to_pressure = || match node.slot().pressure() == pressure {
        true => Ok(()),
        false => Err(io::Error::other("its space is needed")),
    };
    let global = File::open(&header.path)?;
    let seen = lasting_stamp(header)?;
    if header.nodes > 1 {
        client::refresh(&global, 0..u64::MAX)?;
    }
    let (mut records, mut ours, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for Fragment { range, record } in flushed.all().take(MAX_CAPACITY as usize) {
        yield_to_pressure()?;
        let len = range.end - range.start;
        ours.resize(len as usize, 0);
        theirs.resize(len as usize, 0);
        node.logs.read(&record, range.start, &mut ours).map_err(io::Error::other)?;
        // Another node, or a write past the cache, may have come later.
        if global.read_exact_at(&mut theirs, range.start).is_ok() && ours == theirs {
            let (sequence, place, checksum) =
                (records.len() as u64, record.place_of(range.start), crc32fast::hash(&ours));
            records.push(Record { sequence, offset: range.start, len, log: record.log, place, checksum });
        }
    }
    if records.is_empty() || Stamp::fresh(&global)? != seen {
        return Err(io::Error::other("the file has changed"));
    }
    let header =
        Header { kind: JournalKind::Kept, capacity: records.len() as u64, created: stamp::now(), ..header.clone() };
    if header.journal_len() > node.longest_log {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut journal = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
    journal.extend(JournalState::at_rest(0, seen).encode());
    journal.extend(records.into_iter().flat_map(Record::encode));
    node.dir.replace_journal(&journal)?;
    kept::recount(&node.dir.folder, &node.space);
    node.space.vacate(node.slot_index());
    Ok(())
}

/// A stamp so old that any further change gives the file another.
fn lasting_stamp(header: &Header) -> io::Result<Stamp> {
    let mut seen = Stamp::at(&header.path)?;
    for _ in 0..SEALING_ATTEMPTS {
        std::thread::sleep(seen.granularity().max(if header.nodes > 1 { PEERS_STILLNESS } else { Duration::ZERO }));
        if std::mem::replace(&mut seen, Stamp::at(&header.path)?) == seen {
            return Ok(seen);
        }
    }
    Err(io::Error::other("the file keeps changing"))
}
