//! Stops a program whose MPI is not the one of this build. Handles differ between them, so it would only crash.

use std::ffi::{CStr, CString, c_char, c_int};
use std::mem;
use std::sync::{LazyLock, Once};

use adio_core::log;
use adio_engine::loader::loaded_objects;

use super::symbols::lookup;

/// More than any host's `MPI_MAX_LIBRARY_VERSION_STRING`.
const VERSION_ROOM: usize = 1 << 16;

/// For `adio info`, which links no MPI and so cannot tell by itself.
#[unsafe(no_mangle)]
extern "C" fn adio_host_mpi() -> *const c_char {
    static HOST: LazyLock<CString> = LazyLock::new(|| CString::new(adio_engine::HOST).unwrap_or_default());
    HOST.as_ptr()
}

/// Ends the process, with a message, if it has loaded an MPI of another kind. Looks only once.
pub fn verify() {
    static VERIFIED: Once = Once::new();
    VERIFIED.call_once(|| {
        if let Some(theirs) = loaded_objects().iter().find_map(|object| foreign_mpi(object)) {
            let ours = adio_engine::HOST;
            log::print(format_args!(
                "libadio_mpi.so was built for {ours}, but this program uses {theirs}: \
                 build adio with MPICC set to the program's mpicc"
            ));
            // SAFETY: this always may be called. Exit handlers might call MPI.
            unsafe { libc::_exit(1) }
        }
    });
}

/// The name of the MPI that `object` is or depends on, if this build cannot work with it.
fn foreign_mpi(object: &CStr) -> Option<String> {
    // SAFETY: this loads nothing, so it runs nothing.
    let scope = unsafe { libc::dlopen(object.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if scope.is_null() {
        return None;
    }
    // SAFETY: the scope is open until the end of this function.
    let find = |name| unsafe { lookup(scope, name) };
    let name = find(c"PMPI_Get_library_version").and_then(|get_version| {
        let is_open_mpi = find(c"ompi_mpi_comm_world").is_some();
        let has_standard_abi = object.to_string_lossy().contains("/libmpi_abi.");
        (is_open_mpi != cfg!(openmpi) || has_standard_abi).then(|| {
            let (mut text, mut len) = (vec![0_u8; VERSION_ROOM], 0);
            // SAFETY: that is the function's type in every MPI, and it may be called before MPI_Init.
            unsafe {
                let get_version: unsafe extern "C" fn(*mut c_char, *mut c_int) -> c_int = mem::transmute(get_version);
                get_version(text.as_mut_ptr().cast(), &mut len);
            }
            let name = short_name(&String::from_utf8_lossy(&text));
            if has_standard_abi { format!("{name} with the standard ABI") } else { name }
        })
    });
    // SAFETY: this undoes the dlopen above.
    unsafe { libc::dlclose(scope) };
    name
}

/// The product and its version, from the start of a host's long account of itself.
fn short_name(version: &str) -> String {
    let first = version.split([',', '\n', '\0']).next().unwrap_or_default();
    first.replace("Version:", "").replace("MPI v", "MPI ").split_whitespace().collect::<Vec<_>>().join(" ")
}
