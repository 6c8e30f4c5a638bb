//! Representations that the program defines with functions of its own.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::Arc;

use adio_core::{Error, ErrorKind, Result};

use super::data::{Cursor, Data};
use crate::datatype::{Basic, Retained};
use crate::ffi::{MPI_Aint, MPI_Count, MPI_Datarep_extent_function, MPI_Datatype, MPI_Offset, MPI_SUCCESS};

type ConversionFunction<Count> =
    unsafe extern "C" fn(*mut c_void, MPI_Datatype, Count, *mut c_void, MPI_Offset, *mut c_void) -> c_int;

/// A conversion function.
#[derive(Clone, Copy, Debug)]
pub enum Conversion {
    /// An `MPI_Datarep_conversion_function`.
    Int(ConversionFunction<c_int>),
    /// An `MPI_Datarep_conversion_function_c`.
    Count(ConversionFunction<MPI_Count>),
}

/// The arguments of `MPI_Register_datarep`.
#[derive(Clone, Copy, Debug)]
pub struct Conversions {
    /// From the file to memory. `None` copies the bytes.
    pub read: Option<Conversion>,
    /// From memory to the file. `None` copies the bytes.
    pub write: Option<Conversion>,
    /// Gives the size of a basic type in the file. `None` is an error.
    pub extent: MPI_Datarep_extent_function,
    /// The last argument of all three.
    pub state: *mut c_void,
}

#[derive(Debug)]
pub struct Registered {
    name: String,
    read: Option<Conversion>,
    write: Option<Conversion>,
    extent: unsafe extern "C" fn(MPI_Datatype, *mut MPI_Aint, *mut c_void) -> c_int,
    state: *mut c_void,
}

// SAFETY: the state only goes to the user's functions, which the standard requires to be reentrant.
unsafe impl Send for Registered {}
// SAFETY: as above.
unsafe impl Sync for Registered {}

impl Registered {
    /// # Safety
    /// As for [`Representation::register`](super::Representation::register).
    pub unsafe fn new(name: &str, Conversions { read, write, extent, state }: Conversions) -> Result<Self> {
        let extent = extent.ok_or_else(|| {
            Error::new(ErrorKind::Argument, format_args!("the extent function of the representation {name:?} is null"))
        })?;
        Ok(Self { name: name.into(), read, write, extent, state })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn size_of(&self, basic: &Basic) -> Result<u64> {
        let mut size = 0;
        // SAFETY: promised at registration.
        self.check("extent", unsafe { (self.extent)(basic.datatype.raw(), &mut size, self.state) })?;
        u64::try_from(size).ok().filter(|&size| size > 0).ok_or_else(|| {
            let (name, basic) = (&self.name, basic.datatype.name());
            Error::new(ErrorKind::Conversion, format_args!("the representation {name:?} gives {basic} {size} bytes"))
        })
    }

    fn check(&self, function: &str, code: c_int) -> Result<()> {
        if code == MPI_SUCCESS as c_int {
            return Ok(());
        }
        let cause = format_args!("the {function} function of the representation {:?} returned {code}", self.name);
        Err(Error::new(ErrorKind::Conversion, cause))
    }
}

/// What the user's functions need to know of one read or write.
pub struct UserConverter {
    registered: Arc<Registered>,
    base: *mut u8,
    datatype: Retained,
}

// SAFETY: the program leaves the memory at `base` to the operation, whichever thread completes it.
unsafe impl Send for UserConverter {}

/// What one call of a conversion function covers.
struct Batch {
    elements: Range<u64>,
    file: Range<u64>,
}

impl UserConverter {
    /// # Safety
    /// As for [`Representation::converter`](super::Representation::converter).
    pub unsafe fn new(registered: &Arc<Registered>, base: *mut u8, datatype: MPI_Datatype) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(Self { registered: registered.clone(), base, datatype: unsafe { Retained::new(datatype) }? })
    }

    pub fn encode(&self, data: &Data, cursor: &mut Cursor<'_>, into: &mut [u8]) -> Result<()> {
        let Some(write) = self.registered.write else { return data.copy_out(cursor, into) };
        self.convert("write", write, cursor, into)
    }

    pub fn decode(&self, data: &Data, cursor: &mut Cursor<'_>, from: &[u8]) -> Result<()> {
        let Some(read) = self.registered.read else { return data.copy_in(cursor, from) };
        // A read function has no leave to change the file's bytes, though its prototype does not say so.
        self.convert("read", read, cursor, std::ptr::from_ref(from).cast_mut())
    }

    /// Converts the whole elements in `file`, in one call if their number allows.
    fn convert(&self, role: &str, conversion: Conversion, cursor: &mut Cursor<'_>, file: *mut [u8]) -> Result<()> {
        let most = match conversion {
            Conversion::Int(_) => c_int::MAX as u64,
            Conversion::Count(_) => MPI_Count::MAX as u64,
        };
        let call = |Batch { elements, file: bytes }: &Batch| {
            let (memory, datatype, state) = (self.base.cast(), self.datatype.raw(), self.registered.state);
            let (count, position) = (elements.end - elements.start, elements.start as MPI_Offset);
            let file = file.cast::<c_void>().wrapping_byte_add(bytes.start as usize);
            // SAFETY: promised at registration. The batch lies within both the program's memory and `file`.
            self.registered.check(role, unsafe {
                match conversion {
                    Conversion::Int(function) => function(memory, datatype, count as c_int, file, position, state),
                    Conversion::Count(function) => function(memory, datatype, count as _, file, position, state),
                }
            })
        };
        let mut batch = Batch { elements: cursor.done().elements..cursor.done().elements, file: 0..0 };
        for run in cursor.runs_within(file.len() as u64, most) {
            if batch.elements.end - batch.elements.start + run.count > most {
                call(&batch)?;
                (batch.elements.start, batch.file.start) = (batch.elements.end, batch.file.end);
            }
            batch.elements.end += run.count;
            batch.file.end += run.file_len();
        }
        if !batch.elements.is_empty() {
            call(&batch)?;
        }
        Ok(())
    }
}
