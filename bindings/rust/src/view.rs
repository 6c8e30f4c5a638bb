//! Reading and writing through a typed view.

use std::fmt;
use std::io::SeekFrom;
use std::marker::PhantomData;

use adio_core::Direction::{self, Read, Write};
use adio_core::{Error, ErrorKind, Result};
use adio_engine::datatype::shape_of;
use adio_engine::{Call, Displacement, Whence};
use mpi::traits::{AsRaw, Datatype, Equivalence};

use crate::buffer::Memory;
use crate::request::{Lent, whole_elements};
use crate::{Destination, File, Request, Source, signed};

/// Where in a view a transfer starts. A plain number means [`At`](Self::At).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// After this many of the view's elements.
    At(u64),
    /// At this rank's own file pointer, which moves past the elements.
    Next,
    /// At the file pointer that all ranks share, which needs the same view on all. In a collective call the ranks go
    /// in order; MPI has no nonblocking form of that.
    Shared,
}

impl From<u64> for Position {
    fn from(element: u64) -> Self {
        Self::At(element)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Coordination {
    Independent,
    Collective,
}
use Coordination::{Collective, Independent};

impl File {
    /// Sees all of the file from byte `displacement` on as elements of type `T`. Collective.
    pub fn view<T: Equivalence>(&mut self, displacement: u64) -> Result<View<'_, T>> {
        self.engine()?;
        self.view_through(displacement, &T::equivalent_datatype())
    }

    /// Sees only the elements that `filetype` selects, repeated end to end from byte `displacement` on. Collective;
    /// each rank gives its own `filetype`, built from `T` by [`subarray`](crate::subarray()),
    /// [`BlockCyclic`](crate::BlockCyclic) or rsmpi's constructors.
    pub fn view_through<T: Equivalence>(&mut self, displacement: u64, filetype: &impl Datatype) -> Result<View<'_, T>> {
        let engine = self.engine()?;
        let (displacement, element) = (Displacement::Bytes(signed(displacement)), T::equivalent_datatype());
        // SAFETY: both datatypes are alive for the call, and the engine keeps what it needs of them.
        unsafe { engine.set_view(displacement, element.as_raw(), filetype.as_raw(), self.representation, &[]) }?;
        if self.appends {
            engine.seek_past_all_writes()?;
        }
        Ok(View::new(self))
    }
}

/// The elements of a [`File`] that this rank sees, as one sequence of `T`. Both file pointers start at 0, unless the
/// file was opened to [`append`](crate::OpenOptions::append).
///
/// | | Independent | Collective |
/// |---|---|---|
/// | Blocking | [`read`](Self::read), [`write`](Self::write) | [`read_all`](Self::read_all), [`write_all`](Self::write_all) |
/// | Nonblocking | [`iread`](Self::iread), [`iwrite`](Self::iwrite) | [`iread_all`](Self::iread_all), [`iwrite_all`](Self::iwrite_all) |
///
/// Each gives the number of whole elements moved, which falls short only where a read meets the end of the file.
/// The nonblocking calls take their buffer over; those of a [`Scope`](crate::Scope) borrow it.
///
/// ```
/// use adio::Position::Next;
/// # let universe = adio::mpi::initialize().unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let mut file = adio::File::create(&universe.world(), folder.path().join("series"))?;
///
/// file.view::<u8>(0)?.write(0, b"v1\r\n")?;
/// let samples = file.view::<f32>(4)?;
/// samples.write(Next, &[1.0, 2.0])?;
/// samples.write(Next, &[3.0])?;
///
/// let mut tail = [0.0; 4];
/// assert_eq!(samples.read(1, &mut tail)?, 2);
/// assert_eq!(tail[..2], [2.0, 3.0]);
/// # file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
pub struct View<'file, T> {
    file: &'file mut File,
    element: PhantomData<fn(T) -> T>,
}

impl<'file, T: Equivalence> View<'file, T> {
    pub(crate) fn new(file: &'file mut File) -> Self {
        Self { file, element: PhantomData }
    }

    /// Reads on this rank alone.
    pub fn read(&self, at: impl Into<Position>, into: &mut (impl Destination<T> + ?Sized)) -> Result<usize> {
        // SAFETY: `into` stays borrowed, exclusively, and takes any bytes.
        unsafe { self.transfer(Read, Independent, at.into(), into.memory()) }
    }

    /// Writes on this rank alone.
    pub fn write(&self, at: impl Into<Position>, from: &(impl Source<T> + ?Sized)) -> Result<usize> {
        // SAFETY: `from` stays borrowed.
        unsafe { self.transfer(Write, Independent, at.into(), from.memory()) }
    }

    /// Reads on all ranks together. A rank that wants nothing gives an empty buffer.
    pub fn read_all(&mut self, at: impl Into<Position>, into: &mut (impl Destination<T> + ?Sized)) -> Result<usize> {
        // SAFETY: as in `read`.
        unsafe { self.transfer(Read, Collective, at.into(), into.memory()) }
    }

    /// Writes on all ranks together. A rank that has nothing gives an empty buffer.
    pub fn write_all(&mut self, at: impl Into<Position>, from: &(impl Source<T> + ?Sized)) -> Result<usize> {
        // SAFETY: as in `write`.
        unsafe { self.transfer(Write, Collective, at.into(), from.memory()) }
    }

