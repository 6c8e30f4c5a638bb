//! The journal's format. `docs/cache-journal.md` describes it; nothing here does I/O.
//!
//! A journal is a header, a state and a ring of records.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::block::{seal, unseal};
use super::extent::MOST_EXTENTS;
use super::record::{MAX_OFFSET, RECORD_BYTES, Record};
use super::stamp::Stamp;
use crate::keyed;

const MAGIC: &[u8; 8] = b"ADIOJRNL";
/// In version 1 each record has one run. Before version 3 there is no token, and unused slots are zeros. Before
/// version 4 no record has the form of a growing one, and before version 5 there is no spill.
pub const VERSION: u64 = 5;

const HEADER_BYTES: usize = 8064;
const HEADER_WORDS: usize = 11;
const STATE_BYTES: usize = 128;
pub const STATE_AT: u64 = HEADER_BYTES as u64;
pub const RING_AT: u64 = STATE_AT + STATE_BYTES as u64;

/// What stands in the slots after the last record. Zeros there would look like a record that has been lost.
pub const VACANT: [u8; RECORD_BYTES] = [0xFF; RECORD_BYTES];

/// The most records in a ring.
pub const MAX_CAPACITY: u64 = 1 << 18;

/// What a journal's records describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JournalKind {
    /// Writes that the global file may lack.
    Pending = 0,
    /// Copies of what the global file holds.
    Kept = 1,
    /// Copies of another node's pending writes.
    Partner = 2,
}

/// The part of a journal that never changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: JournalKind,
    /// Records in the ring.
    pub capacity: u64,
    /// Nodes that opened the file together.
    pub nodes: u64,
    /// Nanoseconds since 1970.
    pub created: u64,
    /// That of the mark which vouches for the records, or 0 if times alone do.
    pub token: u64,
    /// For a partner copy: its original had the records below this number.
    pub copied: u64,
    /// The node's boot in which it was made, or 0.
    pub boot: u64,
    pub driver: String,
    /// The global file.
    pub path: PathBuf,
    /// For a plugin's file.
    pub plugin: Option<PluginOpen>,
}

/// What a plugin needs to open a file again as the program did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PluginOpen {
    /// As the program gave it, without the prefix. It is not empty.
    pub name: PathBuf,
    /// The program's working folder, or nothing if the name does not depend on that.
    pub folder: PathBuf,
    /// The hints that adio does not know.
    pub hints: BTreeMap<String, String>,
}

impl PluginOpen {
    /// Texts that each end in a zero.
    fn encode(&self) -> Vec<u8> {
        let hints = self.hints.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()]);
        let texts = [&self.name, &self.folder].map(|path| path.as_os_str().as_bytes()).into_iter().chain(hints);
        texts.flat_map(|text| [text, b"\0"]).flatten().copied().collect()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut texts = bytes.split(|&byte| byte == 0);
        let (name, folder) = (texts.next().filter(|name| !name.is_empty())?, texts.next()?);
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let hints =
            std::iter::from_fn(|| Some((text(texts.next().filter(|key| !key.is_empty())?), text(texts.next()?))));
        let [name, folder] = [name, folder].map(|path| OsStr::from_bytes(path).into());
        Some(Self { name, folder, hints: hints.collect() })
    }
}

impl Header {
    /// What the user calls the global file.
    pub fn file_name(&self) -> PathBuf {
        match self.plugin.as_ref().filter(|_| keyed::number_in(&self.path).is_some()) {
            Some(open) => [self.driver.as_ref(), open.name.as_os_str()].join(":".as_ref()).into(),
            None => self.path.clone(),
        }
    }

    /// The length of the whole journal.
    pub fn journal_len(&self) -> u64 {
        RING_AT + self.capacity * RECORD_BYTES as u64
    }

    /// `None` if the names do not fit.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let (driver, path) = (self.driver.as_bytes(), self.path.as_os_str().as_bytes());
        let words: [u64; HEADER_WORDS] = [
            u64::from_le_bytes(*MAGIC),
            VERSION,
            self.kind as u64,
            self.capacity,
            self.nodes,
            self.created,
            driver.len() as u64,
            path.len() as u64,
            self.token,
            self.copied,
            self.boot,
        ];
        let names = [driver, path, &self.plugin.as_ref().map(PluginOpen::encode).unwrap_or_default()].concat();
        (8 * HEADER_WORDS + names.len() + 8 <= HEADER_BYTES).then(|| seal::<HEADER_BYTES>(&words, &names).to_vec())
    }

    fn decode(block: &[u8]) -> Option<Self> {
        let ([_, version, kind, capacity, nodes, created, driver_len, path_len], rest) = unseal(block)?;
        let ([.., token, copied, boot], names) = if version < 3 { ([0; HEADER_WORDS], rest) } else { unseal(block)? };
        let (driver, rest) = names.split_at_checked(driver_len.try_into().ok()?)?;
        let (path, rest) = rest.split_at_checked(path_len.try_into().ok()?)?;
        let (path, plugin) = (PathBuf::from(OsStr::from_bytes(path)), PluginOpen::decode(rest));
        let kind = [JournalKind::Pending, JournalKind::Kept, JournalKind::Partner]
            .into_iter()
            .find(|&known| known as u64 == kind)?;
        let driver = str::from_utf8(driver).ok()?.to_owned();
        ((1..=MAX_CAPACITY).contains(&capacity) && path.is_absolute()).then_some(Self {
            kind,
            capacity,
            nodes,
            created,
            token,
            copied,
            boot,
            driver,
            path,
            plugin,
        })
    }
}

