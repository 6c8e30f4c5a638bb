//! Copies orphans to their global files. Nothing is retired on the way, so a replay can be repeated at any point.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use adio_core::driver::{Create, Handle, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Error, ErrorKind, Result, log};

use super::entry::{Entry, Progress, Status};
use super::orphan::Orphan;
use crate::flushing::copier::{Copier, CopyOptions};
use crate::journal::format::Record;
use crate::journal::index::Index;
use crate::journal::stamp::{self, Stamp};
use crate::storage::logs::Logs;

/// Nothing says whether the file's other writers take leases.
const COPYING: CopyOptions = CopyOptions { threads: 4, sieves: false };
/// Lets recoveries that were started together on several nodes all see the files before any writes to them.
const HEAD_START: Duration = Duration::from_secs(1);

/// Flushes `orphans`, and tells each one's fate in the entry with its number.
pub fn recover(orphans: Vec<(usize, Orphan)>, entries: &mut [Entry], force: bool, progress: &Progress) {
    // Every orphan is judged before any is replayed: a replay changes the file for the others.
    let began = Instant::now();
    let mut admitted: Vec<(usize, Arc<Orphan>)> = Vec::new();
    let paths: Vec<_> = orphans.iter().map(|(_, orphan)| orphan.journal.header.path.clone()).collect();
    for (number, orphan) in orphans {
        let is_alone = paths.iter().filter(|&path| *path == orphan.journal.header.path).count() == 1;
        match (!force).then(|| orphan.lasting_staleness(began)).flatten() {
            Some(staleness) => {
                entries[number].blame(Status::Stale, format_args!("{staleness}; --force writes to it anyway"))
            }
            None => match admit(&orphan, force, is_alone) {
                Ok(()) => admitted.push((number, Arc::new(orphan))),
                Err(error) => entries[number].blame(Status::Failed, error),
            },
        }
    }
    if !force && admitted.iter().any(|(_, orphan)| orphan.has_peers()) {
        std::thread::sleep(HEAD_START);
    }
    let total: u64 = admitted.iter().map(|&(number, _)| entries[number].bytes).sum();
    let copied = Arc::new(AtomicU64::new(0));
    for (turn, (number, orphan)) in admitted.iter().enumerate() {
        let waiting = admitted[turn..].iter().map(|(_, other)| other.clone());
        let concerned: Vec<_> =
            waiting.filter(|other| other.journal.header.path == orphan.journal.header.path).collect();
        let (copied, progress) = (copied.clone(), progress.clone());
        let observer = move |bytes| {
            concerned.iter().for_each(|orphan| orphan.renew_lease());
            progress(copied.fetch_add(bytes, SeqCst) + bytes, total);
            true
        };
        let entry = &mut entries[*number];
        if let Err(error) = replay(orphan, entry, force, observer) {
            entry.blame(Status::Failed, error);
        }
    }
}

fn admit(orphan: &Orphan, force: bool, is_alone: bool) -> Result<()> {
    let path = &orphan.journal.header.path;
    if force && !path.exists() {
        open(orphan, Create::IfMissing)?.close()?;
        log::warn(format_args!("{}: created anew: it will hold the cached bytes and no others", path.display()));
    }
    if !path.is_file() {
        return Err(Error::new(ErrorKind::BadFile, "it is no longer a regular file"));
    }
    let now = Stamp::at(path).map_err(|cause| Error::system("examine the file", cause))?;
    orphan.accept(now, force, is_alone).map_err(|cause| Error::system("write the journal", cause))
}

fn open(orphan: &Orphan, create: Create) -> Result<Arc<dyn Handle>> {
    let header = &orphan.journal.header;
    let mut hints = Hints::default();
    hints.adio_driver = Some(header.driver.clone());
    let options = OpenOptions { read: false, ..OpenOptions::new(create, &hints) };
    (orphan.drivers.open)(&header.path, &options)
}

fn replay(
    orphan: &Orphan,
    entry: &mut Entry,
    force: bool,
    observer: impl Fn(u64) -> bool + Send + Sync + 'static,
) -> Result<()> {
    let logs = Logs::of(&orphan.dir);
    let index = intact_bytes(orphan, &logs, entry);
    // The orphans before this one may have taken a long time.
    if !force && orphan.is_overtaken() {
        entry.blame(Status::Stale, "the file was changed during this recovery; --force writes to it anyway");
        return Ok(());
    }
    let global = open(orphan, Create::Never)?;
    let copied = Copier::new(logs, global.clone(), COPYING, Box::new(observer)).copy(index);
    let (synced, closed) = (copied.and_then(|bytes| global.sync().map(|()| bytes)), global.close());
    restore_time(orphan);
    let bytes = synced?.unwrap_or(0);
    closed?;
    if entry.status == Status::Damaged {
        entry.problems.push(format!("the other {bytes} bytes were flushed, and the cache stays"));
        return Ok(());
    }
    // Retired in one step, the records cannot outlive their data.
    orphan.retire().map_err(|cause| Error::system("write the journal", cause))?;
    orphan.dir.remove(Some(&orphan.file)).map_err(|cause| Error::system("remove the flushed cache", cause))?;
    entry.status = Status::Flushed;
    Ok(())
}

/// The newest version of each byte, unless that is damaged. An older version must not stand in for it.
fn intact_bytes(orphan: &Orphan, logs: &Logs, entry: &mut Entry) -> Index {
    let (records, mut scratch) = (&orphan.journal.records, Vec::new());
    let mut index: Index = records.iter().copied().collect();
    let damage = |record: Record| Some((record, logs.check(&record, &mut scratch).err()?));
    let damaged: Vec<_> = index.records().into_iter().filter_map(damage).collect();
    if damaged.is_empty() {
        return index;
    }
    let missed = index.withhold(damaged.iter().map(|(record, _)| record.sequence).collect());
    for (_, error) in damaged.into_iter().filter(|(record, _)| missed.contains(&record.sequence)) {
        entry.blame(Status::Damaged, error);
    }
    index
}

fn restore_time(orphan: &Orphan) {
    let (Some(time), path) = (orphan.time_to_restore(), &orphan.journal.header.path) else { return };
    if let Err(cause) =
        File::options().write(true).open(path).and_then(|file| file.set_modified(stamp::system_time(time)))
    {
        let path = path.display();
        log::warn(format_args!(
            "{path}: cannot restore the time of modification: {cause}; other nodes may need --force"
        ));
    }
}
