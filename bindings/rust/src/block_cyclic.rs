//! Arrays whose blocks are dealt to the ranks.

use std::array::from_fn;
use std::ffi::c_int;

use adio_core::{Error, ErrorKind, Result};
use adio_engine::ffi;
use mpi::datatype::UserDatatype;
use mpi::traits::Equivalence;

use crate::subarray::{Order, part_of_array};

/// One rank's share of an array whose blocks are dealt round a grid of ranks, as in ScaLAPACK and `MPI_Type_create_darray`.
///
/// The share is a smaller array of its own: [`shape`](Self::shape) gives its sides, and [`indices`](Self::indices)
/// where its elements lie in the whole.
///
/// ```
/// use adio::{BlockCyclic, Order};
/// # let universe = adio::mpi::initialize().unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let mut file = adio::File::create(&universe.world(), folder.path().join("matrix"))?;
///
/// // Of a 5 × 9 matrix in blocks of 2 × 2, what rank 1 has in a grid of 2 × 3.
/// let share = BlockCyclic::new([5, 9], [2, 2], [2, 3], 1)?;
/// assert_eq!(share.shape(), [3, 3]);
/// assert!(share.indices(0).eq([0, 1, 4]) && share.indices(1).eq([2, 3, 8]));
///
/// let by_columns = share.indices(1).flat_map(|column| share.indices(0).map(move |row| (10 * row + column) as f64));
/// let mut view = file.view_through::<f64>(0, &share.datatype::<f64>(Order::Fortran)?)?;
/// view.write_all(0, &Vec::from_iter(by_columns))?;
/// # file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockCyclic<const N: usize> {
    array: [usize; N],
    /// From 1 to the array's side.
    block: [usize; N],
    grid: [usize; N],
    /// The rank's place in the grid.
    place: [usize; N],
}

impl<const N: usize> BlockCyclic<N> {
    /// The share of `rank` in an `array` that is cut into blocks with the sides `block`; the last may be smaller.
    ///
    /// `grid` has the number of ranks along each axis, and 1 for an axis that is not distributed. Ranks are numbered
    /// with the last axis varying fastest, as in a Cartesian communicator. A block side of `array.div_ceil(grid)` gives
    /// each rank one block. A share may be empty.
    pub fn new(array: [usize; N], block: [usize; N], grid: [usize; N], rank: usize) -> Result<Self> {
        let refuse = |cause: String| Err(Error::new(ErrorKind::Argument, cause));
        if block.contains(&0) {
            return refuse(format!("a block of {block:?} has no elements"));
        }
        let ranks = grid.iter().try_fold(1, |ranks: c_int, &side| ranks.checked_mul(side.try_into().ok()?));
        if ranks.is_none_or(|ranks| rank >= ranks as usize) {
            return refuse(format!("MPI has no rank {rank} in a grid of {grid:?}"));
        }
        let block = from_fn(|axis| block[axis].min(array[axis].max(1)));
        let place = from_fn(|axis| rank / grid[axis + 1..].iter().product::<usize>() % grid[axis]);
        // MPI counts in `int` up to the end of the last round of blocks.
        let last_round_end = |axis: usize| block[axis].checked_mul(grid[axis])?.checked_add(array[axis]);
        if (0..N).any(|axis| last_round_end(axis).is_none_or(|end| end > c_int::MAX as usize)) {
            return refuse(format!("an array of {array:?} in blocks of {block:?} on {grid:?} is too large for MPI"));
        }
        Ok(Self { array, block, grid, place })
    }

    /// The sides of the share.
    pub fn shape(&self) -> [usize; N] {
        from_fn(|axis| {
            let (side, block, round) = (self.array[axis], self.block[axis], self.block[axis] * self.grid[axis]);
            side / round * block + (side % round).saturating_sub(self.place[axis] * block).min(block)
        })
    }

    /// For each index of the share along `axis`, the index in the whole array.
    ///
    /// # Panics
    /// If the array has no such axis.
    pub fn indices(&self, axis: usize) -> impl ExactSizeIterator<Item = usize> + Clone + use<N> {
        let (block, ranks, place) = (self.block[axis], self.grid[axis], self.place[axis]);
        (0..self.shape()[axis]).map(move |index| (index / block * ranks + place) * block + index % block)
    }

    /// The [filetype](crate::File::view_through) that selects the share from an array of `T` in that `order`. The view
    /// then has the share's elements in the same order, and after them those of the next such array in the file.
    pub fn datatype<T: Equivalence>(&self, order: Order) -> Result<UserDatatype> {
        let rank = (0..N).fold(0, |rank, axis| rank * self.grid[axis] + self.place[axis]) as c_int;
        let (ranks, kinds) = (self.grid.iter().product::<usize>() as c_int, [ffi::DISTRIBUTE_CYCLIC; N]);
        let sides = [self.array, self.block, self.grid].map(|sides| sides.map(|side| side as c_int));
        let ([array, block, grid], kinds) = (sides.each_ref().map(|sides| sides.as_ptr()), kinds.as_ptr());
        let (axes, order) = (N as c_int, order.as_raw());
        // SAFETY: the four arrays have `N` entries each, and the call makes a new datatype.
        unsafe {
            part_of_array::<T, N>(self.array, self.shape(), "MPI_Type_create_darray", |element, datatype| {
                ffi::PMPI_Type_create_darray(ranks, rank, axes, array, kinds, block, grid, order, element, datatype)
            })
        }
    }
}
