//! The memory side of a read or write.

use adio_core::access::Access;
use adio_core::layout::Layout;
use adio_core::memory::Buffer;
use adio_core::{Direction, Error, ErrorKind, MIB, Result, catch_panic};

use crate::ffi::MPI_Datatype;
use crate::representation::{Converter, Cursor, Representation};
use crate::{datatype, gpu};

/// No program's data lies in the first page.
const LOWEST_ADDRESS: i64 = 4096;
/// The most that one call stages at a time.
const PIECE: u64 = 16 * MIB;

/// The bytes as the file holds them: the program's own buffer, or a staged copy.
pub(crate) struct Payload {
    pub(crate) memory: Buffer,
    /// Owns the copy. It must outlive every use of `memory`.
    pub(crate) staging: Option<Staging>,
}

/// The way of data that is converted, or lies on a GPU.
pub(crate) enum Staging {
    /// Through one copy.
    Whole { direction: Direction, converter: Box<Converter>, bytes: Vec<u8>, native_len: u64 },
    /// Through [`Pieces`].
    Pieces(Box<Converter>),
    /// Those have moved so many of the program's bytes.
    Delivered(u64),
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
        if !representation.converts() && gpu::holding(base, &layout).is_none() {
            // SAFETY: by the caller's word.
            return Ok(Self { memory: unsafe { Buffer::new(base, layout) }, staging: None });
        }
        // SAFETY: by the caller's word.
        let converter = unsafe { representation.converter(base, count, datatype) }?;
        if converter.file_len() > PIECE {
            return Ok(Self { memory: Buffer::empty(), staging: Some(Staging::Pieces(converter.into())) });
        }
        let mut bytes = room(converter.file_len())?;
        if direction == Direction::Write {
            converter.encode(&mut bytes)?;
        }
        // SAFETY: the staging keeps the bytes, which do not move with it.
        let memory = unsafe { Buffer::new(bytes.as_mut_ptr(), Layout::run(0, bytes.len() as u64)?) };
        let staging = Staging::Whole { direction, converter: converter.into(), bytes, native_len: layout.size() };
        Ok(Self { memory, staging: Some(staging) })
    }
}

impl Staging {
    /// The bytes that are still to be moved.
    pub(crate) fn file_len(&self) -> u64 {
        match self {
            Self::Whole { converter, .. } | Self::Pieces(converter) => converter.file_len(),
            Self::Delivered(_) => 0,
        }
    }

    /// Ends a transfer of `moved` file bytes, on one of the program's threads. Returns the bytes for its status.
    pub(crate) fn deliver(staging: Option<Self>, moved: Result<u64>) -> Result<u64> {
        match (staging, moved?) {
            (None | Some(Self::Pieces(_)), moved) => Ok(moved),
            (Some(Self::Delivered(native_len) | Self::Whole { direction: Direction::Write, native_len, .. }), _) => {
                Ok(native_len)
            }
            (Some(Self::Whole { converter, bytes, .. }), moved) => converter.decode(&bytes[..moved as usize]),
        }
    }
}

/// A transfer under way, whose data passes through one buffer.
pub(crate) struct Pieces<'a> {
    whole: &'a Access,
    converter: &'a Converter,
    cursor: Cursor<'a>,
    bytes: Vec<u8>,
    has_ended: bool,
}

impl<'a> Pieces<'a> {
    /// For the file's side of `whole`.
    pub(crate) fn new(whole: &'a Access, converter: &'a Converter) -> Self {
        Self { whole, converter, cursor: converter.start(), bytes: Vec::new(), has_ended: false }
    }

    /// Gives `carry` the next piece, which is empty after the last, or its failure. Returns whether more follow.
    pub(crate) fn next(&mut self, carry: impl FnOnce(Result<Access>) -> Result<u64>) -> Result<bool> {
        let piece = catch_panic(|| self.stage());
        let len = piece.as_ref().map_or(0, |piece| piece.file.len());
        let moved = carry(piece)?;
        if self.whole.direction == Direction::Read {
            catch_panic(|| self.converter.decode_next(&mut self.cursor, &self.bytes[..moved as usize]))?;
        }
        self.has_ended |= moved < len || self.cursor.done().file == self.whole.file.len();
        Ok(!self.has_ended)
    }

    /// The bytes of the program's buffer that have been moved.
    pub(crate) fn delivered(&self) -> u64 {
        self.cursor.done().memory
    }

    /// A read may end within an element, which the next piece then reads again.
    fn stage(&mut self) -> Result<Access> {
        if self.bytes.is_empty() {
            self.bytes = room(PIECE.max(self.converter.largest_element()))?;
        }
        let (direction, start) = (self.whole.direction, self.cursor.done().file);
        let end = match direction {
            _ if self.has_ended => start,
            Direction::Read => self.whole.file.len().min(start + self.bytes.len() as u64),
            Direction::Write => {
                self.converter.encode_next(&mut self.cursor, &mut self.bytes).map(|()| self.cursor.done().file)?
            }
        };
        // SAFETY: the bytes are left alone until the piece has been carried.
        let memory = unsafe { Buffer::new(self.bytes.as_mut_ptr(), Layout::run(0, end - start)?) };
        Ok(Access { direction, file: self.whole.file.part(start..end), memory })
    }
}

fn room(len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(len as usize)
        .map_err(|_| Error::new(ErrorKind::NoMemory, format_args!("no memory to stage {len} bytes")))?;
    bytes.resize(len as usize, 0);
    Ok(bytes)
}
