//! The reads, writes and flushes. The first two differ in direction, position, coordination and when they return.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use adio_core::Direction::{Read, Write};
use adio_core::Result;
use adio_engine::ffi::{self, MPI_Datatype, MPI_Offset, MPI_Request};
use adio_engine::{Call, Position, Request};

use super::taking_part;
use crate::arguments::{Out, StatusOut};
use crate::boundary::export_on_file;
use crate::files::FileEntry;
use crate::requests;

const INDEPENDENT: bool = false;
const COLLECTIVE: bool = true;

/// Each row exports a read and a write, with `int` and large counts.
macro_rules! transfers {
    ($($run:ident $last:tt {
        $($read:ident $write:ident: $position:ident $(($offset:ident))?, $collective:ident;)+
    })+) => {$($(
        transfers!(@sizes $read, (Read, $position $(($offset))?, $collective, $run $last));
        transfers!(@sizes $write, (Write, $position $(($offset))?, $collective, $run $last));
    )+)+};
    (@sizes $name:ident, $row:tt) => {
        transfers!(@one stringify!($name), c_int, $row);
        #[cfg(large_count)]
        transfers!(@one concat!(stringify!($name), "_c"), ffi::MPI_Count, $row);
    };
    (@one $name:expr, $count:ty,
     ($direction:ident, $position:ident $(($offset:ident))?, $collective:ident,
      $run:ident($($last:ident: $type:ty)?))) => {
        export_on_file!(@named $name,
            (entry $(, $offset: MPI_Offset)?, base: *mut c_void, count: $count, datatype: MPI_Datatype
             $(, $last: $type)?) {
                let (direction, position) = ($direction, Position::$position $(($offset))?);
                let (base, count) = (base.cast(), i64::from(count));
                let call = Call { direction, position, collective: $collective, base, count, datatype };
                // SAFETY: the program vouches for its buffer and datatype, for as long as the standard says.
                unsafe { $run(entry, call $(, $last)?) }
            }
        );
    };
}

transfers! {
    blocking(status: StatusOut) {
        MPI_File_read_at            MPI_File_write_at:            At(offset), INDEPENDENT;
        MPI_File_read_at_all        MPI_File_write_at_all:        At(offset), COLLECTIVE;
        MPI_File_read               MPI_File_write:               Individual, INDEPENDENT;
        MPI_File_read_all           MPI_File_write_all:           Individual, COLLECTIVE;
        MPI_File_read_shared        MPI_File_write_shared:        Shared,     INDEPENDENT;
        MPI_File_read_ordered       MPI_File_write_ordered:       Ordered,    COLLECTIVE;
    }
    nonblocking(request: Out<MPI_Request>) {
        MPI_File_iread_at           MPI_File_iwrite_at:           At(offset), INDEPENDENT;
        MPI_File_iread_at_all       MPI_File_iwrite_at_all:       At(offset), COLLECTIVE;
        MPI_File_iread              MPI_File_iwrite:              Individual, INDEPENDENT;
        MPI_File_iread_all          MPI_File_iwrite_all:          Individual, COLLECTIVE;
        MPI_File_iread_shared       MPI_File_iwrite_shared:       Shared,     INDEPENDENT;
    }
    begin() {
        MPI_File_read_at_all_begin  MPI_File_write_at_all_begin:  At(offset), COLLECTIVE;
        MPI_File_read_all_begin     MPI_File_write_all_begin:     Individual, COLLECTIVE;
        MPI_File_read_ordered_begin MPI_File_write_ordered_begin: Ordered,    COLLECTIVE;
    }
}

macro_rules! ends {
    ($($direction:ident: $($name:ident)+;)+) => {
        export_on_file! {$($(
            fn $name(entry, _buffer: *mut c_void, status: StatusOut) {
                status.record(entry.file.end($direction))
            }
        )+)+}
    };
}

ends! {
    Read: MPI_File_read_at_all_end MPI_File_read_all_end MPI_File_read_ordered_end;
    Write: MPI_File_write_at_all_end MPI_File_write_all_end MPI_File_write_ordered_end;
}

export_on_file! {
    fn MPIX_File_iflush(entry, offset: MPI_Offset, length: MPI_Offset, handle: Out<MPI_Request>) {
        with_request(entry, handle, |is_refused| entry.file.flush_range(if is_refused { -1 } else { offset }, length))
    }

    fn MPIX_File_iprefetch(entry, offset: MPI_Offset, length: MPI_Offset, handle: Out<MPI_Request>) {
        with_request(entry, handle, |is_refused| entry.file.prefetch_range(if is_refused { -1 } else { offset }, length))
    }
}

unsafe fn blocking(entry: &FileEntry, call: Call, status: StatusOut) -> Result<()> {
    // SAFETY: the caller vouches for the call.
    status.record(unsafe { entry.file.transfer(call) })
}

unsafe fn nonblocking(entry: &Arc<FileEntry>, call: Call, handle: Out<MPI_Request>) -> Result<()> {
    with_request(entry, handle, |is_refused| {
        let count = if is_refused { -1 } else { call.count };
        // SAFETY: the caller vouches for the call.
        unsafe { entry.file.start(Call { count, ..call }) }
    })
}

/// Gives the program a handle for what `start` starts. That is told if the call is refused, and then has to fail.
fn with_request(
    entry: &Arc<FileEntry>,
    handle: Out<MPI_Request>,
    start: impl FnOnce(bool) -> Result<Request>,
) -> Result<()> {
    let handle = handle.check("request").and_then(|handle| {
        handle.set(ffi::REQUEST_NULL);
        requests::check_room().map(|()| handle)
    });
    let (handle, request) = taking_part(handle, |handle| start(handle.is_none()))?;
    handle.set(requests::start(entry, request)?);
    Ok(())
}

unsafe fn begin(entry: &FileEntry, call: Call) -> Result<()> {
    // SAFETY: the caller vouches for the call.
    unsafe { entry.file.begin(call) }
}
