//! Finds an orphan's file under another name, or makes a new one for its data.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use adio_core::log;
use adio_core::posix::client;

use crate::journal::format::{Header, Journal, JournalKind};
use crate::journal::stamp::{self, Stamp};
use crate::marking::site::MarkSite;

/// Where the file that was `seen` under `header` is now: in its folder, or at one of the `named` paths.
pub fn present_path(header: &Header, seen: &Stamp, named: &[PathBuf]) -> PathBuf {
    let has_mark = |path: &Path| {
        let listing = MarkSite::at(path).and_then(|site| site.list());
        header.token != 0 && listing.is_ok_and(|listing| listing.holder(header.token).is_some())
    };
    let is_it = |path: &PathBuf| {
        Stamp::at(path).is_ok_and(|now| now.is_same_file(seen) && ((now.born != 0 && seen.born != 0) || has_mark(path)))
    };
    let among_named = || named.iter().filter_map(|path| path.canonicalize().ok()).find(is_it);
    // A second copy outlasts its mark for a moment. It is of no more use then, nor if the inode is another file's by now.
    let is_known = |path: &Path| header.kind == JournalKind::Partner || has_mark(path);
    among_named().or_else(|| stamp::new_name(&header.path, seen, is_known)).unwrap_or_else(|| header.path.clone())
}

/// Makes sure that `path` exists. A new file starts as a copy of the journal's own, with the marks of what that lacks.
/// Of several nodes that come at once, the first makes it.
pub fn prepare(Journal { header, state, .. }: &Journal, path: &Path) -> io::Result<()> {
    client::refresh_name(path);
    if path.exists() {
        return if path.is_file() { Ok(()) } else { Err(io::Error::other("it is not a regular file")) };
    }
    let mut draft = tempfile::Builder::new();
    let draft = draft.prefix(".adio-new-").permissions(PermissionsExt::from_mode(0o666));
    let mut draft = draft.tempfile_in(path.parent().unwrap_or(path))?;
    let site = MarkSite::at(draft.path())?;
    let is_found = Stamp::at(&header.path).is_ok_and(|now| now.is_same_file(&state.seen));
    let mut fill = || {
        // First, so that whatever is flushed during the copy still counts as missing.
        let (holders, mut original) = (MarkSite::at(&header.path)?.list()?.holders(), File::open(&header.path)?);
        client::refresh(&original)?;
        // Not every store can change them, and the owner's own are no wider than the umask.
        let _ = draft.as_file().set_permissions(original.metadata()?.permissions());
        io::copy(&mut original, &mut draft).and_then(|_| draft.as_file().sync_all())?;
        holders.into_iter().try_for_each(|holder| site.inherit(holder))
    };
    let filled = if is_found { fill() } else { Ok(()) };
    match filled.and_then(|()| Ok(draft.persist_noclobber(path)?)) {
        Ok(_) if is_found => Ok(()),
        Ok(_) => {
            log::warn(format_args!(
                "{}: the original is gone, so it gets the cached bytes and no others",
                path.display()
            ));
            Ok(())
        }
        Err(cause) => {
            let _ = site.list().and_then(|listing| site.remove_holders(&listing, |_| true));
            if cause.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(cause) }
        }
    }
}