/// The part of a journal that is rewritten in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JournalState {
    /// Records with a lower sequence number are retired.
    pub tail: u64,
    /// Up to this time, in nanoseconds since 1970, the job itself may have changed the global file since `seen`.
    pub lease: u64,
    /// From this offset on, the job has put nothing in the global file but the bytes of pending records.
    pub frontier: u64,
    /// The time of modification that a recovery under way will put back, or 0.
    pub restore: u64,
    /// The global file when it was last looked at.
    pub seen: Stamp,
    /// The spill's extents from the first of these numbers up to the second are pending.
    pub spilled: [u64; 2],
}

impl JournalState {
    pub const WORDS: usize = 11;
    /// A frontier that says nothing.
    pub const NO_FRONTIER: u64 = u64::MAX;

    /// That of a new journal.
    pub fn new(seen: Stamp) -> Self {
        Self { tail: 0, lease: 0, frontier: seen.size, restore: 0, seen, spilled: [0; 2] }
    }

    /// The state while nothing is changing the global file.
    pub fn at_rest(self, seen: Stamp) -> Self {
        Self { tail: self.tail, spilled: self.spilled, ..Self::new(seen) }
    }

    pub fn extents(&self) -> Range<u64> {
        self.spilled[0]..self.spilled[1]
    }

    pub fn to_words(self) -> [u64; Self::WORDS] {
        let Stamp { inode, born, size, modified, changed } = self.seen;
        let Self { tail, lease, frontier, restore, spilled: [first, end], .. } = self;
        [tail, lease, frontier, restore, inode, born, size, modified, changed, first, end]
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [tail, lease, frontier, restore, inode, born, size, modified, changed, spilled @ ..] = words;
        Self { tail, lease, frontier, restore, seen: Stamp { inode, born, size, modified, changed }, spilled }
    }

    pub fn encode(self) -> [u8; STATE_BYTES] {
        seal(&self.to_words(), &[])
    }
}

/// Where the record numbered `sequence` lies in a journal with a ring of that `capacity`.
pub fn slot_at(sequence: u64, capacity: u64) -> u64 {
    RING_AT + sequence % capacity * RECORD_BYTES as u64
}

/// Why nothing can be learnt from a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It is empty: its cache was being made.
    Blank,
    /// It has this unknown version.
    Version(u64),
    /// This part of it is damaged.
    Damaged(&'static str),
}

/// Reads the header and the state from the start of a journal.
pub fn decode_front(bytes: &[u8]) -> Result<(Header, JournalState), Unreadable> {
    match bytes.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk).map(|&word| u64::from_le_bytes(word)) {
        None if bytes.is_empty() => return Err(Unreadable::Blank),
        Some(version) if !(1..=VERSION).contains(&version) => return Err(Unreadable::Version(version)),
        _ => {}
    }
    let header = bytes.get(..HEADER_BYTES).filter(|block| block.starts_with(MAGIC)).and_then(Header::decode);
    let state =
        bytes.get(HEADER_BYTES..RING_AT as usize).and_then(unseal).map(|(words, _)| JournalState::from_words(words));
    let is_sound = |&JournalState { tail, spilled: [first, end], .. }: &JournalState| {
        tail <= MAX_OFFSET && first <= end && end - first <= MOST_EXTENTS && end <= MAX_OFFSET / RING_AT
    };
    let state = state.filter(is_sound);
    Ok((header.ok_or(Unreadable::Damaged("header"))?, state.ok_or(Unreadable::Damaged("state"))?))
}

/// All that a journal says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Journal {
    pub header: Header,
    pub state: JournalState,
    /// The intact records that are not retired, oldest first.
    pub records: Vec<Record>,
    /// The journal's own bytes that are torn, damaged or missing.
    pub damage: Vec<Range<u64>>,
}

impl Journal {
    /// Whether nothing is pending, as far as the journal is intact.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.state.extents().is_empty()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let (header, state) = decode_front(bytes)?;
        let mut journal = Self { header, state, records: Vec::new(), damage: Vec::new() };
        let capacity = journal.header.capacity;
        let mut damage = rangemap::RangeSet::new();
        // Slots that look unused are lost records if a later record follows them.
        let mut vacant = Vec::new();
        for sequence in state.tail..state.tail + capacity {
            let start = slot_at(sequence, capacity);
            let slot = start..start + RECORD_BYTES as u64;
            let block = bytes.get(slot.start as usize..slot.end as usize);
            let is_first_lap = sequence < capacity;
            let is_zero = block == Some(&[0; RECORD_BYTES]);
            if is_first_lap && (is_zero || block == Some(&VACANT)) {
                if is_zero && vacant.is_empty() && journal.header.token != 0 {
                    damage.insert(slot.clone());
                }
                vacant.push(slot);
                continue;
            }
            match block.and_then(Record::decode) {
                Some(record) if record.sequence == sequence => {
                    damage.extend(vacant.drain(..));
                    journal.records.push(record);
                }
                Some(record) if !is_first_lap && record.sequence == sequence - capacity => vacant.push(slot),
                _ => damage.insert(slot),
            }
        }
        journal.damage = damage.into_iter().collect();
        Ok(journal)
    }
}
