//! The cache over a real folder, with a node's ranks played by handles of one process.

mod closing;
mod coherence;
mod crashes;
mod faults;
mod fetching;
mod flushing;
mod format;
mod growing;
mod keeping;
mod marking;
mod older_versions;
mod patterns;
mod privacy;
mod recovering;
mod sharing;
mod space;
mod spilling;

use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

use adio_core::driver::{Create, Driver, Handle, OpenOptions, Place};
use adio_core::hints::{Hints, Scope};
use adio_core::layout::{Footprint, Layout};
use adio_core::{Error, Result};
use adio_drivers::posix::Ufs;
use adio_drivers::testing::{Call, Gate, Intercepted, Interceptor};
use tempfile::TempDir;

use crate::Cached;
use crate::recovery::{DriverAccess, Entry, Recovery, Request, Status};
use crate::storage::folder;
use crate::storage::local_file::FaultHook;
use crate::table::TableMemory;

const KIB: usize = 1024;
const ON_CLOSE: (&str, &str) = ("adio_cache_flush", "onclose");
const DEFERRED: (&str, &str) = ("adio_cache_close", "deferred");
const UNCACHED: (&str, &str) = ("adio_cache", "disable");
const DRIVERS: DriverAccess = DriverAccess {
    open: |path, options| Ufs.open(path, options),
    is_built_in: |name| name == "ufs",
    may_change_folder: false,
};

/// A cache's root, and a store for global files.
#[derive(Clone)]
struct Rig {
    home: PathBuf,
    hints: Hints,
    faults: FaultHook,
    store: Arc<dyn Interceptor>,
    nodes: usize,
    _cleaner: Option<Arc<TempDir>>,
}

impl Rig {
    fn new(settings: &[(&str, &str)]) -> Self {
        // In memory, since the tests make thousands of syncs.
        let home = TempDir::with_prefix_in("adio-test-", "/dev/shm").unwrap();
        fs::create_dir(home.path().join("root")).unwrap();
        let rig = Self::at(&home.path().canonicalize().unwrap()).with(settings);
        Self { _cleaner: Some(Arc::new(home)), ..rig }
    }

    fn at(home: &Path) -> Self {
        let store = Arc::new(|_, _| Ok(()));
        let rig = Self {
            home: home.into(),
            hints: Hints::default(),
            faults: FaultHook::default(),
            store,
            nodes: 1,
            _cleaner: None,
        };
        rig.with(&[("adio_cache", "enable"), ("adio_cache_path", rig.root().to_str().unwrap())])
    }

    fn with(&self, settings: &[(&str, &str)]) -> Self {
        let mut rig = self.clone();
        settings.iter().for_each(|(key, value)| rig.hints.set(key, value, Scope::Open).unwrap());
        rig
    }

    fn over(&self, store: Arc<dyn Interceptor>) -> Self {
        Self { store, ..self.clone() }
    }

    /// As one of several nodes that will flush together.
    fn spilling(&self) -> Self {
        Self { nodes: 2, ..self.with(&[("adio_cache", "relaxed")]) }
    }

    fn root(&self) -> PathBuf {
        self.home.join("root")
    }

