//! A group of ranks that outlives its communicator.

use adio_core::Result;

use super::Comm;
use crate::ffi::{self, MPI_Group};

pub(crate) struct RankGroup(MPI_Group);

// SAFETY: a handle belongs to no thread; the program's thread level governs who calls with it.
unsafe impl Send for RankGroup {}
// SAFETY: as for `Send`.
unsafe impl Sync for RankGroup {}

impl RankGroup {
    pub(crate) fn of(peers: Comm) -> Self {
        let mut group = ffi::GROUP_NULL;
        // SAFETY: `peers` is valid, and `group` is writable.
        unsafe { ffi::PMPI_Comm_group(peers.raw(), &mut group) };
        Self(group)
    }

    /// A handle of the caller's own.
    pub(crate) fn duplicate(&self) -> Result<MPI_Group> {
        let mut copy = ffi::GROUP_NULL;
        // SAFETY: the group is valid until `free`, and `copy` is writable.
        ffi::check(unsafe { ffi::PMPI_Group_union(self.0, self.0, &mut copy) }, "MPI_Group_union").map(|()| copy)
    }

    /// # Safety
    /// `self` is not used again.
    pub(crate) unsafe fn free(&self) {
        // SAFETY: by the caller's word.
        unsafe { ffi::PMPI_Group_free(&mut { self.0 }) };
    }
}
