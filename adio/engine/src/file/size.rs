//! A file's size.

use adio_core::driver::Handle;
use adio_core::{Direction, Result};

use super::state::{File, non_negative};
use crate::comm::Routine;

impl File {
    /// The size in bytes, cached writes included.
    pub fn size(&self) -> Result<u64> {
        self.call("MPI_File_get_size", || self.storage.size(self.is_atomic()))
    }

    /// Collective. Cuts the file, or extends it with zeros.
    pub fn set_size(&self, size: i64) -> Result<()> {
        self.change_size(Routine::SetSize, size, |store, size| store.resize(size))
    }

    /// Collective. Reserves storage for the first `size` bytes.
    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(Routine::Preallocate, size, |store, size| store.allocate(size))
    }

    fn change_size(
        &self,
        routine: Routine,
        size: i64,
        change: impl FnOnce(&dyn Handle, u64) -> Result<()>,
    ) -> Result<()> {
        self.call_as(routine, || {
            let permitted = self.joint_mode.permits(Direction::Write);
            let size = self.insist_on_same("the size", permitted.and(non_negative("size", size)))?;
            self.storage.change_size((routine == Routine::SetSize).then_some(size), |store| change(store, size))
        })
    }
}
