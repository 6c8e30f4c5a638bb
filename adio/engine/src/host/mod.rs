//! The few parts of the host MPI that the engine uses, behind safe types.

mod attribute;
mod message;
mod ranks;
mod window;

use std::ptr::null_mut;

pub(crate) use attribute::Attribute;
use message::Message;
pub(crate) use message::Peers;
pub(crate) use ranks::Ranks;
pub(crate) use window::{Fetch, Update, Window};

use crate::ffi;

/// Whether `MPI_COMM_WORLD` and `MPI_COMM_SELF` exist. A program of MPI sessions may have neither.
pub(crate) fn has_world() -> bool {
    let (mut initialized, mut finalized) = (0, 0);
    // SAFETY: both calls are allowed at any time.
    unsafe {
        ffi::PMPI_Initialized(&mut initialized);
        ffi::PMPI_Finalized(&mut finalized);
    }
    initialized != 0 && finalized == 0
}

/// Lets the host move the program's messages. A probe that finds nothing is the portable way to ask for that.
pub(crate) fn drive() {
    const RARE_TAG: i32 = 32_749;
    // SAFETY: a probe changes nothing, and this thread is inside an MPI call of the program's.
    let probe = |comm| _ = unsafe { ffi::PMPI_Iprobe(ffi::ANY_SOURCE, RARE_TAG, comm, &mut 0, ffi::STATUS_IGNORE) };
    if has_world() { probe(ffi::COMM_WORLD) } else { message::with_any_private(probe) }
}

/// This machine's name, as `cb_config_list` spells it.
pub(crate) fn processor_name() -> String {
    let (mut name, mut len) = ([0_u8; ffi::MPI_MAX_PROCESSOR_NAME as usize + 1], 0);
    // SAFETY: `name` has the room that the standard asks for.
    unsafe { ffi::PMPI_Get_processor_name(name.as_mut_ptr().cast(), &mut len) };
    String::from_utf8_lossy(&name[..len as usize]).into_owned()
}

const NO_STATE: *mut std::ffi::c_void = null_mut();