    /// Starts a [`read`](Self::read) into a buffer that the request owns.
    pub fn iread<B: Destination<T> + 'static>(&self, at: impl Into<Position>, into: B) -> Result<Request<B>> {
        self.start_owned(Read, Independent, at.into(), Lent::destination(into))
    }

    /// Starts a [`write`](Self::write) from a buffer that the request owns. An `Arc<[T]>` stays readable meanwhile.
    pub fn iwrite<B: Source<T> + 'static>(&self, at: impl Into<Position>, from: B) -> Result<Request<B>> {
        self.start_owned(Write, Independent, at.into(), Lent::source(from))
    }

    /// Starts a [`read_all`](Self::read_all) into a buffer that the request owns.
    pub fn iread_all<B: Destination<T> + 'static>(&mut self, at: impl Into<Position>, into: B) -> Result<Request<B>> {
        self.start_owned(Read, Collective, at.into(), Lent::destination(into))
    }

    /// Starts a [`write_all`](Self::write_all) from a buffer that the request owns.
    pub fn iwrite_all<B: Source<T> + 'static>(&mut self, at: impl Into<Position>, from: B) -> Result<Request<B>> {
        self.start_owned(Write, Collective, at.into(), Lent::source(from))
    }

    /// Moves the pointer behind [`Position::Next`], counting in elements, and returns where it is.
    pub fn seek(&self, to: SeekFrom) -> Result<u64> {
        let (engine, (offset, whence)) = (self.file.engine()?, split(to));
        engine.seek(offset, Ok(whence))?;
        engine.position()
    }

    /// Moves the pointer behind [`Position::Shared`], counting in elements. Collective.
    pub fn seek_shared(&mut self, to: SeekFrom) -> Result<()> {
        let (offset, whence) = split(to);
        self.file.engine()?.seek_shared(offset, Ok(whence))
    }

    /// The byte of the file at which the view's `element` of that number starts.
    pub fn byte_offset(&self, element: u64) -> Result<u64> {
        self.file.engine()?.byte_offset(signed(element))
    }

    /// [`File::sync`], keeping the view.
    pub fn sync(&mut self) -> Result<()> {
        self.file.sync()
    }

    /// The file, for its independent calls.
    pub fn file(&self) -> &File {
        self.file
    }

    /// # Safety
    /// `memory` is lent, in this direction, until the return.
    unsafe fn transfer(&self, direction: Direction, how: Coordination, at: Position, memory: Memory) -> Result<usize> {
        // SAFETY: the call stays within `memory`, and ends before this returns.
        let (bytes, element_size) =
            unsafe { self.call(direction, how, at, &memory, |file, call| file.transfer(call)) }?;
        Ok(whole_elements(bytes, element_size))
    }

    fn start_owned<B: 'static>(
        &self,
        direction: Direction,
        how: Coordination,
        at: Position,
        buffer: Lent<B>,
    ) -> Result<Request<B>> {
        // SAFETY: the buffer borrows nothing.
        unsafe { self.start(direction, how, at, buffer, |_| {}) }
    }

    /// `enlist` gets the transfer before any of the program's code can run, and so before that can panic.
    ///
    /// # Safety
    /// Whatever `buffer` borrows stays borrowed until the transfer has ended, even if the request is forgotten.
    pub(crate) unsafe fn start<B>(
        &self,
        direction: Direction,
        how: Coordination,
        at: Position,
        buffer: Lent<B>,
        enlist: impl FnOnce(&adio_engine::Request),
    ) -> Result<Request<B>> {
        let started = if (how, at) == (Collective, Position::Shared) {
            let cause = "a nonblocking collective call cannot use the shared file pointer";
            Err(Error::new(ErrorKind::Unsupported, cause).at(self.file.path()))
        } else {
            // SAFETY: the call stays within the buffer, which is lent until the request takes it back.
            unsafe { self.call(direction, how, at, buffer.memory(), |file, call| file.start(call).inspect(enlist)) }
        };
        match started {
            Ok((operation, element_size)) => Ok(Request::new(operation, buffer, element_size)),
            Err(error) => {
                // SAFETY: nothing was started.
                drop(unsafe { buffer.take_back() });
                Err(error)
            }
        }
    }

    /// Hands `submit` a call that stays within `memory`. Returns its answer, and the data bytes of an element.
    ///
    /// # Safety
    /// `memory` is still lent.
    unsafe fn call<R>(
        &self,
        direction: Direction,
        how: Coordination,
        at: Position,
        memory: &Memory,
        submit: impl FnOnce(&adio_engine::File, Call) -> Result<R>,
    ) -> Result<(R, u64)> {
        let engine = self.file.engine()?;
        let element = T::equivalent_datatype();
        // SAFETY: `engine` has checked the thread, `element` is alive, and the caller vouches for `memory`.
        let checked =
            unsafe { shape_of(element.as_raw()).and_then(|shape| Ok((memory.describe(element.as_raw())?, shape))) };
        let position = match (at, how) {
            (Position::At(element), _) => adio_engine::Position::At(signed(element)),
            (Position::Next, _) => adio_engine::Position::Individual,
            (Position::Shared, Independent) => adio_engine::Position::Shared,
            (Position::Shared, Collective) => adio_engine::Position::Ordered,
        };
        let collective = how == Collective;
        let submit = |count, datatype| {
            submit(engine, Call { direction, position, collective, base: memory.base, count, datatype })
        };
        match checked {
            Ok(((count, datatype), shape)) => Ok((submit(count, datatype)?, shape.layout.size())),
            Err(error) => {
                // The other ranks must not wait for this one: it takes part with a count that the engine refuses.
                drop(submit(-1, element.as_raw()));
                Err(error.at(self.file.path()))
            }
        }
    }
}

fn split(to: SeekFrom) -> (i64, Whence) {
    match to {
        SeekFrom::Start(offset) => (signed(offset), Whence::Start),
        SeekFrom::Current(offset) => (offset, Whence::Current),
        SeekFrom::End(offset) => (offset, Whence::End),
    }
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View").field("file", &self.file).field("element", &std::any::type_name::<T>()).finish()
    }
}
