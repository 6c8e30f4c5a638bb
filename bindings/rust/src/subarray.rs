//! The datatype constructor that file views need most, and rsmpi lacks.

use std::ffi::c_int;

use adio_core::{Error, ErrorKind, Result};
use adio_engine::ffi;
use mpi::datatype::{UncommittedUserDatatype, UserDatatype};
use mpi::traits::{AsRaw, Equivalence, FromRaw};

use crate::thread_level;

/// How the elements of an array follow each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest: a matrix lies row by row.
    C,
    /// The first index varies fastest: a matrix lies column by column.
    Fortran,
}

impl Order {
    pub(crate) fn as_raw(self) -> c_int {
        match self {
            Self::C => ffi::ORDER_C,
            Self::Fortran => ffi::ORDER_FORTRAN,
        }
    }
}

/// The datatype of a `block` that begins at `start` in an `array` of `T`, whose last index varies fastest.
///
/// It serves as a [filetype](crate::File::view_through), and to select a [`Part`](crate::Part) of a buffer. A block
/// may be empty.
pub fn subarray<T: Equivalence, const N: usize>(
    array: [usize; N],
    block: [usize; N],
    start: [usize; N],
) -> Result<UserDatatype> {
    subarray_in::<T, N>(Order::C, array, block, start)
}

/// [`subarray`] for an array in either `order`. Indices start at 0 in both.
pub fn subarray_in<T: Equivalence, const N: usize>(
    order: Order,
    array: [usize; N],
    block: [usize; N],
    start: [usize; N],
) -> Result<UserDatatype> {
    // MPI would end the program over this.
    if (0..N).any(|axis| start[axis].checked_add(block[axis]).is_none_or(|end| end > array[axis])) {
        let cause = format!("a block of {block:?} at {start:?} does not lie within an array of {array:?}");
        return Err(Error::new(ErrorKind::Argument, cause));
    }
    let construct = |element, datatype: &mut _| {
        let [array, block, start] = [array, block, start].map(|sides| sides.map(|side| side as c_int));
        let [array, block, start] = [&array, &block, &start].map(|sides| sides.as_ptr());
        // SAFETY: the three arrays have `N` entries each.
        unsafe { ffi::PMPI_Type_create_subarray(N as c_int, array, block, start, order.as_raw(), element, datatype) }
    };
    // SAFETY: that call makes a new datatype.
    unsafe { part_of_array::<T, N>(array, block, "MPI_Type_create_subarray", construct) }
}

/// The datatype of a part of `array` that has this `shape`. `construct` is called only if the part has elements and
/// all sides fit in an `int`.
///
/// # Safety
/// Where it succeeds, `construct` has filled in a datatype that nobody else owns.
pub(crate) unsafe fn part_of_array<T: Equivalence, const N: usize>(
    array: [usize; N],
    shape: [usize; N],
    name: &str,
    construct: impl FnOnce(ffi::MPI_Datatype, &mut ffi::MPI_Datatype) -> c_int,
) -> Result<UserDatatype> {
    const { assert!(N > 0, "an array has at least one dimension") };
    thread_level::check()?;
    let bytes = array
        .iter()
        .try_fold(size_of::<T>() as i64, |bytes, &side| bytes.checked_mul(c_int::try_from(side).ok()?.into()));
    if bytes.is_none() {
        return Err(Error::new(ErrorKind::Argument, format!("an array of {array:?} is too large for MPI")));
    }
    let (element, mut datatype) = (T::equivalent_datatype(), ffi::DATATYPE_NULL);
    if shape.contains(&0) {
        return Ok(UserDatatype::contiguous(0, &element));
    }
    ffi::check(construct(element.as_raw(), &mut datatype), name)?;
    // SAFETY: by the caller's word.
    Ok(unsafe { UncommittedUserDatatype::from_raw(datatype) }.commit())
}
