//! Reading, modifying and writing a window whose other writers are kept out.

use std::fs::File;
use std::os::unix::fs::FileExt;

use adio_core::access::Access;
use adio_core::memory::room;
use adio_core::{Error, Result};

use super::reader::reopen;

/// Of offsets, lengths and memory, for a direct read.
const ALIGNMENT: u64 = 4096;

/// False if the holes could not be read for certain. Part of `write` may then have been made.
pub(super) fn rewrite(file: &File, is_coherent: bool, write: &Access, scratch: &mut Vec<u8>) -> Result<bool> {
    let (bounds, len) = (write.file.bounds(), write.file.len());
    // With the last byte in place, no client can take its old idea of the size for the end of the file.
    let mut last = [0];
    write.part(len - 1..len).overlay(&mut last, bounds.end - 1);
    store(file, bounds.end - 1, &last)?;

    let origin = bounds.start / ALIGNMENT * ALIGNMENT;
    let pages_len = bounds.end.next_multiple_of(ALIGNMENT) - origin;
    let memory = room(scratch, pages_len + ALIGNMENT);
    let skipped = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT as usize;
    let pages = &mut memory[skipped..][..pages_len as usize];
    // Dropping the kernel's pages would skip those that another process is using.
    let filled = if is_coherent {
        file.read_at(pages, origin)
    } else {
        reopen(file, true).and_then(|it| it.read_at(pages, origin))
    };
    if !filled.is_ok_and(|filled| origin + filled as u64 >= bounds.end) {
        return Ok(false);
    }
    let window = &mut pages[(bounds.start - origin) as usize..(bounds.end - origin) as usize];
    write.overlay(window, bounds.start);
    store(file, bounds.start, window).map(|()| true)
}

pub(super) fn store(file: &File, offset: u64, from: &[u8]) -> Result<()> {
    let failure = |cause| Error::system(format_args!("write {} bytes at byte {offset}", from.len()), cause);
    file.write_all_at(from, offset).map_err(failure)
}