    fn private(&self) -> PathBuf {
        self.root().join(folder::private_name())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    fn stored(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn driver(&self) -> impl Driver {
        Cached {
            inner: Arc::new(Intercepted::new(Arc::new(Ufs), self.store.clone())),
            plugin: None,
            faults: self.faults.clone(),
        }
    }

    fn try_open(&self, name: &str, node_ranks: usize) -> Result<Vec<Arc<dyn Handle>>> {
        (0..node_ranks).map(|node_rank| self.open_as(name, node_rank, node_ranks)).collect()
    }

    fn open_as(&self, name: &str, node_rank: usize, node_ranks: usize) -> Result<Arc<dyn Handle>> {
        let place = Place { nodes: self.nodes, node_ranks, node_rank, ..Place::ALONE };
        self.driver().open(&self.path(name), &OpenOptions { place, ..OpenOptions::new(Create::IfMissing, &self.hints) })
    }

    fn open(&self, name: &str) -> Arc<dyn Handle> {
        self.try_open(name, 1).unwrap().remove(0)
    }

    fn open_to_read(&self, name: &str) -> Arc<dyn Handle> {
        self.driver()
            .open(&self.path(name), &OpenOptions { write: false, ..OpenOptions::new(Create::Never, &self.hints) })
            .unwrap()
    }

    /// Leaves `writes` to the file `name` in an orphaned cache, and returns that cache's folder.
    fn orphan(&self, name: &str, writes: &[(u64, &[u8])]) -> PathBuf {
        let file = self.with(&[ON_CLOSE]).over(Outage::of(libc::ENOSPC)).open(name);
        writes.iter().for_each(|(offset, data)| file.write_at(*offset, data).unwrap());
        file.close().unwrap_err();
        self.caches().list().unwrap().pop().unwrap().folder
    }

    fn caches(&self) -> Recovery {
        Recovery::through(&self.faults, &self.root(), &[], DRIVERS).unwrap()
    }

    fn recover(&self, force: bool) -> Vec<Entry> {
        self.caches().flush(&Request { force, ..Request::default() }, Arc::new(|_, _| {})).unwrap()
    }

    /// The space that all data files take.
    fn cached_bytes(&self) -> usize {
        let caches = fs::read_dir(self.private()).into_iter().flatten().flatten();
        let files = caches.flat_map(|cache| fs::read_dir(cache.path()).into_iter().flatten().flatten());
        let logs = files.filter(|file| file.file_name().to_string_lossy().starts_with("data."));
        logs.filter_map(|log| log.metadata().ok()).map(|log| log.blocks() as usize * 512).sum()
    }

    #[track_caller]
    fn assert_tidy(&self) {
        assert_eq!(fs::read_dir(self.root()).unwrap().count(), 0, "{:?}", self.caches().list());
        assert!(!self.space().exists());
        assert_eq!(self.spills(), [""; 0].map(PathBuf::from));
    }

    fn spills(&self) -> Vec<PathBuf> {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = entries(&self.home).flat_map(|folder| entries(&folder));
        files.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with("spill,")).collect()
    }

    fn space(&self) -> PathBuf {
        TableMemory::path(&self.root()).unwrap()
    }
}

/// A store whose writes fail while it holds an `errno`.
struct Outage(AtomicI32);

impl Outage {
    fn of(errno: i32) -> Arc<Self> {
        Arc::new(Self(errno.into()))
    }

    fn end(&self) {
        self.0.store(0, SeqCst);
    }
}

impl Interceptor for Outage {
    fn before(&self, call: Call, _: Range<u64>) -> Result<()> {
        match self.0.load(SeqCst) {
            errno if errno != 0 && call == Call::Write => {
                Err(Error::system("write", io::Error::from_raw_os_error(errno)))
            }
            _ => Ok(()),
        }
    }
}

/// Bytes that differ with `seed` and with their place, and are never zero.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((seed * 37 + at + at / 251) % 255 + 1) as u8).collect()
}

fn apply(model: &mut Vec<u8>, offset: usize, data: &[u8]) {
    model.resize(model.len().max(offset + data.len()), 0);
    model[offset..][..data.len()].copy_from_slice(data);
}

/// `count` runs of `run` bytes, `stride` apart.
#[derive(Clone, Copy, Debug)]
struct Strided {
    offset: usize,
    run: usize,
    stride: usize,
    count: usize,
}

impl Strided {
    fn runs(self, seed: usize) -> Vec<(usize, Vec<u8>)> {
        let data = pattern(seed, self.run * self.count);
        data.chunks(self.run).enumerate().map(|(n, run)| (self.offset + n * self.stride, run.to_vec())).collect()
    }

    fn apply(self, model: &mut Vec<u8>, seed: usize) {
        self.runs(seed).iter().for_each(|(offset, data)| apply(model, *offset, data));
    }

