//! Where plugins are. The loader asks, and so do the hints: a key may bear a plugin's name.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::unistd::geteuid;

use crate::{Error, Result, log};

const FILE_PREFIX: &str = "libadio_plugin_";
const FILE_SUFFIX: &str = ".so";

/// Whether `name` is a plain word, which can lead nowhere as part of a path.
pub fn is_driver_name(name: &str) -> bool {
    (1..=32).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The only folders that plugins are loaded from, in order: those of `ADIO_PLUGIN_PATH`, then the install folder.
pub fn folders() -> Vec<PathBuf> {
    static INSTALLED: LazyLock<Option<PathBuf>> = LazyLock::new(install_folder);
    let listed = std::env::var_os("ADIO_PLUGIN_PATH").unwrap_or_default();
    // A stray colon must not stand for the current folder, as it does in `PATH`.
    std::env::split_paths(&listed).filter(|folder| !folder.as_os_str().is_empty()).chain(INSTALLED.clone()).collect()
}

/// The name of each plugin that can be found, and the file that it would be loaded from.
pub fn available() -> BTreeMap<String, PathBuf> {
    let mut found = BTreeMap::new();
    for entry in folders().iter().filter_map(|folder| folder.read_dir().ok()).flatten().flatten() {
        let file_name = entry.file_name();
        let name = file_name.to_str().and_then(|name| name.strip_prefix(FILE_PREFIX)?.strip_suffix(FILE_SUFFIX));
        if let Some(name) = name.filter(|name| is_driver_name(name)) {
            found.entry(name.to_owned()).or_insert(entry.path());
        }
    }
    found
}

/// A folder that cannot be searched is an error: taken for empty, it would turn a prefix into part of a file's name.
pub fn locate(name: &str) -> Result<Option<PathBuf>> {
    for folder in folders() {
        let library = folder.join(format!("{FILE_PREFIX}{name}{FILE_SUFFIX}"));
        // A link that leads nowhere counts, so that it fails aloud.
        match library.symlink_metadata() {
            Ok(_) => return Ok(Some(library)),
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => {}
            Err(cause) => return Err(Error::system(format_args!("look for the plugin {}", library.display()), cause)),
        }
    }
    Ok(None)
}

/// `PREFIX/lib/adio`, whether this code is in a library in `PREFIX/lib` or a program in `PREFIX/bin`.
fn install_folder() -> Option<PathBuf> {
    // Unlike `dladdr`, the kernel gives an absolute path, which a change of folder cannot bend.
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let home = mapped_file(&maps, install_folder as *const () as usize)?;
    let is_program = std::env::current_exe().is_ok_and(|program| program == home);
    let folder = if is_program { home.parent()?.parent()?.join("lib/adio") } else { home.with_file_name("adio") };
    let folder = folder.canonicalize().ok()?;
    if let Some(weak) = open_to_strangers(&folder, home) {
        log::warn(format_args!(
            "ignoring the plugins in {}: another user controls {}",
            folder.display(),
            weak.display()
        ));
        return None;
    }
    Some(folder)
}

/// The first folder on the way to `folder` that a stranger could fill. Nobody named the install folder, and beside a
/// library that was copied to `/tmp`, anyone can make one. Folders above `home` are trusted as much as its code is.
fn open_to_strangers<'a>(folder: &'a Path, home: &Path) -> Option<&'a Path> {
    let owners = [Some(0), Some(geteuid().as_raw()), home.metadata().ok().map(|home| home.uid())];
    let is_safe = |step: &Path| {
        step.metadata().is_ok_and(|step| owners.contains(&Some(step.uid())) && step.mode() & libc::S_IWOTH == 0)
    };
    folder.ancestors().filter(|&step| step == folder || !home.starts_with(step)).find(|step| !is_safe(step))
}

/// The file that holds `address`, by the text of `/proc/self/maps`.
fn mapped_file(maps: &[u8], address: usize) -> Option<&Path> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let (start, end) = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        addresses.contains(&address).then(|| Path::new(OsStr::from_bytes(path)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_folder() {
        for name in ["", ".", "..", "../stripe", "/lib/stripe", "a/b", "stripe.so", "a\0", "$ORIGIN", &"a".repeat(33)] {
            assert!(!is_driver_name(name), "{name}");
        }
        assert!(is_driver_name("s3_Fast"));
    }

    #[test]
    fn the_library_is_found_by_an_address_inside_it() {
        let maps = b"1000-2000 r-xp 00000000 fe:00 12   /usr/bin/app\n\
                     2000-3000 rw-p 00000000 00:00 0    [heap]\n\
                     3000-4000 r-xp 00000000 fe:00 13   /opt/my mpi/lib/libadio_mpi.so\n";
        assert_eq!(mapped_file(maps, 0x3000), Some(Path::new("/opt/my mpi/lib/libadio_mpi.so")));
        assert_eq!(mapped_file(maps, 0x2800), None);
    }
}
