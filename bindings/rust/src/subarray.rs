//! The datatype constructor that file views need most, and rsmpi lacks.

use std::ffi::c_int;

use adio_core::{Error, ErrorKind, Result};
use adio_engine::ffi;
use mpi::datatype::{UncommittedUserDatatype, UserDatatype};
use mpi::traits::{AsRaw, Equivalence, FromRaw};

use crate::thread_level;

/// The datatype of a `block` that begins at `start` in an `array` of `T`, whose last index varies fastest.
///
/// It serves as a [filetype](crate::File::view_through), and to select a [`Part`](crate::Part) of a buffer. A block
/// may be empty.
pub fn subarray<T: Equivalence, const N: usize>(
    array: [usize; N],
    block: [usize; N],
    start: [usize; N],
) -> Result<UserDatatype> {
    const { assert!(N > 0, "an array has at least one dimension") };
    thread_level::check()?;
    // MPI would end the program over either fault.
    if (0..N).any(|axis| start[axis].checked_add(block[axis]).is_none_or(|end| end > array[axis])) {
        let cause = format!("a block of {block:?} at {start:?} does not lie within an array of {array:?}");
        return Err(Error::new(ErrorKind::Argument, cause));
    }
    let bytes = array
        .iter()
        .try_fold(size_of::<T>() as i64, |bytes, &side| bytes.checked_mul(c_int::try_from(side).ok()?.into()));
    if bytes.is_none() {
        return Err(Error::new(ErrorKind::Argument, format!("an array of {array:?} is too large for MPI")));
    }

    let element = T::equivalent_datatype();
    if block.contains(&0) {
        return Ok(UserDatatype::contiguous(0, &element));
    }
    let [array, block, start] = [array, block, start].map(|sides| sides.map(|side| side as c_int));
    // SAFETY: the three arrays have `N` entries each, and MPI fills in a datatype that nobody else owns.
    unsafe {
        let mut datatype = ffi::DATATYPE_NULL;
        let code = ffi::PMPI_Type_create_subarray(
            N as c_int,
            array.as_ptr(),
            block.as_ptr(),
            start.as_ptr(),
            ffi::ORDER_C,
            element.as_raw(),
            &mut datatype,
        );
        ffi::check(code, "MPI_Type_create_subarray")?;
        Ok(UncommittedUserDatatype::from_raw(datatype).commit())
    }
}
