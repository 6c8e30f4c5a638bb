//! The host's datatype queries, made safe.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{ManuallyDrop, transmute};
use std::sync::LazyLock;

use adio_core::{Error, ErrorKind, Result};

use crate::ffi::{self, MPI_Aint, MPI_Datatype, check};
use crate::runtime;

const _: () = assert!(size_of::<MPI_Aint>() == size_of::<i64>(), "adio needs 64-bit addresses");

/// A live datatype.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct TypeHandle(MPI_Datatype);

// SAFETY: a handle is only a name, the same in every thread. Its users keep to the program's thread level.
unsafe impl Send for TypeHandle {}
// SAFETY: as above.
unsafe impl Sync for TypeHandle {}

/// Which constructor made a type, and how many arguments of each kind it had.
#[derive(Default)]
struct Envelope {
    combiner: c_int,
    integers: i64,
    addresses: i64,
    counts: i64,
    datatypes: i64,
}

/// The arguments of the call that made a type.
pub struct Contents {
    pub combiner: c_int,
    pub integers: Vec<c_int>,
    pub addresses: Vec<i64>,
    /// Empty unless the call was a large-count form.
    pub counts: Vec<i64>,
    /// They live as long as these contents and the type that was asked do.
    pub datatypes: Vec<TypeHandle>,
    pub references: Vec<Owned>,
}

/// A reference to a type that is ours to free.
#[derive(Debug)]
#[repr(transparent)]
pub struct Owned(TypeHandle);

impl TypeHandle {
    /// Refuses a null type.
    ///
    /// # Safety
    /// MPI is running, and `datatype` is null or stays alive while the handle is in use.
    pub unsafe fn new(datatype: MPI_Datatype) -> Result<Self> {
        if datatype == ffi::DATATYPE_NULL || Self(datatype).id() == 0 {
            return Err(Error::new(ErrorKind::Datatype, "the datatype is null"));
        }
        Ok(Self(datatype))
    }

    pub fn raw(self) -> MPI_Datatype {
        self.0
    }

    /// Tells live types apart.
    pub fn id(self) -> usize {
        self.0.0 as usize
    }

    /// For an error's text.
    pub fn name(self) -> String {
        let (mut name, mut len) = ([0_u8; ffi::MPI_MAX_OBJECT_NAME as usize + 1], 0);
        // SAFETY: the type is alive, and `name` has the room that the standard asks for.
        unsafe { ffi::PMPI_Type_get_name(self.0, name.as_mut_ptr().cast(), &mut len) };
        let name = CStr::from_bytes_until_nul(&name).ok().filter(|name| !name.is_empty());
        name.unwrap_or(c"an unnamed basic type").to_string_lossy().into()
    }

    pub fn size(self) -> Result<u64> {
        let mut size = 0;
        // SAFETY: the type is alive.
        check(unsafe { ffi::PMPI_Type_size_x(self.0, &mut size) }, "MPI_Type_size_x")?;
        u64::try_from(size).map_err(|_| too_large())
    }

    /// The lower bound and the extent.
    pub fn bounds(self) -> Result<(i64, i64)> {
        let (mut lower, mut extent) = (0, 0);
        // SAFETY: the type is alive.
        check(unsafe { ffi::PMPI_Type_get_extent_x(self.0, &mut lower, &mut extent) }, "MPI_Type_get_extent_x")?;
        Ok((lower, extent))
    }

    /// Whether the type is one that can be neither freed nor taken apart.
    pub fn is_predefined(self) -> Result<bool> {
        let combiners =
            [ffi::COMBINER_NAMED, ffi::COMBINER_F90_INTEGER, ffi::COMBINER_F90_REAL, ffi::COMBINER_F90_COMPLEX];
        Ok(combiners.contains(&self.envelope()?.combiner))
    }

    /// A committed copy of a derived type, or a predefined type itself.
    pub fn duplicate(self) -> Result<Owned> {
        if self.is_predefined()? {
            return Ok(Owned(self));
        }
        let mut copy = ffi::DATATYPE_NULL;
        // SAFETY: the type is alive.
        check(unsafe { ffi::PMPI_Type_dup(self.0, &mut copy) }, "MPI_Type_dup")?;
        let mut copy = Owned(Self(copy));
        // SAFETY: the copy is alive.
        check(unsafe { ffi::PMPI_Type_commit(&mut copy.0.0) }, "MPI_Type_commit")?;
        Ok(copy)
    }

    /// A type of no elements of this one, whose contents keep it alive. On Open MPI a duplicate would copy every block.
    pub fn reference(self) -> Result<Owned> {
        let mut empty = ffi::DATATYPE_NULL;
        // SAFETY: the type is alive.
        check(unsafe { ffi::PMPI_Type_contiguous(0, self.0, &mut empty) }, "MPI_Type_contiguous")?;
        Ok(Owned(Self(empty)))
    }

