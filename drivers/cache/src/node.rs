//! One file's cache, as a member holds it: its making, and its journal.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use adio_core::driver::OpenOptions;
use adio_core::stats::Recorder;
use adio_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::advice;
use crate::flushing::copier::persist;
use crate::journal::format::{Header, JournalKind, JournalState, PluginOpen, VACANT, slot_at};
use crate::journal::pattern::cut;
use crate::journal::record::{RECORD_BYTES, Record};
use crate::journal::{lease, stamp};
use crate::marking::site::MarkSite;
use crate::spilling::extents::Extents;
use crate::spilling::file::Spill;
use crate::storage::folder::{CacheDir, Folder, JournalFile, token_of};
use crate::storage::limits;
use crate::storage::local_file::FaultHook;
use crate::storage::logs::Logs;
use crate::storage::watch::FileWatch;
use crate::table::CacheTable;
use crate::table::mutex::Held;
use crate::table::slot::CacheSlot;

/// The most records that wait for their flush.
const MOST_PENDING: u64 = 1 << 16;
/// So many slots of the ring are called vacant at a time. No ring has fewer.
const SLOTS_A_PAGE: u64 = 64;

/// The open that asks for a cache.
pub struct Applicant<'a> {
    pub root: &'a Path,
    pub watch: &'a Arc<FileWatch>,
    pub driver: &'a str,
    pub plugin: Option<PluginOpen>,
    pub options: &'a OpenOptions<'a>,
    pub faults: &'a FaultHook,
}

pub struct NodeCache {
    pub table: Arc<CacheTable>,
    /// The slot's number.
    pub index: usize,
    pub dir: CacheDir,
    pub journal: JournalFile,
    pub header: Header,
    pub logs: Arc<Logs>,
    pub spill: Spill,
    /// This member's copy of the list.
    extents: Mutex<Extents>,
    pub watch: Arc<FileWatch>,
    pub marks: MarkSite,
    pub stats: Recorder,
    /// The limit on the size of this process's files.
    pub longest_log: u64,
}

impl NodeCache {
    /// Opens the files of the cache in a slot that the caller has pinned. The first member makes them.
    pub fn open(table: &Arc<CacheTable>, index: usize, applicant: &Applicant<'_>) -> io::Result<Self> {
        let (slot, asked) = (table.slot(index), applicant.options.hints.adio_cache_size.map(|size| size.0));
        let held = slot.lock.hold();
        let (dir, journal, header) = match slot.limit.get() {
            0 => create(slot, table.limit(applicant.root, asked)?, applicant),
            _ => attach(slot, applicant),
        }?;
        drop(held);
        let (logs, watch, stats) = (Logs::of(&dir), applicant.watch.clone(), applicant.options.stats.clone());
        let (longest_log, marks) = (limits::longest_file(), MarkSite::new(watch.clone()));
        let spill = Spill::new(&dir, &header, watch.found.inode).watching(watch.clone());
        let (table, extents) = (table.clone(), Mutex::default());
        Ok(Self { table, index, dir, journal, header, logs, spill, extents, watch, marks, stats, longest_log })
    }

    /// What messages call the global file.
    pub fn file_name(&self) -> String {
        self.header.file_name().display().to_string()
    }

    pub fn slot(&self) -> &CacheSlot {
        self.table.slot(self.index)
    }

    /// Reads records from the journal, which then grow no more. Those that are retired may have been overwritten, and
    /// are then `None`.
    pub fn records(&self, sequences: Range<u64>) -> Result<Vec<Option<Record>>> {
        self.close_records(sequences.end);
        let read = self.read_ring(sequences.clone());
        let records = read.map_err(|cause| Error::system("read cached bytes from the journal", cause))?;
        let retired = self.slot().retired.get();
        match sequences.zip(&records).find(|&(sequence, record)| record.is_none() && sequence >= retired) {
            Some((sequence, _)) => {
                Err(Error::new(ErrorKind::Io, format_args!("record {sequence} of the cache's journal is damaged")))
            }
            None => Ok(records),
        }
    }

    /// Has `look` at the extents that are pending. What they lack of the retired records is in the global file.
    pub fn spilled<T>(&self, look: impl FnOnce(&Extents) -> T) -> Result<T> {
        let mut extents = self.extents.lock();
        let mut catch_up = || loop {
            let pending = self.slot().spilled();
            extents.retire(pending.start);
            let listed = self.spill.list(extents.newest().map_or(pending.start, |it| it.number + 1)..pending.end);
            match listed.map(|fresh| fresh.into_iter().collect::<Option<Vec<_>>>()) {
                Ok(Some(fresh)) => break Ok(fresh),
                // The list goes with the last of them.
                _ if self.slot().spilled().start != pending.start => {}
                Ok(None) => break Err(Error::new(ErrorKind::Io, "the cache's list of extents is damaged")),
                Err(cause) => break Err(Error::system("read cached bytes from the list of extents", cause)),
            }
        };
        persist(&mut catch_up)?.into_iter().for_each(|extent| extents.push(extent));
        Ok(look(&extents))
    }

