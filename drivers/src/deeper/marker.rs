//! Keeps the global file marked for as long as the journal has pending records.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use adio_cache::{DriverMark, now};
use adio_core::{Error, ErrorKind, Result};

use super::journal::{Journal, Role, State, Turn};

pub(super) struct Marker {
    journal: Arc<Journal>,
    pub(super) mark: DriverMark,
    /// This open's close has returned.
    is_closed: AtomicBool,
    has_left: AtomicBool,
    is_overtaken: AtomicBool,
}

impl Marker {
    pub(super) fn new(journal: Arc<Journal>, mark: DriverMark) -> Self {
        Self { journal, mark, is_closed: false.into(), has_left: false.into(), is_overtaken: false.into() }
    }

    /// Makes sure that the file has a mark for the next record.
    pub(super) fn set(&self) -> Result<()> {
        self.in_turn(|state| if state.is_marked { Ok(()) } else { self.set_anew(&state) })
    }

    /// Removes the mark, unless records are pending.
    pub(super) fn clear(&self) -> Result<()> {
        self.in_turn(|state| self.clear_if_clean(&state))
    }

    /// Shows that the cache is alive, unless another member just has. A mark that has lost its use goes instead.
    pub(super) fn renew(&self) -> Result<()> {
        self.in_turn(|state| match state.is_dirty() {
            _ if now().abs_diff(state.renewed) < self.mark.period().as_nanos() as u64 * 3 / 4 => Ok(()),
            true => self.show_life(&state),
            false => self.clear_if_clean(&state),
        })
    }

    /// From now on, other opens wait for the flush.
    pub(super) fn close(&self) -> Result<()> {
        self.is_closed.store(true, SeqCst);
        self.journal.set_role(Role::Closer, true)?;
        self.in_turn(|state| if state.is_dirty() { self.show_life(&state) } else { Ok(()) })
    }

    /// Ends this open's renewals. If it `is_last` to write, nobody is at work on what is still pending.
    pub(super) fn leave(&self, is_last: bool) -> Result<()> {
        self.in_turn(|state| {
            self.has_left.store(true, SeqCst);
            self.journal.set_role(Role::Closer, false)?;
            match state.is_dirty() {
                true if is_last => {
                    self.mark.leave(state.token).map_err(|cause| Error::system("renew the file's mark", cause))
                }
                _ => self.clear_if_clean(&state),
            }
        })
    }

    /// Fails once somebody has taken a closed file over, whose new data a flush would overwrite.
    pub(super) fn check_held(&self) -> Result<()> {
        match self.is_overtaken.load(SeqCst) {
            true => Err(Error::new(ErrorKind::Io, "cannot flush: another writer has taken the file over")),
            false => Ok(()),
        }
    }

    fn in_turn(&self, work: impl FnOnce(State) -> Result<()>) -> Result<()> {
        self.journal
            .in_turn(Turn::Mark, || if self.has_left.load(SeqCst) { Ok(()) } else { work(self.journal.state()?) })
    }

    fn set_anew(&self, state: &State) -> Result<()> {
        let skew = self.unless_deleted(self.mark.set(state.token), "mark the file")?;
        self.journal.update(|state| (state.is_marked, state.renewed, state.skew) = (true, now(), skew)).map(drop)
    }

    fn show_life(&self, state: &State) -> Result<()> {
        let is_closed = self.is_closed.load(SeqCst);
        let renewed = self.mark.renew(state.token, state.skew, is_closed || self.journal.has_other(Role::Closer));
        if self.unless_deleted(renewed, "renew the file's mark")? || self.mark.is_file_deleted() {
            return self.journal.update(|state| state.renewed = now()).map(drop);
        }
        // Somebody has taken this cache for dead. While it has the file open, it has as much right to write.
        self.is_overtaken.store(is_closed, SeqCst);
        if is_closed { Ok(()) } else { self.set_anew(state) }
    }

    fn clear_if_clean(&self, before: &State) -> Result<()> {
        if !before.is_marked || self.journal.update(|state| state.is_marked = state.is_dirty())?.is_marked {
            return Ok(());
        }
        self.unless_deleted(self.mark.retire(before.token), "remove the cache's mark from the file").or_else(|error| {
            // So that the next call tries again.
            self.journal.update(|state| state.is_marked = true).and(Err(error))
        })
    }

    /// Nobody will open a file that has no name.
    fn unless_deleted<T: Default>(&self, outcome: std::io::Result<T>, action: &str) -> Result<T> {
        outcome.or_else(
            |cause| if self.mark.is_file_deleted() { Ok(T::default()) } else { Err(Error::system(action, cause)) },
        )
    }
}
