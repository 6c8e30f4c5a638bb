//! A file in memory that records what is asked of it.

use std::collections::HashSet;
use std::ops::Range;
use std::thread::ThreadId;

use adio_core::driver::{Facts, Handle, Mapping};
use adio_core::memory::Region;
use adio_core::{Direction, Error, ErrorKind, Result};
use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Remote,
    Locking,
    LockingWriteOnly,
    Local,
    LocalLocking,
    /// Local, but `map` answers `None`.
    Unmappable,
    /// Local, but mappings show zeros, lose writes, and say so afterwards.
    Faulting,
    Full,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    Read(Range<u64>),
    Write(Range<u64>),
    LockedWrite(Range<u64>),
    Map(Range<u64>),
}

pub struct Store {
    kind: Kind,
    facts: Facts,
    pub bytes: Mutex<Vec<u8>>,
    pub calls: Mutex<Vec<Call>>,
    pub writers: Mutex<HashSet<ThreadId>>,
    locked: Mutex<Range<u64>>,
}

impl Store {
    pub fn new(kind: Kind, bytes: Vec<u8>) -> Self {
        let local = matches!(kind, Kind::Local | Kind::LocalLocking | Kind::Unmappable | Kind::Faulting);
        let writes_lock = matches!(kind, Kind::Locking | Kind::LockingWriteOnly | Kind::LocalLocking);
        let facts = Facts { local, writes_lock, ..Facts::default() };
        Self {
            kind,
            facts,
            bytes: bytes.into(),
            calls: Mutex::default(),
            writers: Mutex::default(),
            locked: Mutex::default(),
        }
    }

    fn grow(&self, size: u64) -> Result<()> {
        let mut bytes = self.bytes.lock();
        let len = bytes.len().max(size as usize);
        bytes.resize(len, 0);
        Ok(())
    }
}

impl Handle for Store {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        if self.kind == Kind::LockingWriteOnly {
            return Err(Error::new(ErrorKind::Access, "write-only"));
        }
        self.calls.lock().push(Call::Read(offset..offset + into.len() as u64));
        let bytes = self.bytes.lock();
        let rest = bytes.get(offset as usize..).unwrap_or_default();
        let count = rest.len().min(into.len());
        into[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        let (end, locked) = (offset + from.len() as u64, self.locked.lock().clone());
        let call = if locked.start <= offset && end <= locked.end { Call::LockedWrite } else { Call::Write };
        self.calls.lock().push(call(offset..end));
        self.writers.lock().insert(std::thread::current().id());
        if self.kind == Kind::Full {
            return Err(Error::new(ErrorKind::NoSpace, "full"));
        }
        self.grow(end)?;
        self.bytes.lock()[offset as usize..end as usize].copy_from_slice(from);
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn size(&self) -> Result<u64> {
        Ok(self.bytes.lock().len() as u64)
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.bytes.lock().resize(size as usize, 0);
        Ok(())
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        assert!(self.facts.writes_lock && intent == Direction::Write);
        *self.locked.lock() = range;
        let outcome = guarded();
        *self.locked.lock() = 0..0;
        outcome
    }

    fn map(&self, range: Range<u64>, intent: Direction) -> Option<Box<dyn Mapping>> {
        assert!(self.facts.local && !self.facts.writes_lock);
        assert!(intent == Direction::Write || range.end <= self.size().unwrap());
        self.calls.lock().push(Call::Map(range.clone()));
        if self.kind == Kind::Unmappable {
            return None;
        }
        self.grow(range.end).unwrap();
        let len = (range.end - range.start) as usize;
        let mut lost = (self.kind == Kind::Faulting).then(|| vec![0; len]);
        let start = lost.as_mut().map_or(self.bytes.lock()[range.start as usize..].as_mut_ptr(), Vec::as_mut_ptr);
        // SAFETY: a transfer drops its mapping before it calls the store again.
        Some(Box::new(Window { region: unsafe { Region::from_raw(start, len) }, lost }))
    }
}

struct Window {
    region: Region<'static>,
    lost: Option<Vec<u8>>,
}

impl Mapping for Window {
    fn region(&self) -> Region<'_> {
        self.region
    }

    fn is_intact(&self) -> bool {
        self.lost.is_none()
    }
}
