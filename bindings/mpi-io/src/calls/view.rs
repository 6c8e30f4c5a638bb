//! Views and file pointers.

use std::ffi::c_int;

use adio_core::{Error, ErrorKind, Result};
use adio_engine::ffi::{self, MPI_Aint, MPI_Datatype, MPI_Offset};
use adio_engine::{Displacement, Whence};

use super::taking_part;
use crate::arguments::{NameOut, Out, Text};
use crate::boundary::export_on_file;
use crate::info::Info;

export_on_file! {
    fn MPI_File_set_view(entry, at: MPI_Offset, etype: MPI_Datatype, filetype: MPI_Datatype, name: Text, info: Info) {
        let at = if at == ffi::DISPLACEMENT_CURRENT { Displacement::Current } else { Displacement::Bytes(at) };
        let arguments = name.representation().and_then(|name| Ok((name, info.settings()?)));
        let outcome = taking_part(arguments, |arguments| {
            let (name, hints) = arguments.map_or(("", &[][..]), |(name, hints)| (name, hints));
            // SAFETY: the program vouches for its datatypes.
            unsafe { entry.file.set_view(at, etype, filetype, name, hints) }
        });
        outcome.map(drop)
    }

    fn MPI_File_get_view(
        entry,
        at: Out<MPI_Offset>,
        etype: Out<MPI_Datatype>,
        filetype: Out<MPI_Datatype>,
        name: NameOut,
    ) {
        let (at, etype, filetype) = (at.check("displacement")?, etype.check("etype")?, filetype.check("filetype")?);
        let set_name = name.check()?;
        let view = entry.file.view()?;
        at.set(view.0 as MPI_Offset);
        etype.set(view.1);
        filetype.set(view.2);
        set_name(&view.3);
        Ok(())
    }

    fn MPI_File_get_type_extent(entry, datatype: MPI_Datatype, extent: Out<MPI_Aint>) {
        // SAFETY: the program vouches for its datatype.
        extent.fill("extent", || Ok(unsafe { entry.file.type_extent(datatype) }? as _))
    }

    #[cfg(large_count)]
    fn MPI_File_get_type_extent_c(entry, datatype: MPI_Datatype, extent: Out<ffi::MPI_Count>) {
        // SAFETY: the program vouches for its datatype.
        extent.fill("extent", || Ok(unsafe { entry.file.type_extent(datatype) }? as _))
    }

    fn MPI_File_seek(entry, offset: MPI_Offset, whence: c_int) {
        entry.file.seek(offset, origin(whence))
    }

    fn MPI_File_seek_shared(entry, offset: MPI_Offset, whence: c_int) {
        entry.file.seek_shared(offset, origin(whence))
    }

    fn MPI_File_get_position(entry, position: Out<MPI_Offset>) {
        position.fill("position", || Ok(entry.file.position()? as MPI_Offset))
    }

    fn MPI_File_get_position_shared(entry, position: Out<MPI_Offset>) {
        position.fill("position", || Ok(entry.file.shared_position()? as MPI_Offset))
    }

    fn MPI_File_get_byte_offset(entry, position: MPI_Offset, offset: Out<MPI_Offset>) {
        offset.fill("byte offset", || Ok(entry.file.byte_offset(position)? as MPI_Offset))
    }
}

fn origin(whence: c_int) -> Result<Whence> {
    match whence as u32 {
        ffi::MPI_SEEK_SET => Ok(Whence::Start),
        ffi::MPI_SEEK_CUR => Ok(Whence::Current),
        ffi::MPI_SEEK_END => Ok(Whence::End),
        _ => {
            let cause = format_args!("whence is {whence}, not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END");
            Err(Error::new(ErrorKind::Argument, cause))
        }
    }
}
