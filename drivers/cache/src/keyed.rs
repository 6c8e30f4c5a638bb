//! Files that have only a name: those of a plugin whose store is not mounted.
//!
//! The cache knows such a file by a hash of its name, which stands for its device and inode number, and by a path that
//! nothing has: `.adio-key-HASH` in the folder of `adio_cache_marks`. Its marks lie beside that, as those of any file
//! without attributes do. It has no size and no times.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use adio_core::driver::Driver;
use adio_core::hints::{Hints, expand_variables};

const PREFIX: &str = ".adio-key-";
const DEFAULT_FOLDER: &str = "$HOME/.local/state/adio";

/// The number of the file that the plugin called `plugin` has under `name`. `None` if a mounted file stands for it.
pub fn number(plugin: &str, driver: &(impl Driver + ?Sized), name: &Path, hints: &Hints) -> Option<u64> {
    let name = match driver.is_key(name, hints) {
        true => name.to_owned(),
        false if name.metadata().is_ok_and(|found| !found.is_dir()) => return None,
        false => std::path::absolute(name).ok()?.components().collect(),
    };
    // FNV-1a: marks and journals outlive the build that made them.
    let bytes = [plugin.as_bytes(), b":", name.as_os_str().as_bytes()].concat();
    Some(bytes.iter().fold(0xCBF2_9CE4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3)))
}

/// The path that stands for the file with that `number`.
pub(crate) fn path(number: u64, hints: &Hints) -> io::Result<PathBuf> {
    let folder = expand_variables(hints.adio_cache_marks.as_deref().unwrap_or(DEFAULT_FOLDER));
    let folder = folder.map_err(|cause| io::Error::other(format!("adio_cache_marks names no folder: {cause}")))?;
    Ok(std::path::absolute(folder)?.join(format!("{PREFIX}{number:016x}")))
}

/// The number of the file that `path` stands for, if it is such a path.
pub fn number_in(path: &Path) -> Option<u64> {
    u64::from_str_radix(path.file_name()?.to_str()?.strip_prefix(PREFIX)?, 16).ok()
}
