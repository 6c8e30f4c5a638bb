//! Making datatypes, and asking the host about them.

use std::ffi::c_int;

use adio_core::Result;
use adio_core::layout::Shape;
use adio_engine::datatype;
use adio_engine::ffi::{self, MPI_Aint, MPI_Datatype};
use adio_engine::representation::{Converter, Representation};

/// A committed datatype. A derived one is freed when dropped.
pub struct Type {
    pub raw: MPI_Datatype,
    is_derived: bool,
}

// SAFETY: the tests run with MPI_THREAD_MULTIPLE.
unsafe impl Sync for Type {}

impl Type {
    pub fn predefined(raw: MPI_Datatype) -> Self {
        Self { raw, is_derived: false }
    }

    pub fn derived(construct: impl FnOnce(*mut MPI_Datatype) -> c_int) -> Self {
        let mut raw = ffi::DATATYPE_NULL;
        assert_eq!(construct(&mut raw), 0);
        assert_eq!(unsafe { ffi::MPI_Type_commit(&mut raw) }, 0);
        Self { raw, is_derived: true }
    }

    pub fn vector(count: c_int, length: c_int, stride: c_int, old: MPI_Datatype) -> Self {
        Self::derived(|new| unsafe { ffi::MPI_Type_vector(count, length, stride, old, new) })
    }

    /// One element of each type, at the given byte.
    pub fn record(fields: &[(MPI_Aint, MPI_Datatype)]) -> Self {
        let (offsets, types): (Vec<_>, Vec<_>) = fields.iter().copied().unzip();
        let lengths = vec![1; fields.len()];
        Self::derived(|new| unsafe {
            ffi::MPI_Type_create_struct(fields.len() as c_int, lengths.as_ptr(), offsets.as_ptr(), types.as_ptr(), new)
        })
    }

    pub fn size(&self) -> usize {
        let mut size = 0;
        unsafe { ffi::MPI_Type_size_x(self.raw, &mut size) };
        size as usize
    }

    /// The lower bound and the extent.
    pub fn bounds(&self) -> (i64, i64) {
        let (mut lower, mut extent) = (0, 0);
        unsafe { ffi::MPI_Type_get_extent_x(self.raw, &mut lower, &mut extent) };
        (lower, extent)
    }

    /// What `MPI_Pack` makes of `count` elements at `base`.
    pub unsafe fn pack(&self, base: *const u8, count: usize) -> Vec<u8> {
        let (mut packed, mut position) = (vec![0_u8; count * self.size()], 0);
        let (into, len) = (packed.as_mut_ptr().cast(), packed.len() as c_int);
        unsafe { ffi::MPI_Pack(base.cast(), count as c_int, self.raw, into, len, &mut position, ffi::COMM_SELF) };
        assert_eq!(position, len);
        packed
    }

    pub fn shape(&self) -> Result<Shape> {
        unsafe { datatype::shape_of(self.raw) }
    }

    pub fn shape_in(&self, representation: &str) -> Result<Shape> {
        unsafe { Representation::named(representation)?.shape_of(self.raw) }
    }

    pub unsafe fn converter<T>(&self, representation: &str, base: *const T, count: usize) -> Result<Converter> {
        unsafe { Representation::named(representation)?.converter(base.cast_mut().cast(), count as u64, self.raw) }
    }
}

impl Drop for Type {
    fn drop(&mut self) {
        if self.is_derived {
            unsafe { ffi::MPI_Type_free(&mut self.raw) };
        }
    }
}

pub fn encoded(converter: &Converter) -> Result<Vec<u8>> {
    let mut file = vec![0xee; converter.file_len() as usize];
    converter.encode(&mut file).map(|()| file)
}

pub fn runs(shape: &Shape) -> Vec<(i64, u64)> {
    shape.layout.runs().collect()
}
