//! Reserves a file's blocks.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use adio_core::{Error, MIB, Result};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};

use super::reader::fill;
use super::rewrite::store;

const WINDOW: u64 = 4 * MIB;
/// The smallest hole that a file system keeps.
const SECTOR: usize = 512;

/// Reserves the first `size` bytes. Where the file system cannot, zeros are written wherever the file has them or ends.
pub(super) fn allocate(file: &File, size: u64, is_readable: bool) -> Result<()> {
    let failure = |cause: std::io::Error| Error::system(format_args!("allocate {size} bytes"), cause);
    loop {
        match fallocate(file, FallocateFlags::empty(), 0, size as i64) {
            Err(Errno::EINTR) => {}
            Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => break,
            reserved => return reserved.map_err(|cause| failure(cause.into())),
        }
    }
    let metadata = file.metadata().map_err(failure)?;
    let may_have_holes = metadata.blocks().saturating_mul(SECTOR as u64) < metadata.len();
    let start = if may_have_holes && is_readable { 0 } else { metadata.len() };
    let mut window = vec![0; WINDOW.min(size) as usize];
    (start..size).step_by(WINDOW as usize).try_for_each(|offset| {
        let window = &mut window[..WINDOW.min(size - offset) as usize];
        let filled = if is_readable { fill(file, offset, window)? } else { 0 };
        window[filled..].fill(0);
        rewrite_zeros(file, offset, window)
    })
}

/// Data stays untouched, so a write that fails halfway cannot spoil it.
fn rewrite_zeros(file: &File, offset: u64, window: &[u8]) -> Result<()> {
    let are_zero: Vec<_> = window.chunks(SECTOR).map(|sector| *sector == [0; SECTOR][..sector.len()]).collect();
    let mut start = 0;
    for sectors in are_zero.chunk_by(|one, next| one == next) {
        let end = window.len().min(start + sectors.len() * SECTOR);
        if sectors[0] {
            store(file, offset + start as u64, &window[start..end])?;
        }
        start = end;
    }
    Ok(())
}