    fn write_one_by_one(self, file: &dyn Handle, seed: usize) -> Result<()> {
        self.runs(seed).iter().try_for_each(|(offset, data)| file.write_at(*offset as u64, data))
    }

    fn write_at_once(self, file: &dyn Handle, seed: usize) -> Result<()> {
        let runs = Layout::run(self.offset as i64, self.run as u64)?.repeated(self.count as u64, self.stride as i64)?;
        let (runs, data) = (Footprint::new(&runs)?, pattern(seed, self.run * self.count));
        let is_taken = file.cache().map_or(Ok(false), |cache| cache.write_packed(&runs, &data))?;
        if is_taken { Ok(()) } else { self.write_one_by_one(file, seed) }
    }
}

fn try_read(file: &dyn Handle, offset: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0xAA; len];
    let count = file.read_at(offset, &mut bytes)?;
    bytes.truncate(count);
    Ok(bytes)
}

fn read(file: &Arc<dyn Handle>, offset: u64, len: usize) -> Vec<u8> {
    try_read(&**file, offset, len).unwrap()
}

/// Closes every rank's handle, and returns the first error.
fn close(ranks: &[Arc<dyn Handle>]) -> Result<()> {
    ranks.iter().map(|rank| rank.close()).reduce(Result::and).unwrap()
}

/// Waits for the closes in the background, also those of other tests.
fn await_sealing() {
    crate::closing::await_backlog(0);
}

fn statuses(entries: &[Entry]) -> Vec<Status> {
    entries.iter().map(|entry| entry.status).collect()
}

fn flip_byte(path: &Path, at: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[at] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

/// The number of runs below `end`, and their bytes, which it takes in two parts that meet anywhere.
fn take_pending(pending: Arc<dyn adio_core::driver::PendingWrites>, end: u64) -> (u64, Vec<u8>) {
    pending.next_window(usize::MAX).unwrap();
    let file = pending.take(end);
    let (mut packed, middle) = (vec![0; file.len() as usize], file.len() / 3);
    for part in [middle..file.len(), 0..middle] {
        pending.pack(&file.part(part.clone()), &mut packed[part.start as usize..part.end as usize]).unwrap();
    }
    (file.run_count(), packed)
}

/// Plays the other nodes' part in a joint flush of `file`, which lies at `path`. Returns the number of windows.
fn flush_together(file: &dyn Handle, path: &Path) -> Result<usize> {
    let (global, mut outcome) = (fs::File::options().write(true).open(path).unwrap(), Ok(0));
    let store = |pending: &dyn adio_core::driver::PendingWrites| {
        pending.last_byte()?.inspect(|&(offset, byte)| global.write_all_at(&[byte], offset).unwrap());
        let mut windows = 0;
        while let Some(window) = pending.next_window(1 << 17)? {
            // Another node's window may end sooner.
            let runs = pending.take(window.end - (window.end - window.start) / 3 * (windows as u64 % 3));
            let (mut packed, mut place) = (vec![0; runs.len() as usize], 0);
            pending.pack(&runs, &mut packed)?;
            runs.for_each_strip(|strip| {
                for offset in (0..strip.count as i64).map(|run| strip.offset + run * strip.stride) {
                    global.write_all_at(&packed[place..][..strip.len as usize], offset as u64).unwrap();
                    place += strip.len as usize;
                }
            });
            windows += 1;
        }
        Ok(windows)
    };
    let mut flush = |pending: Arc<_>| {
        outcome = store(&*pending);
        outcome.is_ok()
    };
    file.cache().map_or(Ok(()), |cache| cache.flush_through(&mut flush)).and(outcome)
}

/// Notes the calls to the global file.
#[derive(Default)]
struct Calls(parking_lot::Mutex<Vec<Call>>);

impl Calls {
    fn count(&self, kind: Call) -> usize {
        self.0.lock().iter().filter(|&&call| call == kind).count()
    }
}

impl Interceptor for Calls {
    fn before(&self, call: Call, _: Range<u64>) -> Result<()> {
        self.0.lock().push(call);
        Ok(())
    }
}
