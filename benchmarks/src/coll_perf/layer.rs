//! The calls that the workload makes, and how they go through adio's Rust API.

use std::collections::BTreeMap;
use std::path::Path;

use adio_core::Direction;
use adio_core::hints::Setting;
use anyhow::Result;
use mpi::datatype::UserDatatype;
use mpi::topology::SimpleCommunicator;

/// One collective read or write of a whole buffer.
pub struct Transfer<'a> {
    pub direction: Direction,
    /// In bytes.
    pub displacement: u64,
    pub filetype: &'a UserDatatype,
    /// Makes the call nonblocking, and is run before the wait.
    pub meanwhile: Option<&'a dyn Fn()>,
}

/// An open file of some MPI-IO layer. Every call is collective.
pub trait SharedFile: Sized {
    /// Opens for reading, or creates for writing.
    fn open(world: &SimpleCommunicator, path: &Path, direction: Direction, hints: &[Setting]) -> Result<Self>;
    /// Sets the view and moves the elements. Returns how many moved.
    fn transfer(&mut self, transfer: Transfer<'_>, elements: &mut Vec<i32>) -> Result<usize>;
    /// adio's hints in effect on this rank; none in another layer. Not collective.
    fn adio_hints(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
    fn size(&self) -> Result<u64>;
    fn sync(&mut self) -> Result<()>;
    fn close(self) -> Result<()>;
}

impl SharedFile for adio::File {
    fn open(world: &SimpleCommunicator, path: &Path, direction: Direction, hints: &[Setting]) -> Result<Self> {
        let writing = direction == Direction::Write;
        let options = Self::options().read(true).write(writing).create(writing);
        Ok(hints.iter().fold(options, |options, (key, value)| options.hint(key, value)).open(world, path)?)
    }

    fn transfer(&mut self, transfer: Transfer<'_>, elements: &mut Vec<i32>) -> Result<usize> {
        let mut view = self.view_through::<i32>(transfer.displacement, transfer.filetype)?;
        let Some(meanwhile) = transfer.meanwhile else {
            return Ok(match transfer.direction {
                Direction::Read => view.read_all(0, elements)?,
                Direction::Write => view.write_all(0, elements)?,
            });
        };
        let request = match transfer.direction {
            Direction::Read => view.iread_all(0, std::mem::take(elements))?,
            Direction::Write => view.iwrite_all(0, std::mem::take(elements))?,
        };
        meanwhile();
        let moved = request.wait();
        *elements = request.into_buffer();
        Ok(moved?)
    }

    fn adio_hints(&self) -> BTreeMap<String, String> {
        self.hints()
    }

    fn size(&self) -> Result<u64> {
        Ok(Self::size(self)?)
    }

    fn sync(&mut self) -> Result<()> {
        Ok(Self::sync(self)?)
    }

    fn close(self) -> Result<()> {
        Ok(Self::close(self)?)
    }
}
