//! The same calls through the MPI library's own MPI-IO.

use std::ffi::{CStr, CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use adio_core::Direction;
use adio_core::hints::Setting;
use anyhow::{Context, Result, bail, ensure};
use mpi::ffi::*;
use mpi::topology::SimpleCommunicator;
use mpi::traits::AsRaw;

use crate::layer::{SharedFile, Transfer};

/// An open `MPI_File`.
pub struct HostFile(MPI_File);

impl SharedFile for HostFile {
    fn open(world: &SimpleCommunicator, path: &Path, direction: Direction, hints: &[Setting]) -> Result<Self> {
        let (name, info) = (CString::new(path.as_os_str().as_bytes())?, Info::of(hints)?);
        let mode = if direction == Direction::Write { MPI_MODE_CREATE | MPI_MODE_RDWR } else { MPI_MODE_RDONLY };
        let mut file = Self(adio_engine::ffi::FILE_NULL);
        // SAFETY: every argument is alive for the call.
        let code = unsafe { MPI_File_open(world.as_raw(), name.as_ptr(), mode as c_int, info.0, &mut file.0) };
        check(code, "MPI_File_open")?;
        if file.has_hint(c"adio_driver")? && !hints.iter().any(|(key, _)| key == "adio_driver") {
            file.close()?;
            bail!("libadio_mpi.so is preloaded, and hides the MPI library's own MPI-IO");
        }
        Ok(file)
    }

    fn transfer(&mut self, transfer: Transfer<'_>, elements: &mut Vec<i32>) -> Result<usize> {
        use adio_engine::ffi::{INFO_NULL, INT32_T, REQUEST_NULL};
        let (file, buffer, count) = (self.0, elements.as_mut_ptr().cast(), elements.len().try_into()?);
        let (displacement, filetype) = (transfer.displacement.try_into()?, transfer.filetype.as_raw());
        let (mut request, mut moved) = (REQUEST_NULL, 0);
        // SAFETY: `count` integers lie at `buffer`, and the transfer ends within this block. A status is plain data.
        unsafe {
            let mut status: MPI_Status = std::mem::zeroed();
            let code = MPI_File_set_view(file, displacement, INT32_T, filetype, c"native".as_ptr(), INFO_NULL);
            check(code, "MPI_File_set_view")?;
            let code = match (transfer.direction, transfer.meanwhile) {
                (Direction::Read, None) => MPI_File_read_all(file, buffer, count, INT32_T, &mut status),
                (Direction::Write, None) => MPI_File_write_all(file, buffer, count, INT32_T, &mut status),
                (Direction::Read, Some(_)) => MPI_File_iread_all(file, buffer, count, INT32_T, &mut request),
                (Direction::Write, Some(_)) => MPI_File_iwrite_all(file, buffer, count, INT32_T, &mut request),
            };
            check(code, "transfer")?;
            if let Some(meanwhile) = transfer.meanwhile {
                meanwhile();
                // Not every host fills in this status, and the elements are checked anyway.
                return check(MPI_Wait(&mut request, &mut status), "MPI_Wait").map(|()| elements.len());
            }
            check(MPI_Get_count(&status, INT32_T, &mut moved), "MPI_Get_count")?;
        }
        moved.try_into().context("the host moved a part of an element")
    }

    fn size(&self) -> Result<u64> {
        let mut size = 0;
        // SAFETY: the file is open.
        check(unsafe { MPI_File_get_size(self.0, &mut size) }, "MPI_File_get_size")?;
        Ok(size.try_into()?)
    }

    fn sync(&mut self) -> Result<()> {
        // SAFETY: the file is open.
        check(unsafe { MPI_File_sync(self.0) }, "MPI_File_sync")
    }

    fn close(mut self) -> Result<()> {
        // SAFETY: the file is open, and is not used again.
        check(unsafe { MPI_File_close(&mut self.0) }, "MPI_File_close")
    }
}

impl HostFile {
    fn has_hint(&self, key: &CStr) -> Result<bool> {
        let (mut info, mut length, mut found) = (adio_engine::ffi::INFO_NULL, 0, 0);
        // SAFETY: the file is open, and the info that it gives is ours to free.
        unsafe {
            check(MPI_File_get_info(self.0, &mut info), "MPI_File_get_info")?;
            MPI_Info_get_valuelen(Info(info).0, key.as_ptr(), &mut length, &mut found);
        }
        Ok(found != 0)
    }
}

/// An owned `MPI_Info`.
struct Info(MPI_Info);

impl Info {
    fn of(hints: &[Setting]) -> Result<Self> {
        // MPI ends the program over a key or value that does not fit; these are the least that any host takes.
        const KEY: std::ops::Range<usize> = 1..36;
        const VALUE: std::ops::Range<usize> = 1..256;
        let mut info = Self(adio_engine::ffi::INFO_NULL);
        // SAFETY: MPI is running.
        unsafe { MPI_Info_create(&mut info.0) };
        for (key, value) in hints {
            ensure!(KEY.contains(&key.len()) && VALUE.contains(&value.len()), "the host cannot take {key}={value}");
            let (key, value) = (CString::new(key.as_str())?, CString::new(value.as_str())?);
            // SAFETY: the info and both strings are alive.
            unsafe { MPI_Info_set(info.0, key.as_ptr(), value.as_ptr()) };
        }
        Ok(info)
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: this is the only owner.
        unsafe { MPI_Info_free(&mut self.0) };
    }
}

fn check(code: c_int, call: &str) -> Result<()> {
    Ok(adio_engine::ffi::check(code, &format!("the host's {call}"))?)
}
