//! A file's size.

use adio_core::driver::Handle;
use adio_core::{Direction, Result};

use super::state::{File, non_negative};

impl File {
    /// The size in bytes, cached writes included.
    pub fn size(&self) -> Result<u64> {
        self.call(|| self.storage.size(self.is_atomic()))
    }

    /// Collective. Cuts the file, or extends it with zeros.
    pub fn set_size(&self, size: i64) -> Result<()> {
        self.change_size(size, true, |store, size| store.resize(size))
    }

    /// Collective. Reserves storage for the first `size` bytes.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(size, false, |store, size| store.allocate(size))
    }

    fn change_size(&self, size: i64, may_cut: bool, change: impl FnOnce(&dyn Handle, u64) -> Result<()>) -> Result<()> {
        self.call(|| {
            let permitted = self.mode.permits(Direction::Write).and(self.mode.permits_random_access());
            let size = self.insist_on_same("the size", permitted.and(non_negative("size", size)))?;
            self.storage.change_size(may_cut, |store| change(store, size))
        })
    }
}
