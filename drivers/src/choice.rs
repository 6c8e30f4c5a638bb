//! Which driver a file name gets.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use adio_cache::Cached;
use adio_core::driver::Driver;
use adio_core::hints::Hints;
use adio_core::posix::plugins::is_driver_name;
use adio_core::posix::prefix::nearest_driver;
use adio_core::{Error, ErrorKind, Result};

use crate::deeper::Deeper;
use crate::plugin;
use crate::posix::{FileSystem, Ufs};
use crate::{Aio, BeeGfs, Lustre, Nfs};

const FORCE_VARIABLE: &str = "ROMIO_FSTYPE_FORCE";

/// The drivers that are part of the library, by name.
pub const BUILT_IN: &[(&str, &dyn Driver)] =
    &[("ufs", &Ufs), ("aio", &Aio), ("nfs", &Nfs), ("lustre", &Lustre), ("beegfs", &BeeGfs), ("deeper", &Deeper)];

/// A driver, and the file that it is to reach.
pub struct Choice<'a> {
    /// The driver, without any layer.
    pub driver: &'static dyn Driver,
    /// Its name.
    pub name: &'static str,
    /// The file's name without the driver's prefix.
    pub path: &'a Path,
    /// What decided.
    pub reason: Reason,
}

/// What decides a driver, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The file name starts with the driver's name and a colon.
    Prefix,
    /// The hint `adio_driver`.
    Hint,
    /// The variable `ROMIO_FSTYPE_FORCE`.
    Environment,
    /// The type of the file system.
    FileSystem,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Prefix => "the name's prefix",
            Self::Hint => "the hint adio_driver",
            Self::Environment => FORCE_VARIABLE,
            Self::FileSystem => "the file system's type",
        })
    }
}

impl<'a> Choice<'a> {
    /// The driver for the file that a program calls `name`.
    pub fn new(name: &'a Path, hints: &Hints) -> Result<Self> {
        Self::by_prefix(name)?.map_or_else(|| Self::by_hint(name, hints), Ok)
    }

    /// The same for a `name` that has no prefix.
    pub(crate) fn by_hint(name: &'a Path, hints: &Hints) -> Result<Self> {
        if let Some(wanted) = &hints.adio_driver {
            return Self::demand(wanted, name, Reason::Hint);
        }
        if let Some(wanted) = forced() {
            return Self::demand(&wanted.to_string_lossy(), name, Reason::Environment);
        }
        Self::demand(suited_to(FileSystem::at(name)), name, Reason::FileSystem)
    }

    /// The choice behind a file that `driver` has opened.
    pub(crate) fn of_driver(name: &'a Path, driver: &str) -> Result<Self> {
        Self::by_prefix(name)?.map_or_else(|| Self::demand(driver, name, Reason::Hint), Ok)
    }

    /// The driver under adio's cache.
    pub(crate) fn cached(&self) -> Cached<&'static dyn Driver> {
        if is_built_in(self.name) { Cached::new(self.driver) } else { Cached::of_plugin(self.driver, self.name) }
    }

    /// The path by which the cache knows the file.
    pub(crate) fn site(&self, hints: &Hints) -> Result<PathBuf> {
        self.cached().site(self.path, hints).map_err(|cause| Error::system("find the file's marks", cause))
    }

    pub(crate) fn by_prefix(name: &'a Path) -> Result<Option<Self>> {
        let Some((prefix, path)) = split_prefix(name) else { return Ok(None) };
        Ok(find(prefix)?.map(|(name, driver)| Self { driver, name, path, reason: Reason::Prefix }))
    }

    fn demand(wanted: &str, path: &'a Path, reason: Reason) -> Result<Self> {
        // ROMIO's users write the prefix, colon and all.
        let wanted = wanted.trim().trim_end_matches(':');
        let (name, driver) = find(wanted)?.ok_or_else(|| {
            let host = nix::unistd::gethostname().unwrap_or_default();
            let cause = format!("{reason} asks for `{wanted}`, but {} has no such driver or plugin", host.display());
            Error::new(ErrorKind::Unsupported, cause + "; `adio info` lists them")
        })?;
        Ok(Self { driver, name, path, reason })
    }
}

pub(crate) fn is_built_in(driver: &str) -> bool {
    BUILT_IN.iter().any(|(name, _)| *name == driver)
}

/// The driver that the environment asks for.
pub(crate) fn forced() -> Option<OsString> {
    std::env::var_os(FORCE_VARIABLE).filter(|wanted| !wanted.is_empty())
}

fn suited_to(file_system: FileSystem) -> &'static str {
    match file_system {
        FileSystem::Nfs => "nfs",
        FileSystem::Lustre => "lustre",
        FileSystem::BeeGfs => "beegfs",
        _ => "ufs",
    }
}

/// The built-in driver or the plugin that is `wanted`, or else the nearest to ROMIO's of that name, with its own name.
pub(crate) fn find(wanted: &str) -> Result<Option<(&'static str, &'static dyn Driver)>> {
    match BUILT_IN.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
        Some(&built_in) => Ok(Some(built_in)),
        None => match plugin::find(wanted)? {
            Some(plugin) => Ok(Some((plugin.name(), plugin))),
            None => nearest_driver(wanted).map_or(Ok(None), find),
        },
    }
}

/// What stands before and after the first colon, if the former could name a driver.
pub(crate) fn split_prefix(name: &Path) -> Option<(&str, &Path)> {
    let bytes = name.as_os_str().as_bytes();
    let colon = bytes.iter().position(|&byte| byte == b':')?;
    let prefix = str::from_utf8(&bytes[..colon]).ok().filter(|prefix| is_driver_name(prefix))?;
    Some((prefix, Path::new(OsStr::from_bytes(&bytes[colon + 1..]))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(name: &'static str, hint: Option<&str>) -> Result<(&'static str, &'static str, Reason)> {
        let mut hints = Hints::default();
        hints.adio_driver = hint.map(str::to_owned);
        Choice::new(Path::new(name), &hints).map(|choice| (choice.name, choice.path.to_str().unwrap(), choice.reason))
    }

    #[test]
    fn a_prefix_beats_the_hint_which_beats_the_file_system() {
        assert_eq!(choose("AIO:/dev/shm/a:b", Some("nfs")).unwrap(), ("aio", "/dev/shm/a:b", Reason::Prefix));
        assert_eq!(choose("/dev/shm/a", Some("nfs:")).unwrap(), ("nfs", "/dev/shm/a", Reason::Hint));
        assert_eq!(choose("/dev/shm/a", None).unwrap(), ("ufs", "/dev/shm/a", Reason::FileSystem));
    }

    #[test]
    fn each_type_of_file_system_gets_its_driver() {
        let drivers = [0x6969, 0x0BD0_0BD0, 0x1983_0326, 0xEF53, 1].map(FileSystem::by_magic).map(suited_to);
        assert_eq!(drivers, ["nfs", "lustre", "beegfs", "ufs", "ufs"]);
    }

    #[test]
    fn an_unknown_prefix_is_part_of_the_name() {
        for name in ["12:30.log", ":data", "./aio:data", "run/nfs:data"] {
            assert_eq!(choose(name, Some("ufs")).unwrap(), ("ufs", name, Reason::Hint));
        }
    }

    #[test]
    fn an_unknown_driver_is_an_error_that_says_who_asked() {
        let error = choose("data", Some("tape")).unwrap_err();
        assert!(error.cause().contains("`tape`") && error.cause().contains("adio_driver"), "{error}");
    }
}
