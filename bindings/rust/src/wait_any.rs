//! Waiting for the first of several operations.

use adio_core::Result;
use adio_engine::progress::wait_for;

use crate::{Flush, Prefetch, Request, thread_level};

/// What [`wait_any`] takes: a [`Request`], a [`Flush`], a [`Prefetch`], or a reference to one. `&dyn Pending` mixes them.
pub trait Pending: sealed::Pending {}
impl<P: sealed::Pending + ?Sized> Pending for P {}

/// Waits until one of `operations` has ended, and returns its index; `None` if there are none.
///
/// That operation's own `wait` then tells at once how it ended. It stays ended, so take it out before the next call.
/// The operations may be of different files, and the time counts in the statistics of the first.
///
/// ```
/// # let universe = adio::mpi::initialize().unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let mut file = adio::File::create(&universe.world(), folder.path().join("tiles"))?;
/// let view = file.view::<u32>(0)?;
/// view.write(0, &[1; 4000])?;
/// let mut reads = Vec::new();
/// for tile in 0..4 {
///     reads.push(view.iread(1000 * tile, vec![0; 1000])?);
/// }
///
/// let mut sum = 0;
/// while let Some(index) = adio::wait_any(&reads)? {
///     let read = reads.swap_remove(index);
///     let count = read.wait()?;
///     sum += read.into_buffer()[..count].iter().sum::<u32>();
/// }
/// assert_eq!(sum, 4000);
/// # file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
pub fn wait_any(operations: &[impl Pending]) -> Result<Option<usize>> {
    thread_level::check()?;
    let Some(first) = operations.first() else { return Ok(None) };
    let _blocked = first.request().map(adio_engine::Request::time_blocked);
    let has_ended = |request: Option<&adio_engine::Request>| request.is_none_or(|request| request.peek().is_some());
    Ok(Some(wait_for(|| operations.iter().position(|operation| has_ended(operation.request())))))
}

mod sealed {
    use super::{Flush, Prefetch, Request};

    pub trait Pending {
        /// `None` if there was nothing to do.
        fn request(&self) -> Option<&adio_engine::Request>;
    }

    impl<B> Pending for Request<B> {
        fn request(&self) -> Option<&adio_engine::Request> {
            Some(&self.transfer)
        }
    }

    impl Pending for Flush {
        fn request(&self) -> Option<&adio_engine::Request> {
            self.0.as_ref()
        }
    }

    impl Pending for Prefetch {
        fn request(&self) -> Option<&adio_engine::Request> {
            self.0.request()
        }
    }

    impl<P: Pending + ?Sized> Pending for &P {
        fn request(&self) -> Option<&adio_engine::Request> {
            P::request(self)
        }
    }
}
