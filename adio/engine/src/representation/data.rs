//! The data of one read or write, as basic elements with a size in memory and another in the file.

use adio_core::memory::Buffer;
use adio_core::{Error, ErrorKind, Result};

use crate::datatype::{self, Basic, Signature, TypeHandle};
use crate::ffi::MPI_Datatype;

pub struct Data {
    pub memory: Buffer,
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
        let (handle, memory) = unsafe {
            let shape = datatype::shape_of(datatype)?;
            (TypeHandle::new(datatype)?, Buffer::new(base, shape.layout.repeated(count, shape.extent)?))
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
        Ok(Self { memory, file_len: file_len as u64, signature, file_sizes })
    }

    /// The whole elements in the first `file_len` bytes, in runs of at most `longest`.
    pub fn runs(&self, mut file_len: u64, longest: u64) -> impl Iterator<Item = ScalarRun<'_>> {
        let pieces = self.signature.runs().flat_map(move |(basic, count)| {
            let known = self.file_sizes.iter().find(|(known, _)| known.datatype.id() == basic.datatype.id());
            let file_size = known.expect("the census names every basic type").1;
            let mut left = count;
            std::iter::from_fn(move || {
                let count = left.min(longest);
                left -= count;
                (count > 0).then_some(ScalarRun { basic, count, file_size })
            })
        });
        pieces.map_while(move |mut run| {
            if run.file_len() > file_len {
                run.count = file_len / run.file_size;
                file_len = 0;
            } else {
                file_len -= run.file_len();
            }
            (run.count > 0).then_some(run)
        })
    }

    /// Writes without conversion.
    pub fn copy_out(&self, into: &mut [u8]) -> Result<()> {
        self.require_native_sizes()?;
        self.memory.pack(into);
        Ok(())
    }

    /// Reads without conversion, and returns the bytes delivered.
    pub fn copy_in(&self, from: &[u8]) -> Result<u64> {
        self.require_native_sizes()?;
        let len = self.runs(from.len() as u64, u64::MAX).map(|run| run.file_len()).sum();
        self.memory.part(0..len).unpack(&from[..len as usize]);
        Ok(len)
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
