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
        /// The program means to use the shared pointer alone.
        const SEQUENTIAL = ffi::MPI_MODE_SEQUENTIAL as i32;
    }
}

impl Mode {
    const ACCESS: Self = Self::RDONLY.union(Self::WRONLY).union(Self::RDWR);
    const VOTES: usize = Self::all().bits().count_ones() as usize;

    pub(crate) fn check(self) -> Result<()> {
        let fault = if Self::from_bits(self.bits()).is_none() {
            "has unknown bits"
        } else if (self & Self::ACCESS).bits().count_ones() != 1 {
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

    /// The mode in which ranks with different modes open one file, from the maximum of [`Self::votes`] over them.
    pub(crate) fn from_votes(votes: [u64; Self::VOTES]) -> Self {
        let any: Self = Self::all().iter().zip(votes).filter(|&(_, vote)| vote != 0).map(|(flag, _)| flag).collect();
        if (any & Self::ACCESS).bits().count_ones() == 1 { any } else { any.difference(Self::ACCESS) | Self::RDWR }
    }

    /// A word for each flag. Only the first rank can have the file deleted.
    pub(crate) fn votes(self, is_first: bool) -> [u64; Self::VOTES] {
        let own = if is_first { self } else { self.difference(Self::DELETE_ON_CLOSE) };
        let mut flags = Self::all().iter();
        std::array::from_fn(|_| flags.next().is_some_and(|flag| own.contains(flag)).into())
    }
}
