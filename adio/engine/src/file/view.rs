//! Setting and asking for a file's view.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use adio_core::hints::Setting;
use adio_core::route::REMOTE_CALL;
use adio_core::view::View;
use adio_core::{Error, ErrorKind, Result, catch_panic};

use super::state::{File, TypedView, non_negative};
use crate::comm::{Routine, Word};
use crate::datatype::Referenced;
use crate::ffi::{self, MPI_Datatype};
use crate::host::Update;
use crate::representation::Representation;
use crate::{Mode, gpu};

/// Where a view starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Displacement {
    /// At this byte.
    Bytes(i64),
    /// At the shared pointer: `MPI_DISPLACEMENT_CURRENT`.
    Current,
}

impl File {
    /// Collective. Both pointers go to zero. If it fails, the old view stays.
    ///
    /// # Safety
    /// Each datatype is null or valid.
    pub unsafe fn set_view(
        &self,
        displacement: Displacement,
        etype: MPI_Datatype,
        filetype: MPI_Datatype,
        representation: &str,
        hints: &[Setting],
    ) -> Result<()> {
        let build = |displacement: u64| {
            // SAFETY: by the caller's word.
            catch_panic(|| unsafe {
                let representation = Representation::named(representation)?;
                let view = View::new(
                    displacement,
                    representation.shape_of(etype)?.layout.size(),
                    &representation.shape_of(filetype)?,
                )?;
                Ok(TypedView {
                    any_has_short_runs: has_short_runs(&view),
                    any_stages: representation.converts() | gpu::is_in_use(),
                    view,
                    representation,
                    displacement,
                    types: Some([Referenced::new(etype)?, Referenced::new(filetype)?]),
                })
            })
        };
        self.call_as(Routine::SetView, || {
            let mut typed = self.check_displacement(displacement).and_then(build);
            let published = self.storage.publish_collective_writes();
            let has_published = matches!(published, Ok(true));
            let outcome = published.and(typed.as_ref().map(drop).map_err(Error::clone));
            let has_hints = self.comm.place.is_first() && !hints.is_empty();
            let has_short_runs = typed.as_ref().is_ok_and(|typed| typed.any_has_short_runs);
            let stages = typed.as_ref().is_ok_and(|typed| typed.any_stages);
            let mine = [self.has_moved_shared.load(SeqCst), has_hints, has_short_runs, has_published, stages];
            let [has_moved_shared, has_hints, has_short_runs, has_published, stages] =
                self.together(|group| group.agree(outcome, mine.map(u64::from)))?;
            if has_published != 0 {
                self.storage.note_stale();
            }
            let shared_position = match has_moved_shared {
                0 => 0,
                _ => self.on_first_rank(|| self.comm.update(Word::SharedPointer, Update::Set(0)))?,
            };
            if self.joint_mode.contains(Mode::SEQUENTIAL) {
                if displacement == Displacement::Current {
                    typed = self.typed_view().view.offset_after(shared_position).and_then(build);
                }
                typed = self.unite(typed);
            }
            *self.view.lock() =
                Arc::new(TypedView { any_has_short_runs: has_short_runs != 0, any_stages: stages != 0, ..typed? });
            *self.position.lock() = 0;
            self.has_moved_shared.store(false, SeqCst);
            if has_hints != 0 {
                self.update_hints(hints);
            }
            Ok(())
        })
    }

    /// The displacement, etype, filetype and representation. The caller frees the types that are derived.
    pub fn view(&self) -> Result<(u64, MPI_Datatype, MPI_Datatype, String)> {
        self.call("MPI_File_get_view", || {
            let typed = self.typed_view();
            let [etype, filetype] = typed
                .types
                .as_ref()
                .map_or([Ok(ffi::BYTE), Ok(ffi::BYTE)], |types| types.each_ref().map(Referenced::duplicate));
            Ok((typed.displacement, etype?, filetype?, typed.representation.name().to_owned()))
        })
    }

    /// The extent of `datatype` in the view's representation.
    ///
    /// # Safety
    /// The datatype is null or valid.
    pub unsafe fn type_extent(&self, datatype: MPI_Datatype) -> Result<i64> {
        self.call("MPI_File_get_type_extent", || {
            // SAFETY: by the caller's word.
            Ok(unsafe { self.typed_view().representation.shape_of(datatype) }?.extent)
        })
    }

    /// The byte of the file at which a position of the view lies.
    pub fn byte_offset(&self, position: i64) -> Result<u64> {
        self.call("MPI_File_get_byte_offset", || self.typed_view().view.byte_offset(non_negative("offset", position)?))
    }

    pub(super) fn typed_view(&self) -> Arc<TypedView> {
        self.view.lock().clone()
    }

    /// The displacement in bytes; for `Current`, a stand-in until the ranks have met.
    fn check_displacement(&self, displacement: Displacement) -> Result<u64> {
        match (displacement, self.mode.contains(Mode::SEQUENTIAL)) {
            (Displacement::Bytes(bytes), _) => non_negative("displacement", bytes),
            (Displacement::Current, true) => Ok(0),
            (Displacement::Current, false) => {
                Err(Error::new(ErrorKind::Argument, "MPI_DISPLACEMENT_CURRENT needs a file with MPI_MODE_SEQUENTIAL"))
            }
        }
    }
}

/// Whether a call for each run would waste most of the time of a store across a network.
fn has_short_runs(view: &View) -> bool {
    const CALLS: u64 = 4;
    view.footprint(0, CALLS * REMOTE_CALL).is_ok_and(|sample| sample.run_count() > CALLS + 1)
}