    pub fn contents(self) -> Result<Contents> {
        let envelope = self.envelope()?;
        let mut contents = Contents {
            combiner: envelope.combiner,
            integers: room(envelope.integers)?,
            addresses: room(envelope.addresses)?,
            counts: room(envelope.counts)?,
            datatypes: room(envelope.datatypes)?,
            references: Vec::new(),
        };
        if envelope.combiner == ffi::COMBINER_NAMED {
            return Ok(contents);
        }
        let Contents { integers, addresses, counts, datatypes, .. } = &mut contents;
        // SAFETY: the type is alive, and each list has room for what the envelope announced, which the host fills in.
        let is_lent = unsafe { self.lend_contents(&envelope, integers, addresses, datatypes) };
        // SAFETY: as above.
        unsafe {
            #[cfg(large_count)]
            let mut get = || {
                ffi::PMPI_Type_get_contents_c(
                    self.0,
                    envelope.integers,
                    envelope.addresses,
                    envelope.counts,
                    envelope.datatypes,
                    integers.as_mut_ptr(),
                    addresses.as_mut_ptr().cast(),
                    counts.as_mut_ptr(),
                    datatypes.as_mut_ptr().cast(),
                )
            };
            #[cfg(not(large_count))]
            let mut get = || {
                ffi::PMPI_Type_get_contents(
                    self.0,
                    envelope.integers as c_int,
                    envelope.addresses as c_int,
                    envelope.datatypes as c_int,
                    integers.as_mut_ptr(),
                    addresses.as_mut_ptr().cast(),
                    datatypes.as_mut_ptr().cast(),
                )
            };
            if !is_lent {
                check(get(), "MPI_Type_get_contents")?;
            }
            integers.set_len(envelope.integers as usize);
            addresses.set_len(envelope.addresses as usize);
            counts.set_len(envelope.counts as usize);
            datatypes.set_len(envelope.datatypes as usize);
        }
        if !is_lent {
            contents.references = contents.datatypes.iter().copied().map(Owned).collect();
        }
        Ok(contents)
    }

    /// Open MPI's `MPI_Type_get_contents` copies each old type, so nothing tells that two are the same, and a type that
    /// names one twice at each level unfolds into a tree. The function behind it lends the originals.
    ///
    /// # Safety
    /// Each list has room for what the type's `envelope` announces.
    unsafe fn lend_contents(
        self,
        envelope: &Envelope,
        integers: &mut Vec<c_int>,
        addresses: &mut Vec<i64>,
        datatypes: &mut Vec<Self>,
    ) -> bool {
        type Count<'a> = &'a mut c_int;
        type GetArgs = unsafe extern "C" fn(
            TypeHandle,
            c_int,
            Count,
            *mut c_int,
            Count,
            *mut i64,
            Count,
            *mut TypeHandle,
            Count,
        ) -> c_int;
        const ARGUMENTS: c_int = 1;
        // SAFETY: that is the function's type until Open MPI gains large counts. A null pointer becomes `None`.
        static GET_ARGS: LazyLock<Option<GetArgs>> = LazyLock::new(|| unsafe {
            let address = libc::dlsym(libc::RTLD_DEFAULT, c"ompi_datatype_get_args".as_ptr());
            transmute::<*mut c_void, Option<GetArgs>>(address).filter(|_| cfg!(all(openmpi, not(large_count))))
        });
        let [a, b, c] = &mut [envelope.integers, envelope.addresses, envelope.datatypes].map(|len| len as c_int);
        let (integers, addresses, datatypes) = (integers.as_mut_ptr(), addresses.as_mut_ptr(), datatypes.as_mut_ptr());
        // SAFETY: the type is alive, and the caller answers for the room.
        GET_ARGS
            .is_some_and(|get| unsafe { get(self, ARGUMENTS, a, integers, b, addresses, c, datatypes, &mut 0) } == 0)
    }

    #[cfg(large_count)]
    fn envelope(self) -> Result<Envelope> {
        let mut envelope = Envelope::default();
        let Envelope { combiner, integers, addresses, counts, datatypes } = &mut envelope;
        // SAFETY: the type is alive.
        let code = unsafe { ffi::PMPI_Type_get_envelope_c(self.0, integers, addresses, counts, datatypes, combiner) };
        check(code, "MPI_Type_get_envelope_c").map(|()| envelope)
    }

    #[cfg(not(large_count))]
    fn envelope(self) -> Result<Envelope> {
        let [mut integers, mut addresses, mut datatypes, mut combiner] = [0; 4];
        // SAFETY: the type is alive.
        let code = unsafe {
            ffi::PMPI_Type_get_envelope(self.0, &mut integers, &mut addresses, &mut datatypes, &mut combiner)
        };
        check(code, "MPI_Type_get_envelope")?;
        let [integers, addresses, datatypes] = [integers, addresses, datatypes].map(i64::from);
        Ok(Envelope { combiner, integers, addresses, counts: 0, datatypes })
    }
}

impl Owned {
    pub fn handle(&self) -> TypeHandle {
        self.0
    }

    /// Passes the duty to free the type on to the caller.
    pub fn into_raw(self) -> MPI_Datatype {
        ManuallyDrop::new(self).0.0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !runtime::is_finalized() && matches!(self.0.is_predefined(), Ok(false)) {
            // SAFETY: MPI is running, and this reference has kept the type alive.
            unsafe { ffi::PMPI_Type_free(&mut self.0.0) };
        }
    }
}

fn room<T>(len: i64) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(len as usize)
        .map_err(|_| Error::new(ErrorKind::NoMemory, format_args!("no memory to decode a datatype of {len} pieces")))?;
    Ok(list)
}

pub fn too_large() -> Error {
    Error::new(ErrorKind::Datatype, "the datatype's size or offsets overflow 63 bits")
}
