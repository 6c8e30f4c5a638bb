//! Turns a drained cache into a kept one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use adio_core::posix::client;

use crate::journal::format::{Header, JournalKind, JournalState, MAX_CAPACITY, Record};
use crate::journal::index::{Fragment, Index};
use crate::journal::stamp::{self, Stamp};
use crate::node::NodeCache;

/// Other nodes may still be flushing when this one has finished.
const PEERS_STILLNESS: Duration = Duration::from_secs(1);
const SEALING_ATTEMPTS: usize = 50;

/// The global file as it was at some moment.
pub struct Sighting(Stamp, Instant);

impl Sighting {
    pub fn of(path: &Path) -> io::Result<Self> {
        Ok(Self(Stamp::at(path)?, Instant::now()))
    }
}

/// Keeps those flushed bytes which the global file still has, once it has been still since `closed`.
pub fn seal(node: &NodeCache, closed: Sighting) -> io::Result<()> {
    let (slot, header) = (node.slot(), &node.header);
    let yield_to_pressure = || match slot.squeezed.get() > slot.freed.get() {
        true => Err(io::Error::other("its space is needed")),
        false => Ok(()),
    };
    let head = slot.head.get();
    let flushed = node.records(slot.freed.get().max(head.saturating_sub(header.capacity))..head);
    let flushed: Index = flushed.map_err(io::Error::other)?.into_iter().flatten().collect();
    let global = File::open(&header.path)?;
    let seen = lasting_stamp(header, closed)?;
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
    node.dir.replace_journal(&journal)
}

/// A stamp so old that any further change gives the file another.
fn lasting_stamp(header: &Header, mut last: Sighting) -> io::Result<Stamp> {
    for _ in 0..SEALING_ATTEMPTS {
        let Sighting(seen, since) = last;
        let stillness = seen.granularity().max(if header.nodes > 1 { PEERS_STILLNESS } else { Duration::ZERO });
        std::thread::sleep(stillness.saturating_sub(since.elapsed()));
        last = Sighting::of(&header.path)?;
        if last.0 == seen {
            return Ok(seen);
        }
    }
    Err(io::Error::other("the file keeps changing"))
}