    fn close_records(&self, end: u64) {
        if self.slot().closed.get() < end {
            let _held = self.slot().lock.hold();
            self.slot().closed.raise_to(end);
        }
    }

    /// The records with those numbers, as far as the ring has them intact just now.
    pub fn read_ring(&self, sequences: Range<u64>) -> io::Result<Vec<Option<Record>>> {
        let mut bytes = vec![0; sequences.end.saturating_sub(sequences.start) as usize * RECORD_BYTES];
        for (position, part) in self.laps(sequences.clone()) {
            self.journal.0.read_at(position, &mut bytes[part])?;
        }
        let decode = |(sequence, block)| Record::decode(block).filter(|record| record.sequence == sequence);
        Ok(sequences.zip(bytes.chunks(RECORD_BYTES)).map(decode).collect())
    }

    /// Puts consecutive `records` in the ring.
    pub fn write_ring(&self, _: &Held<'_>, records: &[Record]) -> io::Result<()> {
        let (first, blocks) = (records[0].sequence, records.iter().map(|record| record.encode()).collect::<Vec<_>>());
        let (end, prepared) = (first + records.len() as u64, self.slot().prepared.get());
        // First, so that a vacant slot follows the last record at any moment.
        if (prepared..self.header.capacity).contains(&end) {
            let next = (end + 1).next_multiple_of(SLOTS_A_PAGE).min(self.header.capacity);
            self.journal
                .0
                .write_at(slot_at(prepared, self.header.capacity), &VACANT.repeat((next - prepared) as usize))?;
            self.slot().prepared.set(next);
        }
        let mut laps = self.laps(first..end);
        laps.try_for_each(|(position, part)| self.journal.0.write_at(position, &blocks.as_flattened()[part]))
    }

