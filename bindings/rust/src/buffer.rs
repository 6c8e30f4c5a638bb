//! The program's side of a transfer, and the checks that keep the engine within it.

use adio_core::{Error, ErrorKind, Result};
use adio_engine::datatype::shape_of;
use adio_engine::ffi::MPI_Datatype;
use bytemuck::{AnyBitPattern, NoUninit};
use mpi::traits::Datatype;

/// Elements to write: a slice, an array, a `Vec`, an `Arc<[T]>`, anything else that is `AsRef<[T]>`, or a [`Part`].
pub trait Source<T>: sealed::Source<T> {}
impl<T, B: sealed::Source<T> + ?Sized> Source<T> for B {}

/// Room to read into: anything that is `AsMut<[T]>`, or a [`Part`] of it.
///
/// A file can hold any bytes, so `T` has to be [`AnyBitPattern`]: a number, or a struct of them that derives it.
/// A `bool` can be written, but has to be read as a `u8`:
///
/// ```compile_fail,E0277
/// fn read_flags(view: &adio::View<bool>) {
///     view.read(0, &mut [false; 8]);
/// }
/// ```
pub trait Destination<T>: sealed::Destination<T> {}
impl<T, B: sealed::Destination<T> + ?Sized> Destination<T> for B {}

/// The elements of a buffer that a datatype selects, such as a grid without its ghost cells.
///
/// A call fails if the datatype reaches outside the buffer. A datatype can select any byte, so a part can be written
/// only if its elements have no padding ([`NoUninit`]).
///
/// ```
/// # let universe = adio::mpi::initialize().unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let mut file = adio::File::create(&universe.world(), folder.path().join("grid"))?;
/// let grid: Vec<i32> = (0..16).collect();
/// let interior = adio::subarray::<i32, 2>([4, 4], [2, 2], [1, 1])?;
/// let view = file.view::<i32>(0)?;
/// view.write(0, &adio::Part::new(&grid, &interior))?;
///
/// let mut stored = [0; 4];
/// view.read(0, &mut stored)?;
/// assert_eq!(stored, [5, 6, 9, 10]);
/// # file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Part<B, D> {
    buffer: B,
    datatype: D,
}

impl<B, D: Datatype> Part<B, D> {
    /// What one `datatype`, laid over the start of `buffer`, selects.
    pub fn new(buffer: B, datatype: D) -> Self {
        Self { buffer, datatype }
    }

    /// The whole buffer.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

/// The memory that a buffer lends for as long as it is borrowed.
pub struct Memory {
    pub(crate) base: *mut u8,
    elements: usize,
    element_size: usize,
    selection: Option<MPI_Datatype>,
}

impl Memory {
    fn of<T>(slice: *const [T], selection: Option<MPI_Datatype>) -> Self {
        Self { base: slice.cast_mut().cast(), elements: slice.len(), element_size: size_of::<T>(), selection }
    }

    /// The count and datatype for the engine, once they are known to stay within the memory.
    ///
    /// # Safety
    /// This thread may call MPI, the buffer is still borrowed, and `element` is the live datatype of its elements.
    pub(crate) unsafe fn describe(&self, element: MPI_Datatype) -> Result<(i64, MPI_Datatype)> {
        let datatype = self.selection.unwrap_or(element);
        // SAFETY: either datatype is alive, by the caller's word.
        let shape = unsafe { shape_of(datatype) }?;
        let (count, room) = match self.selection {
            Some(_) => (1, self.elements * self.element_size),
            None => (self.elements, self.element_size),
        };
        let reach = shape.layout.bounds();
        if shape.layout.size() > 0 && (reach.start < 0 || reach.end > room as i64) {
            let cause = format!("the datatype reaches bytes {reach:?} of a buffer or element of {room} bytes");
            return Err(Error::new(ErrorKind::Buffer, cause));
        }
        if count > 1 && shape.extent != room as i64 {
            let cause = format!("an element has {room} bytes, but its datatype has an extent of {}", shape.extent);
            return Err(Error::new(ErrorKind::Datatype, cause));
        }
        Ok((count as i64, datatype))
    }
}

pub(crate) mod sealed {
    use super::{AnyBitPattern, Datatype, Memory, NoUninit, Part};

    pub trait Source<T> {
        fn memory(&self) -> Memory;
    }

    pub trait Destination<T> {
        fn memory(&mut self) -> Memory;
    }

    impl<T, B: AsRef<[T]> + ?Sized> Source<T> for B {
        fn memory(&self) -> Memory {
            Memory::of(self.as_ref(), None)
        }
    }

    impl<T: AnyBitPattern, B: AsMut<[T]> + ?Sized> Destination<T> for B {
        fn memory(&mut self) -> Memory {
            Memory::of(&raw mut *self.as_mut(), None)
        }
    }

    impl<T: NoUninit, B: AsRef<[T]>, D: Datatype> Source<T> for Part<B, D> {
        fn memory(&self) -> Memory {
            Memory::of(self.buffer.as_ref(), Some(self.datatype.as_raw()))
        }
    }

    impl<T: AnyBitPattern, B: AsMut<[T]>, D: Datatype> Destination<T> for Part<B, D> {
        fn memory(&mut self) -> Memory {
            Memory::of(&raw mut *self.buffer.as_mut(), Some(self.datatype.as_raw()))
        }
    }
}
