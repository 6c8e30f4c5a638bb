//! What an open or a delete does about a journal that nobody is writing to.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use adio_cache::recovery::host;
use adio_cache::{Standing, boot};
use adio_core::driver::{Create, Handle, OpenOptions};
use adio_core::hints::{Hints, RecoveryPolicy};
use adio_core::{Error, Result, log};

use super::copy::CacheFolder;
use super::flusher::Flusher;
use super::journal::{Journal, Role, State};
use crate::posix::PosixFile;

/// The daemon outlives a job, and may copy the range that it has so much later.
const LATEST_LANDING: Duration = Duration::from_secs(600);

/// At the door. Makes the journal fit for new members, by a `flusher` that serves nothing else. False if it holds
/// data that has to stay where it is: the file's mark then keeps readers out, until a writer takes it over.
pub(super) fn settle(mut flusher: Flusher, options: &OpenOptions<'_>) -> Result<bool> {
    let (journal, copy) = (flusher.journal.clone(), flusher.copy.clone());
    let (state, path) = (journal.state()?, copy.global_path.display());
    if state.token != 0 && !state.is_marked && journal.has_other(Role::Member) {
        return Ok(true);
    }
    let has_landed = state.submitted.is_some_and(|start| copy.has_page_in(&*flusher.global, start).unwrap_or(false));
    let landing = state.renewed.wrapping_add(state.skew).saturating_add(LATEST_LANDING.as_nanos() as u64);
    let standing =
        (state.token != 0).then(|| flusher.marker.mark.standing(state.token, if has_landed { landing } else { 0 }));
    let obstacle = match standing.transpose().map_err(|cause| Error::system("read the file's marks", cause))? {
        None | Some(Standing::Unmarked) => return begin(&journal).map(|()| true),
        Some(_) if state.boot != boot() => "the node has started anew, so the cache may lack its last writes".into(),
        Some(Standing::Changed) if state.is_dirty() => "the file was changed after its job ended".into(),
        Some(_) if state.is_dirty() && options.hints.adio_cache_recover != RecoveryPolicy::Automatic => {
            return Ok(false);
        }
        Some(_) => match replay(&mut flusher, &state) {
            Ok(()) => {
                if state.is_dirty() {
                    log::print(format_args!("{path}: recovered {} bytes from a cache on {}", state.bytes, host()));
                }
                return Ok(true);
            }
            Err(error) => error.to_string(),
        },
    };
    if options.place.node_rank == 0 {
        log::warn_once(path, format_args!("cannot recover {} on {}: {obstacle}", copy.path().display(), host()));
    }
    Ok(false)
}

/// Retires whatever the journal has. The numbers go on, since a reader may have some of them in its index.
fn begin(journal: &Journal) -> Result<()> {
    let begin = |state: &mut State| {
        let (head, token, keeps_data) = (state.head, fastrand::u64(1..1 << 48), state.submitted.is_some());
        *state = State { boot: boot(), token, tail: head, head, keeps_data, ..State::default() };
    };
    journal.update(begin).map(drop)
}

fn replay(flusher: &mut Flusher, state: &State) -> Result<()> {
    // A kill may have come between the mark and the journal's note of it.
    flusher.journal.update(|state| state.is_marked = true)?;
    let flushed = if state.is_dirty() { flush_under_mark(flusher, state.head) } else { Ok(()) };
    flushed.and(flusher.marker.leave(true))
}

fn flush_under_mark(flusher: &mut Flusher, goal: u64) -> Result<()> {
    // The open itself may be a reader's.
    let hints = Hints::default();
    let options = OpenOptions::new(Create::Never, &hints);
    flusher.global = Arc::new(PosixFile::open(&flusher.global.facts().driver, &flusher.copy.global_path, &options)?);
    let (flusher, (running, ended)) = (&*flusher, mpsc::channel::<()>());
    flusher.marker.close()?;
    std::thread::scope(|scope| {
        let renew = move || {
            while ended.recv_timeout(flusher.marker.mark.period()) == Err(mpsc::RecvTimeoutError::Timeout) {
                let _ = flusher.marker.renew();
            }
        };
        std::thread::Builder::new()
            .spawn_scoped(scope, renew)
            .map_err(|cause| Error::system("start a thread", cause))?;
        let _running = running;
        flusher.flush_to(goal).and_then(|()| flusher.global.sync())
    })
}

/// Removes what a dead job has left on this node of the `file` that was at `path`, and has been deleted.
pub(super) fn discard(folder: CacheFolder, path: &Path, file: &Metadata) {
    let journal = folder.journal(file.ino());
    if file.is_file() && file.nlink() == 1 && journal.exists() {
        // What stays only takes space.
        let _ = Journal::at_door(&journal, |journal| {
            if !journal.has_other(Role::Member) {
                folder.remove_copy(path, file.ino());
                journal.remove();
            }
            Ok(())
        });
    }
}
