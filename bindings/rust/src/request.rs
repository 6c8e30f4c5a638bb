//! Operations in flight, and the buffers that they own.

use std::fmt;
use std::ptr::NonNull;

use adio_core::Result;
use adio_engine::progress::wait_for;

use crate::buffer::Memory;
use crate::{Destination, Source, thread_level};

/// A read or write that goes on in the background, whether or not the program makes any call.
///
/// It owns its buffer, so nothing can touch that too early. Dropping a request waits for it;
/// [`mem::forget`](std::mem::forget) leaks the buffer and lets the transfer go on. Either way, an error that
/// [`wait`](Self::wait) or [`test`](Self::test) never returned comes back from the file's next sync or close.
/// A request stays on the thread that started it. Within a [`scope`](crate::scope()), its buffer may be a reference.
///
/// ```
/// # let universe = adio::mpi::initialize().unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let mut file = adio::File::create(&universe.world(), folder.path().join("state"))?;
/// let mut view = file.view::<u64>(0)?;
/// let writing = view.iwrite_all(0, vec![7; 1000])?;
/// while writing.test()?.is_none() {
///     // Compute.
/// }
/// let mut buffer = writing.into_buffer();
///
/// buffer.fill(0);
/// let reading = view.iread(600, buffer)?;
/// assert_eq!(reading.wait()?, 400);
/// assert_eq!(reading.into_buffer()[..400], [7; 400]);
/// # file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
#[must_use = "dropping a request waits for it"]
pub struct Request<B> {
    pub(crate) transfer: adio_engine::Request,
    /// `None` once taken back.
    buffer: Option<Lent<B>>,
    element_size: u64,
}

impl<B> Request<B> {
    pub(crate) fn new(transfer: adio_engine::Request, buffer: Lent<B>, element_size: u64) -> Self {
        Self { transfer, buffer: Some(buffer), element_size }
    }

    /// Waits for the transfer, and returns the number of elements moved.
    pub fn wait(&self) -> Result<usize> {
        thread_level::check()?;
        Ok(whole_elements(self.transfer.wait()?, self.element_size))
    }

    /// The number of elements moved, or `None` while the transfer goes on. Never blocks.
    pub fn test(&self) -> Result<Option<usize>> {
        thread_level::check()?;
        Ok(self.transfer.test().transpose()?.map(|bytes| whole_elements(bytes, self.element_size)))
    }

    /// Waits for the transfer and gives the buffer back, also after a failure: [`wait`](Self::wait) tells which it was.
    pub fn into_buffer(mut self) -> B {
        self.take_back().expect("only the end of a request takes its buffer")
    }

    fn take_back(&mut self) -> Option<B> {
        let buffer = self.buffer.take()?;
        await_release(&self.transfer, || {});
        // SAFETY: the transfer has ended, and nobody is left to ask for a read's conversion.
        Some(unsafe { buffer.take_back() })
    }
}

/// Waits until `transfer` has let go of its buffer, and calls `meanwhile` every so often.
pub fn await_release(transfer: &adio_engine::Request, mut meanwhile: impl FnMut()) {
    if mpi::is_finalized() {
        drop(transfer.ticket().wait());
    } else if transfer.peek().is_none() {
        let _blocked = transfer.time_blocked();
        drop(wait_for(|| {
            meanwhile();
            transfer.peek()
        }));
    }
}

impl<B> Drop for Request<B> {
    fn drop(&mut self) {
        // The transfer may wait for ranks that wait for this one, and a panic has to get out.
        if !std::thread::panicking() {
            self.take_back();
        }
    }
}

impl<B> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").finish_non_exhaustive()
    }
}

/// A [flush](crate::File::flush_range) that goes on in the background, also once this is dropped.
pub struct Flush(pub(crate) Option<adio_engine::Request>);

impl Flush {
    /// Waits until the range is in the global file.
    pub fn wait(&self) -> Result<()> {
        thread_level::check()?;
        self.0.as_ref().map_or(Ok(()), |flush| flush.wait().map(drop))
    }

    /// Whether the range is in the global file. Never blocks.
    pub fn test(&self) -> Result<bool> {
        thread_level::check()?;
        self.0.as_ref().map_or(Ok(true), |flush| Ok(flush.test().transpose()?.is_some()))
    }
}

impl fmt::Debug for Flush {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flush").finish_non_exhaustive()
    }
}

/// A [prefetch](crate::File::prefetch_range) that goes on in the background, also once this is dropped.
pub struct Prefetch(pub(crate) Flush);

impl Prefetch {
    pub(crate) fn new(request: Option<adio_engine::Request>) -> Self {
        Self(Flush(request))
    }

    /// Waits until the node's cache holds as much of the range as it has room for.
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    /// Whether it does. Never blocks.
    pub fn test(&self) -> Result<bool> {
        self.0.test()
    }
}

impl fmt::Debug for Prefetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prefetch").finish_non_exhaustive()
    }
}

pub fn whole_elements(bytes: u64, element_size: u64) -> usize {
    bytes.checked_div(element_size).unwrap_or(0) as usize
}

/// A buffer that is borrowed for good: it stays where it is, untouched, and leaks unless it is taken back.
pub struct Lent<B> {
    buffer: NonNull<B>,
    memory: Memory,
}

impl<B> Lent<B> {
    pub fn source<T>(buffer: B) -> Self
    where
        B: Source<T>,
    {
        Self::new(buffer, |buffer| B::memory(buffer))
    }

    pub fn destination<T>(buffer: B) -> Self
    where
        B: Destination<T>,
    {
        Self::new(buffer, B::memory)
    }

    fn new(buffer: B, lend: impl FnOnce(&mut B) -> Memory) -> Self {
        let mut buffer = NonNull::from(Box::leak(Box::new(buffer)));
        // SAFETY: this is the only pointer to the box, and is not used again before `take_back`.
        Self { buffer, memory: lend(unsafe { buffer.as_mut() }) }
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// # Safety
    /// Nothing uses the memory any more.
    pub unsafe fn take_back(self) -> B {
        // SAFETY: the pointer came from a box, whose loan has ended.
        *unsafe { Box::from_raw(self.buffer.as_ptr()) }
    }
}
