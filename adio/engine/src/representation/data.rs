//! The data of one read or write, as basic elements with a size in memory and another in the file.

use std::ops::Range;

use adio_core::memory::Buffer;
use adio_core::{Error, ErrorKind, Result};

use crate::datatype::{self, Basic, Signature, TypeHandle};
use crate::ffi::MPI_Datatype;
use crate::gpu::{self, Device};

pub struct Data {
    memory: Buffer,
    /// The GPU that the memory belongs to.
    device: Option<Device>,
    pub file_len: u64,
    signature: Signature,
    file_sizes: Vec<(Basic, u64)>,
}

/// Consecutive elements of one basic type.
#[derive(Clone, Copy)]
pub struct ScalarRun<'a> {
    pub basic: &'a Basic,
    pub count: u64,
    /// The bytes of one element in the file.
    pub file_size: u64,
}

/// A place between two of the data's elements.
pub struct Cursor<'a> {
    runs: Box<dyn Iterator<Item = ScalarRun<'a>> + 'a>,
    /// What is left of a run that has been begun.
    rest: Option<ScalarRun<'a>>,
    done: Amount,
}

/// Some elements, and their bytes on both sides.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub elements: u64,
    pub memory: u64,
    pub file: u64,
}

impl Data {
    /// # Safety
    /// As for [`Representation::converter`](super::Representation::converter).
    pub unsafe fn new(
        base: *mut u8,
        count: u64,
        datatype: MPI_Datatype,
        file_size_of: impl Fn(&Basic) -> Result<u64>,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        let (handle, device, memory) = unsafe {
            let shape = datatype::shape_of(datatype)?;
            let layout = shape.layout.repeated(count, shape.extent)?;
            (TypeHandle::new(datatype)?, gpu::holding(base, &layout), Buffer::new(base, layout))
        };
        let signature = Signature::of(handle)?.repeated(count)?;
        let (mut file_sizes, mut file_len) = (Vec::new(), 0);
        for (basic, count) in signature.census() {
            let size = file_size_of(&basic)?;
            file_sizes.push((basic, size));
            file_len += u128::from(size) * u128::from(count);
        }
        let file_len = i64::try_from(file_len)
            .map_err(|_| Error::new(ErrorKind::Count, "the data's size in the file overflows 63 bits"))?;
        Ok(Self { memory, device, file_len: file_len as u64, signature, file_sizes })
    }

    pub fn start(&self) -> Cursor<'_> {
        let runs = self.signature.runs().map(|(basic, count)| {
            let known = self.file_sizes.iter().find(|(known, _)| known.datatype.id() == basic.datatype.id());
            ScalarRun { basic, count, file_size: known.expect("the census names every basic type").1 }
        });
        Cursor { runs: Box::new(runs), rest: None, done: Amount::default() }
    }

    /// The most bytes that an element takes in the file.
    pub fn largest_element(&self) -> u64 {
        self.file_sizes.iter().map(|&(_, size)| size).max().unwrap_or(0)
    }

    pub fn memory_len(&self) -> u64 {
        self.memory.len()
    }

    /// Fills `into` with the program's bytes from `start` on.
    pub fn pack(&self, start: u64, into: &mut [u8]) -> Result<()> {
        let part = self.memory.part(start..start + into.len() as u64);
        match &self.device {
            Some(device) => device.pack(&part, into)?,
            None => part.pack(into),
        }
        Ok(())
    }

    /// The reverse.
    pub fn unpack(&self, start: u64, from: &[u8]) -> Result<()> {
        let part = self.memory.part(start..start + from.len() as u64);
        match &self.device {
            Some(device) => device.unpack(&part, from)?,
            None => part.unpack(from),
        }
        Ok(())
    }

    /// Writes without conversion.
    pub fn copy_out(&self, cursor: &mut Cursor<'_>, into: &mut [u8]) -> Result<()> {
        let passed = self.pass_unconverted(cursor, into.len())?;
        self.pack(passed.start, &mut into[..(passed.end - passed.start) as usize])
    }

    /// Reads without conversion.
    pub fn copy_in(&self, cursor: &mut Cursor<'_>, from: &[u8]) -> Result<()> {
        let passed = self.pass_unconverted(cursor, from.len())?;
        self.unpack(passed.start, &from[..(passed.end - passed.start) as usize])
    }

    fn pass_unconverted(&self, cursor: &mut Cursor<'_>, room: usize) -> Result<Range<u64>> {
        self.require_native_sizes()?;
        let start = cursor.done.memory;
        cursor.runs_within(room as u64, u64::MAX).for_each(drop);
        Ok(start..cursor.done.memory)
    }

    fn require_native_sizes(&self) -> Result<()> {
        let Some((basic, size)) = self.file_sizes.iter().find(|(basic, size)| basic.size != *size) else {
            return Ok(());
        };
        let (name, native) = (basic.datatype.name(), basic.size);
        let cause =
            format_args!("{name} takes {native} bytes in memory and {size} in the file, but nothing converts it");
        Err(Error::new(ErrorKind::Conversion, cause))
    }
}

impl ScalarRun<'_> {
    pub fn memory_len(&self) -> u64 {
        self.count * self.basic.size
    }

    pub fn file_len(&self) -> u64 {
        self.count * self.file_size
    }
}

impl<'a> Cursor<'a> {
    pub fn done(&self) -> Amount {
        self.done
    }

    /// Passes the whole elements in the next `room` bytes of the file, in runs of at most `longest`.
    pub fn runs_within(&mut self, mut room: u64, longest: u64) -> impl Iterator<Item = ScalarRun<'a>> {
        std::iter::from_fn(move || {
            let rest = self.rest.take().or_else(|| self.runs.next())?;
            let mut run = ScalarRun { count: rest.count.min(longest), ..rest };
            if run.file_len() > room {
                run.count = room / run.file_size;
            }
            self.rest = (run.count < rest.count).then_some(ScalarRun { count: rest.count - run.count, ..rest });
            room -= run.file_len();
            self.done.elements += run.count;
            self.done.memory += run.memory_len();
            self.done.file += run.file_len();
            (run.count > 0).then_some(run)
        })
    }
}
