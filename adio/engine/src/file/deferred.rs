//! Deferred opens. A node's first rank looks the file up, and the others open it through a link to that open. Where the
//! link survives a rename or a delete, or the program makes only collective calls, each waits for its first access.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use adio_core::access::Access;
use adio_core::driver::{Capabilities, Create, Driver, Facts, Handle, OpenOptions, Place, Stripes};
use adio_core::hints::Hints;
use adio_core::{Direction, Result, catch_panic};
use parking_lot::Mutex;

use crate::survey::{anchored, hash};

/// What a node's first rank tells the others of its open.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Alias {
    path: OsString,
    /// Of the name that was opened, and of what `path` is a link to.
    fingerprint: u64,
    inode: Option<(u64, u64)>,
    stripes: Option<(u64, u32)>,
    weaknesses: [u64; Capabilities::WORDS],
}

impl Alias {
    pub(super) fn of(file: &dyn Handle, name: &Path) -> Option<Self> {
        let (path, facts) = (file.alias()?, file.facts());
        Some(Self {
            fingerprint: fingerprint(name, &facts.driver, &path)?,
            path: path.into(),
            inode: facts.inode,
            stripes: facts.stripes.map(|stripes| (stripes.size, stripes.count)),
            weaknesses: file.capabilities().to_weaknesses(),
        })
    }

    /// A handle that may have opened nothing yet. `None` if this rank names another file, or cannot follow the alias.
    pub(super) fn defer(
        self,
        driver: &Arc<dyn Driver>,
        name: &Path,
        options: &OpenOptions<'_>,
    ) -> Option<Arc<dyn Handle>> {
        let (path, driver_name) = (PathBuf::from(self.path), options.hints.adio_driver.clone()?);
        (fingerprint(name, &driver_name, &path)? == self.fingerprint).then_some(())?;
        let capabilities = Capabilities::from_weaknesses(self.weaknesses);
        let stripes = self.stripes.map(|(size, count)| Stripes { size, count });
        let file = DeferredFile {
            facts: Facts {
                driver: driver_name,
                inode: self.inode,
                stripes,
                locks: capabilities.locks,
                ..Facts::default()
            },
            capabilities,
            driver: driver.clone(),
            path,
            hints: options.hints.clone(),
            access: (options.read, options.write),
            place: Place { invitation: &[], ..options.place },
            file: OnceLock::new(),
            owes_refresh: false.into(),
        };
        let may_wait = capabilities.alias_outlasts_name || options.hints.romio_no_indep_rw;
        if may_wait { Some(Arc::new(file)) } else { file.opened().is_ok().then(|| file.file.into_inner())? }
    }
}

/// Reading the link asks nothing of the store, and takes the rights that following it does.
fn fingerprint(name: &Path, driver: &str, alias: &Path) -> Option<u64> {
    Some(hash((anchored(name, driver), alias.read_link().ok()?)))
}

struct DeferredFile {
    facts: Facts,
    capabilities: Capabilities,
    driver: Arc<dyn Driver>,
    path: PathBuf,
    hints: Hints,
    /// Reading, and writing.
    access: (bool, bool),
    place: Place<'static>,
    /// Locked during the open.
    owes_refresh: Mutex<bool>,
    file: OnceLock<Arc<dyn Handle>>,
}

impl DeferredFile {
    /// An open that fails is tried again at the next access.
    fn opened(&self) -> Result<&dyn Handle> {
        if let Some(file) = self.file.get() {
            return Ok(&**file);
        }
        let owes_refresh = self.owes_refresh.lock();
        if let Some(file) = self.file.get() {
            return Ok(&**file);
        }
        let ((read, write), place) = (self.access, self.place);
        let options = OpenOptions { read, write, place, ..OpenOptions::new(Create::Never, &self.hints) };
        let file = catch_panic(|| self.driver.open_unlayered(&self.path, &options))?;
        if *owes_refresh {
            file.refresh(0..0)?;
        }
        Ok(&**self.file.get_or_init(|| file))
    }

    fn if_opened(&self, call: impl FnOnce(&dyn Handle) -> Result<()>) -> Result<()> {
        self.file.get().map_or(Ok(()), |file| call(&**file))
    }
}

impl Handle for DeferredFile {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        self.opened()?.read_at(offset, into)
    }

    fn write_at(&self, offset: u64, from: &[u8]) -> Result<()> {
        self.opened()?.write_at(offset, from)
    }

    fn read_modify_write(&self, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
        self.opened()?.read_modify_write(write, scratch)
    }

    fn sync(&self) -> Result<()> {
        self.if_opened(|file| file.sync())
    }

    fn publish(&self) -> Result<()> {
        self.if_opened(|file| file.publish())
    }

    fn refresh(&self, range: Range<u64>) -> Result<()> {
        if range.is_empty() {
            let mut owes_refresh = self.owes_refresh.lock();
            if self.file.get().is_none() {
                *owes_refresh = true;
                return Ok(());
            }
        }
        self.opened()?.refresh(range)
    }

    fn size(&self) -> Result<u64> {
        self.opened()?.size()
    }

    fn resize(&self, size: u64) -> Result<()> {
        self.opened()?.resize(size)
    }

    fn allocate(&self, size: u64) -> Result<()> {
        self.opened()?.allocate(size)
    }

    fn with_lock(&self, range: Range<u64>, intent: Direction, guarded: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        self.opened()?.with_lock(range, intent, guarded)
    }

    fn is_locked(&self, range: Range<u64>) -> bool {
        self.opened().is_ok_and(|file| file.is_locked(range))
    }

    fn close(&self) -> Result<()> {
        self.if_opened(|file| file.close())
    }
}
