//! Data representations: how large each basic type is in a file, and how its bytes get there.

mod data;
mod extended;
mod external32;
mod registered;
mod scalar;

use std::sync::Arc;

use adio_core::layout::Shape;
use adio_core::{Error, ErrorKind, Result};
pub(crate) use data::Cursor;
use data::Data;
use parking_lot::RwLock;
pub use registered::{Conversion, Conversions};
use registered::{Registered, UserConverter};

use crate::datatype::{self, Basic, TypeHandle};
use crate::ffi::{MPI_Datatype, MPI_MAX_DATAREP_STRING};

/// The representation of a file view.
#[derive(Clone, Debug, Default)]
pub struct Representation(RepresentationKind);

#[derive(Clone, Debug, Default)]
enum RepresentationKind {
    #[default]
    Native,
    /// The same bytes as native.
    Internal,
    External32,
    Registered(Arc<Registered>),
}

static REGISTERED: RwLock<Vec<Representation>> = RwLock::new(Vec::new());

impl Representation {
    /// One of the standard's three, in either case, or one that was registered.
    pub fn named(name: &str) -> Result<Self> {
        Self::find(name, &REGISTERED.read()).ok_or_else(|| {
            let cause =
                format_args!("the data representation {name:?} is not native, internal, external32 or registered");
            Error::new(ErrorKind::UnsupportedRepresentation, cause)
        })
    }

    /// Adds a representation for the rest of the process's life, as `MPI_Register_datarep` does.
    ///
    /// # Safety
    /// The functions do what the standard asks of them, on any of the program's threads.
    pub unsafe fn register(name: &str, conversions: Conversions) -> Result<()> {
        if name.is_empty() || name.len() >= MPI_MAX_DATAREP_STRING as usize {
            let cause = format_args!("a data representation's name takes 1 to {} bytes", MPI_MAX_DATAREP_STRING - 1);
            return Err(Error::new(ErrorKind::Argument, cause));
        }
        let mut registered = REGISTERED.write();
        if Self::find(name, &registered).is_some() {
            let cause = format_args!("the data representation {name:?} exists already");
            return Err(Error::new(ErrorKind::DuplicateRepresentation, cause));
        }
        // SAFETY: the caller's promise.
        registered.push(Self(RepresentationKind::Registered(Arc::new(unsafe { Registered::new(name, conversions) }?))));
        Ok(())
    }

    /// The name, as `MPI_File_get_view` returns it.
    pub fn name(&self) -> &str {
        match &self.0 {
            RepresentationKind::Native => "native",
            RepresentationKind::Internal => "internal",
            RepresentationKind::External32 => "external32",
            RepresentationKind::Registered(registered) => registered.name(),
        }
    }

    /// Whether data must pass through a [`Converter`].
    pub fn converts(&self) -> bool {
        !matches!(self.0, RepresentationKind::Native | RepresentationKind::Internal)
    }

    /// Where the data of `datatype` lies in a file.
    ///
    /// # Safety
    /// As for [`datatype::shape_of`].
    pub unsafe fn shape_of(&self, datatype: MPI_Datatype) -> Result<Shape> {
        if !self.converts() {
            // SAFETY: the caller's promise.
            return unsafe { datatype::shape_of(datatype) };
        }
        // SAFETY: the caller's promise.
        datatype::shape_in_file(unsafe { TypeHandle::new(datatype) }?, |basic| self.size_of(basic))
    }

    /// Prepares to convert `count` elements of `datatype` at `base`.
    ///
    /// # Safety
    /// As for [`datatype::shape_of`]. The elements stay readable for [`Converter::encode`] and writable for
    /// [`Converter::decode`].
    pub unsafe fn converter(&self, base: *mut u8, count: u64, datatype: MPI_Datatype) -> Result<Converter> {
        // SAFETY: the caller's promise.
        let data = unsafe { Data::new(base, count, datatype, |basic| self.size_of(basic)) }?;
        let method = match &self.0 {
            RepresentationKind::Native | RepresentationKind::Internal => Method::Copy,
            RepresentationKind::External32 => Method::External32,
            RepresentationKind::Registered(registered) => {
                // SAFETY: the caller's promise.
                Method::User(unsafe { UserConverter::new(registered, base, datatype) }?)
            }
        };
        Ok(Converter { data, method })
    }

    fn find(name: &str, registered: &[Self]) -> Option<Self> {
        let mut standard = [RepresentationKind::Native, RepresentationKind::Internal, RepresentationKind::External32]
            .into_iter()
            .map(Self);
        let standard = standard.find(|known| known.name().eq_ignore_ascii_case(name));
        standard.or_else(|| registered.iter().find(|known| known.name() == name).cloned())
    }

    fn size_of(&self, basic: &Basic) -> Result<u64> {
        match &self.0 {
            RepresentationKind::Native | RepresentationKind::Internal => Ok(basic.size),
            RepresentationKind::External32 => external32::size_of(basic),
            RepresentationKind::Registered(registered) => registered.size_of(basic),
        }
    }
}

/// Converts the data of one read or write. It outlives the program's `MPI_Type_free`.
///
/// It may call MPI and the user's functions, even when dropped, so it is not for worker threads.
pub struct Converter {
    data: Data,
    method: Method,
}

enum Method {
    Copy,
    External32,
    User(UserConverter),
}

impl Converter {
    /// The number of bytes that the data takes in the file.
    pub fn file_len(&self) -> u64 {
        self.data.file_len
    }

    /// Fills `into`, which has [`file_len`](Self::file_len) bytes, from the program's memory.
    pub fn encode(&self, into: &mut [u8]) -> Result<()> {
        assert_eq!(into.len() as u64, self.data.file_len, "the room for converted data has the wrong size");
        self.encode_next(&mut self.start(), into)
    }

    /// Delivers the whole basic elements in `from`, which may be short, and returns their bytes in memory.
    pub fn decode(&self, from: &[u8]) -> Result<u64> {
        let mut cursor = self.start();
        self.decode_next(&mut cursor, from).map(|()| cursor.done().memory)
    }

    pub(crate) fn start(&self) -> Cursor<'_> {
        self.data.start()
    }

    pub(crate) fn largest_element(&self) -> u64 {
        self.data.largest_element()
    }

    /// Moves `cursor` over as many elements as fit `into`.
    pub(crate) fn encode_next(&self, cursor: &mut Cursor<'_>, into: &mut [u8]) -> Result<()> {
        match &self.method {
            Method::Copy => self.data.copy_out(cursor, into),
            Method::External32 => external32::encode(&self.data, cursor, into),
            Method::User(user) => user.encode(&self.data, cursor, into),
        }
    }

    /// Moves `cursor` over the whole elements in `from`.
    pub(crate) fn decode_next(&self, cursor: &mut Cursor<'_>, from: &[u8]) -> Result<()> {
        match &self.method {
            Method::Copy => self.data.copy_in(cursor, from),
            Method::External32 => external32::decode(&self.data, cursor, from),
            Method::User(user) => user.decode(&self.data, cursor, from),
        }
    }
}
