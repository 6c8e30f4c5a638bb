//! The `libadio_mpi.so` that goes with this command, which itself links no MPI.

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};

use adio_core::{Error, ErrorKind, Result};

const LIBRARY: &str = "libadio_mpi.so";

/// The program may change its directory before it opens a file.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::system("find the file", error).at(path))
}

/// Beside this command in a build tree, or in the `lib` next to its `bin`, wherever that has been moved.
pub fn find_library(given: Option<PathBuf>) -> Result<PathBuf> {
    let own = std::env::current_exe().map_err(|error| Error::system("find this command's own path", error))?;
    let (bin, prefix) = (own.parent().unwrap_or(&own), own.ancestors().nth(2).unwrap_or(&own));
    let candidates = match given {
        Some(file) => vec![absolute(&file)?],
        None => [bin.into(), prefix.join("lib"), prefix.join("lib64")].map(|folder| folder.join(LIBRARY)).into(),
    };
    candidates.iter().find(|file| file.is_file()).cloned().ok_or_else(|| {
        let tried: Vec<_> = candidates.iter().map(|file| file.to_string_lossy()).collect();
        Error::new(ErrorKind::NoSuchFile, format_args!("cannot find the library at {}", tried.join(", ")))
    })
}

/// The MPI that the library was built for.
pub fn host_mpi() -> Result<String> {
    let path = find_library(None)?;
    let unfit = |cause: libloading::Error| Error::new(ErrorKind::Unsupported, cause);
    // SAFETY: the library is adio's own. It defines the function with this type, for a string that lives as long as it.
    unsafe {
        let library = std::mem::ManuallyDrop::new(libloading::Library::new(path).map_err(unfit)?);
        let host_mpi = library.get::<extern "C" fn() -> *const c_char>(b"adio_host_mpi\0").map_err(unfit)?;
        Ok(CStr::from_ptr(host_mpi()).to_string_lossy().into_owned())
    }
}
