//! The memory side of a read or write.

use adio_core::layout::Layout;
use adio_core::memory::Buffer;
use adio_core::{Direction, Error, ErrorKind, Result};

use crate::datatype;
use crate::ffi::MPI_Datatype;
use crate::representation::{Converter, Representation};

/// No program's data lies in the first page.
const LOWEST_ADDRESS: i64 = 4096;

/// The bytes as the file holds them: the program's own buffer, or a converted copy.
pub(crate) struct Payload {
    pub(crate) memory: Buffer,
    /// Owns the copy. It must outlive every use of `memory`.
    pub(crate) staging: Option<Staging>,
}

pub(crate) struct Staging {
    direction: Direction,
    converter: Converter,
    bytes: Vec<u8>,
    native_len: u64,
}

impl Payload {
    /// # Safety
    /// `count` items of `datatype` at `base` are the program's buffer, lent for as long as the payload is used.
    pub(crate) unsafe fn new(
        direction: Direction,
        base: *mut u8,
        count: i64,
        datatype: MPI_Datatype,
        representation: &Representation,
    ) -> Result<Self> {
        let count = u64::try_from(count)
            .map_err(|_| Error::new(ErrorKind::Count, format_args!("the count {count} is negative")))?;
        // SAFETY: the datatype is the program's.
        let shape = unsafe { datatype::shape_of(datatype) }?;
        let layout = shape.layout.repeated(count, shape.extent)?;
        if base.is_null() && layout.size() > 0 && layout.bounds().start < LOWEST_ADDRESS {
            return Err(Error::new(ErrorKind::Buffer, "the buffer is null"));
        }
        if !representation.converts() {
            // SAFETY: by the caller's word.
            return Ok(Self { memory: unsafe { Buffer::new(base, layout) }, staging: None });
        }
        // SAFETY: by the caller's word.
        let converter = unsafe { representation.converter(base, count, datatype) }?;
        let len = converter.file_len();
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(len as usize)
            .map_err(|_| Error::new(ErrorKind::NoMemory, format_args!("no memory to convert {len} bytes")))?;
        bytes.resize(len as usize, 0);
        if direction == Direction::Write {
            converter.encode(&mut bytes)?;
        }
        // SAFETY: the staging keeps the bytes, which do not move with it.
        let memory = unsafe { Buffer::new(bytes.as_mut_ptr(), Layout::run(0, len)?) };
        Ok(Self { memory, staging: Some(Staging { direction, converter, bytes, native_len: layout.size() }) })
    }
}

/// Ends a transfer of `moved` file bytes, on one of the program's threads. Returns the bytes for its status.
pub(crate) fn deliver(staging: Option<Staging>, moved: Result<u64>) -> Result<u64> {
    match (staging, moved?) {
        (None, moved) => Ok(moved),
        (Some(Staging { direction: Direction::Write, native_len, .. }), _) => Ok(native_len),
        (Some(Staging { converter, bytes, .. }), moved) => converter.decode(&bytes[..moved as usize]),
    }
}
