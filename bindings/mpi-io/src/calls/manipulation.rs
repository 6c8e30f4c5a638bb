//! Opening, closing, sizes, hints and consistency.

use std::ffi::c_int;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use adio_core::Result;
use adio_drivers::Stack;
use adio_engine::ffi::{self, MPI_Comm, MPI_File, MPI_Group, MPI_Info, MPI_Offset, RSMPI_Fint as MPI_Fint};
use adio_engine::{File, Mode};

use super::taking_part;
use crate::arguments::{InOut, Out, Text, null_pointer};
use crate::boundary::{export, export_on_file, leave_to_host, on_file, without_file};
use crate::files;
use crate::info::{self, Info};

static DRIVERS: LazyLock<Arc<Stack>> = LazyLock::new(Arc::default);

export! {
    fn MPI_File_open(comm: MPI_Comm, name: Text, mode: c_int, info: Info, handle: Out<MPI_File>) -> c_int {
        // SAFETY: the program vouches for its communicator.
        without_file("MPI_File_open", || unsafe { open(comm, &name, mode, &info, handle) })
    }

    fn MPI_File_close(handle: InOut<MPI_File>) -> c_int {
        leave_to_host!("MPI_File_close", handle.get().unwrap_or(ffi::FILE_NULL), handle);
        close(handle)
    }

    fn MPI_File_delete(name: Text, info: Info) -> c_int {
        without_file("MPI_File_delete", || File::delete(name.path()?, &info.settings()?, &Stack))
    }

    fn MPI_File_c2f(handle: MPI_File) -> MPI_Fint {
        leave_to_host!("MPI_File_c2f", handle, handle);
        files::number_of(handle)
    }

    fn MPI_File_f2c(number: MPI_Fint) -> MPI_File {
        files::handle_of(number)
    }

    #[cfg(host_has = "MPI_File_toint")]
    fn MPI_File_toint(handle: MPI_File) -> c_int {
        leave_to_host!("MPI_File_toint", handle, handle);
        files::number_of(handle)
    }

    #[cfg(host_has = "MPI_File_toint")]
    fn MPI_File_fromint(number: c_int) -> MPI_File {
        files::handle_of(number)
    }
}

export_on_file! {
    fn MPI_File_set_size(entry, size: MPI_Offset) {
        entry.file.set_size(size)
    }

    fn MPI_File_preallocate(entry, size: MPI_Offset) {
        entry.file.preallocate(size)
    }

    fn MPI_File_get_size(entry, size: Out<MPI_Offset>) {
        size.fill("size", || Ok(entry.file.size()? as MPI_Offset))
    }

    fn MPI_File_get_group(entry, group: Out<MPI_Group>) {
        group.fill("group", || entry.file.group())
    }

    fn MPI_File_get_amode(entry, mode: Out<c_int>) {
        mode.fill("mode", || Ok(entry.file.mode().bits() as _))
    }

    fn MPI_File_set_info(entry, info: Info) {
        taking_part(info.settings(), |hints| entry.file.set_info(hints.map_or(&[], Vec::as_slice))).map(drop)
    }

    fn MPI_File_get_info(entry, info: Out<MPI_Info>) {
        info.fill("info", || info::create(entry.file.info()))
    }

    fn MPI_File_set_atomicity(entry, atomic: c_int) {
        entry.file.set_atomic(atomic != 0)
    }

    fn MPI_File_get_atomicity(entry, atomic: Out<c_int>) {
        atomic.fill("flag", || Ok(entry.file.is_atomic().into()))
    }

    fn MPI_File_sync(entry) {
        entry.file.sync()
    }
}

unsafe fn open(comm: MPI_Comm, name: &Text, mode: c_int, info: &Info, handle: Out<MPI_File>) -> Result<()> {
    let arguments = handle.check("file handle").and_then(|handle| {
        handle.set(ffi::FILE_NULL);
        Ok((handle, name.path()?, info.settings()?))
    });
    let ((handle, ..), file) = taking_part(arguments, |arguments| {
        let (name, hints) = arguments.map_or((Path::new(""), &[][..]), |(_, name, hints)| (name, hints));
        // SAFETY: the caller vouches for the communicator.
        unsafe { File::open(comm, name, Mode::from_bits_retain(mode as _), hints, DRIVERS.clone()) }
    })?;
    handle.set(files::insert(file));
    Ok(())
}

fn close(place: InOut<MPI_File>) -> c_int {
    const CALL: &str = "MPI_File_close";
    let Some(handle) = place.get() else { return without_file(CALL, || Err(null_pointer("file handle"))) };
    let _release = HandleRelease(handle, place);
    on_file(CALL, handle, |entry| entry.file.close())
}

/// Takes a handle back once the error handler has seen it, also if that throws. A close that reports lost data has
/// closed the file all the same.
struct HandleRelease(MPI_File, InOut<MPI_File>);

impl Drop for HandleRelease {
    fn drop(&mut self) {
        if let Some(entry) = files::find(self.0).ok().filter(|entry| !entry.file.is_open()) {
            files::remove(&entry);
            self.1.set(ffi::FILE_NULL);
        }
    }
}
