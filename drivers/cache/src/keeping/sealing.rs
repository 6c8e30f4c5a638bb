//! Turns a drained cache into a kept one.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use adio_core::MIB;
use adio_core::memory::room;
use adio_core::posix::client;

use crate::journal::format::{Header, JournalKind, JournalState, MAX_CAPACITY};
use crate::journal::index::{Fragment, Index, Window, within};
use crate::journal::pattern::Pattern;
use crate::journal::record::Record;
use crate::journal::stamp::{self, Stamp};
use crate::node::NodeCache;
use crate::storage::logs::Logs;
use crate::storage::watch::FileWatch;

/// Other nodes may still be flushing when this one has finished.
const PEERS_STILLNESS: Duration = Duration::from_secs(1);
const SEALING_ATTEMPTS: usize = 50;

/// The global file as it was at some moment.
pub struct Sighting(Stamp, Instant);

impl Sighting {
    pub fn of(watch: &FileWatch) -> io::Result<Self> {
        Ok(Self(watch.fresh_stamp()?, Instant::now()))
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
    let global = node.watch.open()?;
    let seen = lasting_stamp(&node.watch, header.nodes, closed)?;
    if header.nodes > 1 {
        client::refresh(&global)?;
    }
    // Another node, or a write past the cache, may have come later.
    let (mut outdated, mut records, mut ours, mut theirs) = (HashSet::new(), Vec::new(), Vec::new(), Vec::new());
    for window in flushed.windows(0, MIB) {
        yield_to_pressure()?;
        outdated.extend(differing(&global, &node.logs, &window, &mut ours, &mut theirs)?);
    }
    let is_current = |fragment: &Fragment| !outdated.contains(&fragment.record.sequence);
    for fragment in flushed.fragments(0..u64::MAX).into_iter().filter(is_current).take(MAX_CAPACITY as usize) {
        yield_to_pressure()?;
        let Fragment { range, record } = &fragment;
        let pattern = if record.pattern.is_strided() { record.pattern } else { Pattern::run(range.clone()) };
        let (data, ours) = (fragment.data(), room(&mut ours, pattern.len()));
        node.logs.get(record.log)?.read_at(record.place + data.start, ours)?;
        let (sequence, place, checksum) = (records.len() as u64, record.place + data.start, crc32fast::hash(ours));
        records.push(Record { sequence, pattern, log: record.log, place, slack: Default::default(), checksum });
    }
    if records.is_empty() || Stamp::fresh(&global)? != seen {
        return Err(io::Error::other("the file has changed"));
    }
    let header = Header {
        kind: JournalKind::Kept,
        capacity: records.len() as u64,
        created: stamp::now(),
        token: 0,
        ..header.clone()
    };
    if header.journal_len() > node.longest_log {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut journal = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
    journal.extend(JournalState::new(seen).encode());
    journal.extend(records.into_iter().flat_map(Record::encode));
    node.dir.replace_journal(&journal)
}

/// The numbers of the records whose bytes in `window` are not those of `file`.
fn differing(
    file: &File,
    logs: &Logs,
    window: &Window,
    ours: &mut Vec<u8>,
    theirs: &mut Vec<u8>,
) -> io::Result<Vec<u64>> {
    let Range { start, end } = window.range;
    let (stored, mut sequences) = (room(theirs, end - start), Vec::new());
    let is_read = file.read_exact_at(stored, start).is_ok();
    for fragment in &window.fragments {
        let (record, data) = (&fragment.record, fragment.data());
        let packed = room(ours, data.end - data.start);
        logs.get(record.log)?.read_at(record.place + data.start, packed)?;
        let mut packed = &*packed;
        let is_same =
            |run: Range<u64>| packed.split_off(..(run.end - run.start) as usize) == Some(within(stored, start, &run));
        if !(is_read && fragment.runs().all(is_same)) {
            sequences.push(record.sequence);
        }
    }
    Ok(sequences)
}

/// A stamp so old that any further change gives the file another.
pub fn lasting_stamp(watch: &FileWatch, nodes: u64, mut last: Sighting) -> io::Result<Stamp> {
    for _ in 0..SEALING_ATTEMPTS {
        let Sighting(seen, since) = last;
        let stillness = seen.granularity().max(if nodes > 1 { PEERS_STILLNESS } else { Duration::ZERO });
        std::thread::sleep(stillness.saturating_sub(since.elapsed()));
        last = Sighting::of(watch)?;
        if last.0 == seen {
            return Ok(seen);
        }
    }
    Err(io::Error::other("the file keeps changing"))
}
