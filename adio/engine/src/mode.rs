//! Access modes.

use adio_core::{Direction, Error, ErrorKind, Result};

use crate::ffi;

bitflags::bitflags! {
    /// The `MPI_MODE_` flags, with the host's own bits.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Mode: i32 {
        /// Create the file if it is missing.
        const CREATE = ffi::MPI_MODE_CREATE as i32;
        /// Only read.
        const RDONLY = ffi::MPI_MODE_RDONLY as i32;
        /// Only write.
        const WRONLY = ffi::MPI_MODE_WRONLY as i32;
        /// Read and write.
        const RDWR = ffi::MPI_MODE_RDWR as i32;
        /// Delete the file when it is closed.
        const DELETE_ON_CLOSE = ffi::MPI_MODE_DELETE_ON_CLOSE as i32;
        /// Nobody else opens the file meanwhile.
        const UNIQUE_OPEN = ffi::MPI_MODE_UNIQUE_OPEN as i32;
        /// With `CREATE`, fail if the file exists.
        const EXCL = ffi::MPI_MODE_EXCL as i32;
        /// Start the file pointers at the end.
        const APPEND = ffi::MPI_MODE_APPEND as i32;
        /// Use the shared pointer alone.
        const SEQUENTIAL = ffi::MPI_MODE_SEQUENTIAL as i32;
    }
}

impl Mode {
    pub(crate) fn check(self) -> Result<()> {
        let fault = if Self::from_bits(self.bits()).is_none() {
            "has unknown bits"
        } else if (self & (Self::RDONLY | Self::WRONLY | Self::RDWR)).bits().count_ones() != 1 {
            "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        } else if self.contains(Self::RDONLY) && self.intersects(Self::CREATE | Self::EXCL) {
            "cannot have MPI_MODE_CREATE or MPI_MODE_EXCL with MPI_MODE_RDONLY"
        } else if self.contains(Self::RDWR | Self::SEQUENTIAL) {
            "cannot have MPI_MODE_SEQUENTIAL with MPI_MODE_RDWR"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Mode, format_args!("the access mode {:#x} {fault}", self.bits())))
    }

    pub(crate) fn permits(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Write if self.contains(Self::RDONLY) => {
                Err(Error::new(ErrorKind::ReadOnly, "the file is open for reading only"))
            }
            Direction::Read if self.contains(Self::WRONLY) => {
                Err(Error::new(ErrorKind::Access, "the file is open for writing only"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn permits_random_access(self) -> Result<()> {
        if self.contains(Self::SEQUENTIAL) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "a file opened with MPI_MODE_SEQUENTIAL allows only access through the shared pointer",
            ));
        }
        Ok(())
    }
}