    /// The stretches of the ring that hold `sequences`: where each lies in the journal, and among their blocks.
    fn laps(&self, sequences: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> + use<> {
        let (capacity, first) = (self.header.capacity, sequences.start);
        let byte = move |sequence: u64| (sequence - first) as usize * RECORD_BYTES;
        cut(sequences, capacity).map(move |lap| (slot_at(lap.start, capacity), byte(lap.start)..byte(lap.end)))
    }

    /// The journal's state, which is consistent only under the slot's lock.
    pub fn state(&self, _: &Held<'_>) -> JournalState {
        JournalState::from_words(self.slot().state.get())
    }

    /// Rewrites the journal's state, if `change` gives a new one.
    pub fn update(&self, held: &Held<'_>, change: impl FnOnce(JournalState) -> Option<JournalState>) -> io::Result<()> {
        let before = self.state(held);
        change(before).filter(|&state| state != before).map_or(Ok(()), |state| self.set_state(held, state))
    }

    /// Has the journal say that the records from `tail` on are pending, and these `extents`.
    pub fn rewrite(&self, held: &Held<'_>, tail: u64, extents: Range<u64>) -> io::Result<()> {
        let spilled = [extents.start, extents.end];
        self.set_state(held, JournalState { tail, spilled, ..self.leased(self.state(held)) })
    }

    fn set_state(&self, _: &Held<'_>, state: JournalState) -> io::Result<()> {
        self.journal.write_state(state).inspect(|()| self.slot().state.set(state.to_words()))
    }

    /// `state` for a time in which the global file may change anywhere.
    pub fn leased(&self, state: JournalState) -> JournalState {
        JournalState { frontier: JournalState::NO_FRONTIER, ..self.renewed(state).unwrap_or(state) }
    }

    fn renewed(&self, state: JournalState) -> Option<JournalState> {
        // Every write asks, and a quarter of the term is to spare.
        let now = stamp::about_now().wrapping_add(self.slot().skew.get());
        lease::renewed(state, self.header.nodes, now, self.slot().flush_age())
    }

    /// Keeps the lease from running out under a write that takes long, or one of another node.
    pub fn prolong_lease(&self) {
        let slot = self.slot();
        let is_changing = |state: &JournalState| state.lease != 0 && (slot.is_flushing.get() || slot.passing.get() > 0);
        let prolonged = |state| (self.header.nodes > 1 || is_changing(&state)).then(|| self.renewed(state))?;
        let _ = self.update(&slot.lock.hold(), prolonged);
    }

    /// Tells recovery that the job is about to change the global file.
    pub fn renew_lease(&self) {
        // Without the lease recovery asks for `--force`: that is no reason to hold data back.
        let _ = self.update(&self.slot().lock.hold(), |state| self.renewed(state));
    }

    /// Trades the lease for an exact stamp, if nothing else can be changing the global file. No flush is under way.
    pub fn settle(&self) {
        let slot = self.slot();
        let passes = slot.passes.get();
        if self.header.nodes > 1 || slot.passing.get() > 0 || self.state(&slot.lock.hold()).lease == 0 {
            return;
        }
        if let Ok(seen) = self.watch.stamp() {
            let at_rest = |state: JournalState| (slot.passes.get() == passes).then(|| state.at_rest(seen));
            // If this fails, the lease stands.
            let _ = self.update(&slot.lock.hold(), at_rest);
        }
    }

    /// Returns the number after the last record, for a copy of them all. A later write must first renew the mark, which
    /// then shows that copy to be incomplete.
    pub fn vouch_for_all(&self) -> u64 {
        let slot = self.slot();
        let (_marking, _held) = (slot.mark_lock.hold(), slot.lock.hold());
        slot.is_marked.set(false);
        slot.closed.raise_to(slot.head.get());
        slot.head.get()
    }

    /// Makes the pending writes outlast a loss of power: their data, their records, and the names that lead there.
    pub fn sync(&self) -> io::Result<()> {
        let end = self.vouch_for_all();
        (0..self.slot().log_count.get() as usize).try_for_each(|log| self.logs.get(log)?.sync())?;
        self.journal.0.sync()?;
        self.dir.note_synced(end)?;
        self.dir.path().ancestors().take(3).try_for_each(|folder| std::fs::File::open(folder)?.sync_all())
    }

    /// Takes no more writes, because the node's storage has failed, and flushes what is there.
    pub fn give_up(&self, cause: &io::Error) {
        let slot = self.slot();
        let held = slot.lock.hold();
        let was_broken = slot.broken.set(true);
        slot.demand(slot.head.get());
        drop(held);
        self.table.events().notify();
        if !was_broken {
            advice::warn_uncached(self.dir.folder.root.display(), cause);
        }
    }

    /// The last failure, with the way to recover.
    pub fn stranded(&self) -> Error {
        let failure = self.slot().last_failure();
        let nodes = if self.header.nodes > 1 { " on each node" } else { "" };
        let command = advice::command("flush", &self.dir.folder.root);
        failure.reworded(format_args!("{}; the data stays cached: run {command}{nodes}", failure.cause()))
    }
}

fn create(slot: &CacheSlot, limit: u64, applicant: &Applicant<'_>) -> io::Result<(CacheDir, JournalFile, Header)> {
    let header = Header {
        kind: JournalKind::Pending,
        // A journal takes about a sixteenth of a small cache's space.
        capacity: (limit / 1024).clamp(SLOTS_A_PAGE, MOST_PENDING),
        nodes: applicant.options.place.nodes as u64,
        created: stamp::now(),
        token: token_of(&slot.name()),
        copied: 0,
        boot: stamp::boot(),
        driver: applicant.driver.to_owned(),
        path: applicant.watch.path.clone(),
        plugin: applicant.plugin.clone(),
    };
    check_length(&header)?;
    let state = JournalState::new(applicant.watch.found);
    let mut front = header.encode().ok_or(io::ErrorKind::InvalidFilename)?;
    front.extend(state.encode());
    front.extend(VACANT.repeat(SLOTS_A_PAGE as usize));
    let dir = Folder::create_cache(applicant.root, &slot.name(), applicant.faults)?;
    let journal = dir.create_journal().inspect_err(|_| drop(dir.remove(None)))?;
    let started = share(&journal).and_then(|()| journal.0.write_at(0, &front));
    started.and_then(|()| journal.0.resize(header.journal_len())).inspect_err(|_| drop(dir.remove(Some(&journal))))?;
    slot.state.set(state.to_words());
    slot.prepared.set(SLOTS_A_PAGE);
    slot.limit.set(limit);
    Ok((dir, journal, header))
}

fn attach(slot: &CacheSlot, applicant: &Applicant<'_>) -> io::Result<(CacheDir, JournalFile, Header)> {
    let dir = Folder::open(applicant.root, applicant.faults)?.ok_or(io::ErrorKind::NotFound)?.cache(&slot.name());
    let journal = dir.open_journal()?;
    share(&journal)?;
    let (header, _) = journal.read_front()?.map_err(|_| io::Error::other("the file's journal is damaged"))?;
    check_length(&header)?;
    // Recovery goes by the header, which is written once.
    if header.driver != applicant.driver {
        return Err(io::Error::other(format!("the file is cached already for the driver `{}`", header.driver)));
    }
    if header.nodes == 1 && applicant.options.place.nodes > 1 {
        return Err(io::Error::other("the file is cached already for an open on this node alone"));
    }
    Ok((dir, journal, header))
}

fn share(journal: &JournalFile) -> io::Result<()> {
    let is_ours = journal.lock().share()? && !journal.is_unlinked()?;
    if is_ours { Ok(()) } else { Err(io::Error::other("the cache was removed by another process")) }
}

fn check_length(header: &Header) -> io::Result<()> {
    let fits = header.journal_len() <= limits::longest_file();
    if fits { Ok(()) } else { Err(io::Error::other("the limit on file sizes is too low for a journal")) }
}
