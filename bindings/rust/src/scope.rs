//! Nonblocking calls on borrowed buffers.
//!
//! A request cannot vouch for a borrow, since it may be forgotten. The scope can: the program only ever holds a
//! reference to it, and it waits for every transfer before [`scope`] returns or unwinds.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::time::Instant;

use adio_core::Direction::{self, Read, Write};
use adio_core::{Result, catch_panic, log};
use adio_engine::progress::patience;
use mpi::traits::Equivalence;

use crate::request::{Lent, await_release};
use crate::view::Coordination::{self, Collective, Independent};
use crate::{Destination, Position, Request, Source, View};

/// Runs `body` with a [`Scope`], whose nonblocking calls borrow their buffers, and then waits for all of them.
///
/// ```
/// # let universe = adio::mpi::initialize().unwrap();
/// # let folder = tempfile::tempdir().unwrap();
/// # let mut file = adio::File::create(&universe.world(), folder.path().join("state"))?;
/// let mut view = file.view::<f64>(0)?;
/// let (now, mut next) = (vec![1.0; 1000], vec![0.0; 1000]);
/// adio::scope(|scope| {
///     let writing = scope.iwrite_all(&mut view, 0, &now)?;
///     // A buffer that is being written can still be read.
///     next.iter_mut().zip(&now).for_each(|(next, now)| *next = now / 2.0);
///     writing.wait()
/// })?;
/// # file.close()?;
/// # Ok::<(), adio::Error>(())
/// ```
///
/// A buffer stays borrowed until the scope ends, whatever becomes of its request, unless
/// [`into_buffer`](Request::into_buffer) gives the reference back:
///
/// ```compile_fail,E0506
/// fn overwrite(view: &adio::View<u8>, mut buffer: [u8; 8]) {
///     adio::scope(|scope| {
///         std::mem::forget(scope.iwrite(view, 0, &buffer));
///         buffer[0] = 1;
///     });
/// }
/// ```
///
/// So it has to outlive the scope:
///
/// ```compile_fail,E0597
/// fn too_brief(view: &adio::View<u8>) {
///     adio::scope(|scope| {
///         let mut buffer = [0; 8];
///         std::mem::forget(scope.iread(view, 0, &mut buffer));
///     });
/// }
/// ```
///
/// # Panics
///
/// If `body` panics, the scope waits too, and the panic then goes on. A collective transfer may never end, if the other
/// ranks wait for this one. After the seconds of `ADIO_WATCHDOG`, 300 by default, the process is therefore aborted.
pub fn scope<'env, R>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> R) -> R {
    let transfers = Transfers::default();
    body(&Scope { transfers: &transfers, lifetimes: PhantomData })
}

/// Starts the nonblocking calls of a [`View`] on buffers that live only as long as the [`scope`].
///
/// As with any [`Request`], an error that no wait has returned comes back from the file's next sync or close.
pub struct Scope<'scope, 'env: 'scope> {
    transfers: &'scope Transfers,
    /// Invariant, as in [`std::thread::Scope`]: a shorter `'scope` would admit a shorter borrow.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

impl<'scope> Scope<'scope, '_> {
    /// [`View::iread`].
    pub fn iread<T: Equivalence, B: Destination<T> + 'scope>(
        &self,
        view: &View<'_, T>,
        at: impl Into<Position>,
        into: B,
    ) -> Result<Request<B>> {
        self.start(view, Read, Independent, at.into(), Lent::destination(into))
    }

    /// [`View::iwrite`].
    pub fn iwrite<T: Equivalence, B: Source<T> + 'scope>(
        &self,
        view: &View<'_, T>,
        at: impl Into<Position>,
        from: B,
    ) -> Result<Request<B>> {
        self.start(view, Write, Independent, at.into(), Lent::source(from))
    }

    /// [`View::iread_all`].
    pub fn iread_all<T: Equivalence, B: Destination<T> + 'scope>(
        &self,
        view: &mut View<'_, T>,
        at: impl Into<Position>,
        into: B,
    ) -> Result<Request<B>> {
        self.start(view, Read, Collective, at.into(), Lent::destination(into))
    }

    /// [`View::iwrite_all`].
    pub fn iwrite_all<T: Equivalence, B: Source<T> + 'scope>(
        &self,
        view: &mut View<'_, T>,
        at: impl Into<Position>,
        from: B,
    ) -> Result<Request<B>> {
        self.start(view, Write, Collective, at.into(), Lent::source(from))
    }

    fn start<T: Equivalence, B: 'scope>(
        &self,
        view: &View<'_, T>,
        direction: Direction,
        how: Coordination,
        at: Position,
        buffer: Lent<B>,
    ) -> Result<Request<B>> {
        self.transfers.make_room();
        // SAFETY: the body of `scope` cannot know how long `'scope` is, so its borrows outlast the drop of `transfers`.
        unsafe {
            view.start(direction, how, at, buffer, |transfer| self.transfers.0.borrow_mut().push(transfer.clone()))
        }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

/// Those of a scope that may still use their buffers. Dropping them waits.
#[derive(Default)]
struct Transfers(RefCell<Vec<adio_engine::Request>>);

impl Transfers {
    /// A scope may last for millions of calls. Sweeping only a full list keeps the cost of each constant.
    fn make_room(&self) {
        let mut transfers = self.0.borrow_mut();
        if transfers.len() == transfers.capacity() {
            transfers.retain(|transfer| !transfer.has_released_buffer());
            let survivors = transfers.len();
            transfers.reserve(survivors.max(16));
        }
    }
}

impl Drop for Transfers {
    fn drop(&mut self) {
        let (began, patience) = (Instant::now(), patience().filter(|_| std::thread::panicking()));
        let abort_if_overdue = || {
            if let Some(patience) = patience.filter(|&patience| began.elapsed() > patience) {
                abort(format_args!("it has not ended {patience:?} after a panic"));
            }
        };
        let awaited = catch_panic(|| {
            self.0.get_mut().iter().for_each(|transfer| await_release(transfer, abort_if_overdue));
            Ok(())
        });
        awaited.unwrap_or_else(|error| abort(error));
    }
}

/// To return would hand memory back to the program that a transfer still uses.
fn abort(cause: impl fmt::Display) -> ! {
    log::print(format_args!("aborting, since a transfer still has a borrowed buffer: {cause}"));
    std::process::abort()
}
