//! The few parts of the host MPI that the engine uses, behind safe types.

mod attribute;
pub(crate) mod job;
mod mailbox;
mod message;
mod ranks;
mod window;
mod word_server;
mod words;

use std::ptr::null_mut;

use adio_core::route::Progress;
pub(crate) use attribute::Attribute;
pub(crate) use mailbox::Mailbox;
pub use message::Comm;
pub(crate) use message::{Message, Reduction};
pub(crate) use ranks::RankGroup;
pub(crate) use words::{Fetch, RemoteWords, Update, Words};

use crate::ffi;

/// Collective. Words by messages where every rank has something to answer them from, and otherwise in a window.
pub(crate) fn remote_words(peers: Comm, progress: Progress) -> adio_core::Result<Box<dyn RemoteWords>> {
    Ok(match progress {
        Progress::Hook | Progress::Thread => Box::new(word_server::ServedWords::new(peers)),
        Progress::OwnCalls => Box::new(window::Window::create(peers)?),
    })
}

/// This machine's name, as `cb_config_list` spells it.
pub(crate) fn processor_name() -> String {
    let (mut name, mut len) = ([0_u8; ffi::MPI_MAX_PROCESSOR_NAME as usize + 1], 0);
    // SAFETY: `name` has the room that the standard asks for.
    unsafe { ffi::PMPI_Get_processor_name(name.as_mut_ptr().cast(), &mut len) };
    String::from_utf8_lossy(&name[..len as usize]).into_owned()
}

const NO_STATE: *mut std::ffi::c_void = null_mut();
