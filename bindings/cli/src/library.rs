//! The `libadio_mpi.so` that goes with this command, which itself links no MPI.

use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use adio_core::hints::Setting;
use adio_core::{Error, ErrorKind, Result, wire};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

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
    // SAFETY: the library defines the function with this type, for a string that lives as long as it.
    unsafe {
        let host_mpi = function::<extern "C" fn() -> *const c_char>(c"adio_host_mpi")?;
        Ok(CStr::from_ptr(host_mpi()).to_string_lossy().into_owned())
    }
}

/// Runs `adio check --nodes` as one rank of a job. The library starts MPI, prints the report and ends MPI.
pub fn check_nodes(folder: &Path, hints: &[Setting], only: &str, seconds: u64) -> Result<ExitCode> {
    let request = wire::encode(&(folder.as_os_str().as_bytes(), hints, only, seconds));
    // SAFETY: the library defines the function with this type, and reads so many bytes.
    unsafe {
        let check_nodes = function::<unsafe extern "C" fn(*const u8, usize) -> u8>(c"adio_check_nodes")?;
        Ok(check_nodes(request.as_ptr(), request.len()).into())
    }
}

/// Loads the library and its MPI for good, and finds one of its functions.
///
/// # Safety
/// `F` is that function's type.
unsafe fn function<F: Copy>(name: &CStr) -> Result<F> {
    let unfit = |cause: libloading::Error| Error::new(ErrorKind::Unsupported, cause);
    // SAFETY: the library is adio's own, and is never unloaded. An MPI's own plugins may need it in the global scope.
    unsafe {
        let library =
            ManuallyDrop::new(Library::open(Some(find_library(None)?), RTLD_LAZY | RTLD_GLOBAL).map_err(unfit)?);
        Ok(*library.get::<F>(name.to_bytes_with_nul()).map_err(unfit)?)
    }
}
