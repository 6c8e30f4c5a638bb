//! Hints to and from `MPI_Info`.

use std::ffi::{CStr, CString, c_int};

use adio_core::Result;
use adio_core::hints::Setting;
use adio_engine::ffi::{self, MPI_Info, check};

const KEY_ROOM: usize = ffi::MPI_MAX_INFO_KEY as usize + 1;
const VALUE_ROOM: usize = ffi::MPI_MAX_INFO_VAL as usize + 1;

/// An info object of the program's, or `MPI_INFO_NULL`. Only a call from C makes one.
#[repr(transparent)]
pub struct Info(MPI_Info);

impl Info {
    /// Its keys and values, in order.
    pub fn settings(&self) -> Result<Vec<Setting>> {
        let mut count = 0;
        if self.0 != ffi::INFO_NULL {
            // SAFETY: the host checks the program's handle.
            check(unsafe { ffi::PMPI_Info_get_nkeys(self.0, &mut count) }, "MPI_Info_get_nkeys")?;
        }
        (0..count).map(|index| self.setting(index)).collect()
    }

    fn setting(&self, index: c_int) -> Result<Setting> {
        let (mut key, mut value, mut found) = ([0_u8; KEY_ROOM], [0_u8; VALUE_ROOM], 0);
        // SAFETY: both arrays have room for the host's longest string and its zero.
        unsafe {
            check(ffi::PMPI_Info_get_nthkey(self.0, index, key.as_mut_ptr().cast()), "MPI_Info_get_nthkey")?;
            let (key, value) = (key.as_ptr().cast(), value.as_mut_ptr().cast());
            check(ffi::PMPI_Info_get(self.0, key, VALUE_ROOM as c_int - 1, value, &mut found), "MPI_Info_get")?;
        }
        let text = |bytes: &[u8]| CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned();
        Ok((text(&key), text(&value)))
    }
}

/// A new info object. It leaves out what the host would abort on: an empty value, or one that is too long.
pub fn create(settings: Vec<Setting>) -> Result<MPI_Info> {
    let mut info = ffi::INFO_NULL;
    // SAFETY: the pointer is to a local.
    check(unsafe { ffi::PMPI_Info_create(&mut info) }, "MPI_Info_create")?;
    let fits = |text: String, room| CString::new(text).ok().filter(|text| (1..room - 1).contains(&text.count_bytes()));
    for (key, value) in settings {
        if let (Some(key), Some(value)) = (fits(key, KEY_ROOM), fits(value, VALUE_ROOM)) {
            // SAFETY: the handle is live, and both strings end in a zero.
            check(unsafe { ffi::PMPI_Info_set(info, key.as_ptr(), value.as_ptr()) }, "MPI_Info_set")?;
        }
    }
    Ok(info)
}
