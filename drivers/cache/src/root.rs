//! What all of a process's opens under one `adio_cache_path` share.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use crate::flushing::flusher::Flusher;
use crate::flushing::monitor::Monitor;
use crate::storage::folder::{Folder, check_node_local};
use crate::storage::local_file::FaultHook;
use crate::table::{CacheTable, SWEEP_INTERVAL, TableMemory};

/// A table with so many leftovers is not built anew for each file.
const MANY_LEFTOVERS: usize = 16;

/// By the path of their tables.
static OPEN: Mutex<BTreeMap<PathBuf, Weak<Root>>> = Mutex::new(BTreeMap::new());
static RETAINED: Mutex<Option<Arc<Root>>> = Mutex::new(None);

pub struct Root {
    pub table: Arc<CacheTable>,
    path: PathBuf,
    /// Starts with the first member.
    monitor: Mutex<Option<Arc<Monitor>>>,
    swept: Mutex<Option<Instant>>,
}

impl Root {
    pub fn open(root: &Path) -> io::Result<Arc<Self>> {
        let (path, mut open) = (TableMemory::path(root)?, OPEN.lock());
        if let Some(known) = open.get(&path).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let existing = || {
            let folder = Folder::open(root, &FaultHook::default()).ok()??;
            folder.remove_copies();
            folder.caches().ok()
        };
        let table = Arc::new(CacheTable::open(&path, || existing().unwrap_or_default())?);
        let opened =
            Arc::new(Self { table, path: root.to_owned(), monitor: Mutex::default(), swept: Mutex::default() });
        open.retain(|_, root| root.strong_count() > 0);
        open.insert(path, Arc::downgrade(&opened));
        Ok(opened)
    }

    pub fn monitor(&self) -> io::Result<Arc<Monitor>> {
        let mut monitor = self.monitor.lock();
        match &*monitor {
            Some(running) => Ok(running.clone()),
            None => Ok(monitor.insert(Arc::new(Monitor::start(self.table.clone())?)).clone()),
        }
    }

    /// Those of all this process's members.
    pub fn flushers() -> Vec<Arc<Flusher>> {
        let roots: Vec<_> = OPEN.lock().values().filter_map(Weak::upgrade).collect();
        roots.iter().filter_map(|root| root.monitor.lock().clone()).flat_map(|monitor| monitor.flushers()).collect()
    }

    /// Keeps the table open between files, if building it takes long.
    pub fn retain_if_costly(self: &Arc<Self>) {
        let is_retained = RETAINED.lock().as_ref().is_some_and(|retained| Arc::ptr_eq(retained, self));
        if !is_retained && self.table.has_leftovers(MANY_LEFTOVERS) {
            let earlier = RETAINED.lock().replace(self.clone());
            drop(earlier);
        }
    }

    /// Now and then, removes the copies for reading ahead whose readers have died.
    pub fn sweep_copies(&self) {
        let mut swept = self.swept.lock();
        if swept.is_none_or(|swept| swept.elapsed() > SWEEP_INTERVAL) {
            self.remove_abandoned_copies();
            *swept = Some(Instant::now());
        }
    }

    pub fn remove_abandoned_copies(&self) {
        for name in self.table.take_abandoned_copies() {
            Folder::open(&self.path, &FaultHook::default())
                .iter()
                .flatten()
                .for_each(|it| it.cache(&name).remove_copy());
        }
    }

    pub fn release_retained() {
        let retained = RETAINED.lock().take();
        drop(retained);
    }
}

/// Makes a missing `root` and its parents, for this user alone. Nothing is made where no cache could lie.
pub fn create_if_missing(root: &Path) -> io::Result<()> {
    match root.ancestors().find(|folder| folder.exists()) {
        Some(nearest) if nearest != root => {
            check_node_local(nearest)?;
            DirBuilder::new().recursive(true).mode(0o700).create(root)
        }
        _ => Ok(()),
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        self.monitor.get_mut().take();
        self.remove_abandoned_copies();
        self.table.close();
    }
}
