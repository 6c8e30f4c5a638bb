//! The names of the benchmark's files, and their removal.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use adio::ErrorKind;
use anyhow::{Result, ensure};
use mpi::traits::{Communicator, Root};

use crate::options::Options;
use crate::team::Team;

/// The files to write, in order. Collective.
pub fn names(options: &Options, team: &Team) -> Vec<PathBuf> {
    let mut job = std::process::id();
    team.world.process_at_rank(0).broadcast_into(&mut job);
    let name = options.fname.clone().unwrap_or_else(|| format!("coll_perf-{job}.scratch").into());
    match options.files {
        1 => vec![name],
        files => (0..files).map(|number| name.with_added_extension(number.to_string())).collect(),
    }
}

/// Deletes those that exist. A device, a folder or a link is an error, and stays.
pub fn remove(names: &[PathBuf]) -> Result<()> {
    for name in names {
        let after_prefix = name.as_os_str().as_bytes().splitn(2, |&byte| byte == b':').last().unwrap_or_default();
        for path in [name, Path::new(OsStr::from_bytes(after_prefix))] {
            let is_special = path.symlink_metadata().is_ok_and(|found| !found.is_file());
            ensure!(!is_special, "{}: not a regular file", path.display());
        }
        match adio::File::delete(name) {
            Err(error) if error.kind() != ErrorKind::NoSuchFile => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}
