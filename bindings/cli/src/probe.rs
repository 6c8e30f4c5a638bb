//! Learns a file's facts by opening it, for `adio info` and `adio check`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use adio_core::driver::{Capabilities, Create, Driver, Facts, OpenOptions};
use adio_core::hints::Hints;
use adio_core::{Result, log};
use adio_drivers::{Choice, Stack};

/// The name that leads to `path` through the chosen driver. An empty path is the current folder.
pub fn prefixed(choice: &Choice<'_>, path: &Path) -> PathBuf {
    let mut name = OsString::from(format!("{}:", choice.name));
    name.push(if path.as_os_str().is_empty() { Path::new(".") } else { path });
    name.into()
}

/// The facts of a file that exists.
pub fn existing_file(name: &Path, hints: &Hints) -> Result<(Facts, Capabilities)> {
    facts_of(name, Create::Never, hints)
}

/// The facts of an empty file that is made in `folder` and deleted again.
pub fn new_file_in(folder: &Path, hints: &Hints) -> Result<(Facts, Capabilities)> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let name = folder.join(format!("adio-probe-{}-{}", std::process::id(), now.as_nanos()));
    let facts = facts_of(&name, Create::Exclusive, hints)?;
    if let Err(error) = Stack.delete(&name, hints) {
        log::warn(error.at(&name));
    }
    Ok(facts)
}

fn facts_of(name: &Path, create: Create, hints: &Hints) -> Result<(Facts, Capabilities)> {
    let options = OpenOptions { write: create != Create::Never, ..OpenOptions::new(create, hints) };
    let file = Stack.open_unlayered(name, &options)?;
    file.close().map(|()| (file.facts().clone(), file.capabilities()))
}
