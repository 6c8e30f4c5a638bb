//! The ioctls that the driver sends, each with its record.

use std::fs::File;
use std::io;
use std::ops::Range;

use adio_core::Direction;
use nix::sys::ioctl::ioctl_num_type;
use nix::{request_code_read, request_code_write};

use super::layout::{MAGIC_COMPOSITE, MAGIC_V1, PATTERN_OVERSTRIPING, PATTERN_RAID0};
use crate::striped::kernel::Kernel;
use crate::striped::{Striping, field};

const LONG: usize = size_of::<libc::c_long>();
const SET_STRIPE: ioctl_num_type = request_code_write!(b'f', 154, LONG);
const GET_STRIPE: ioctl_num_type = request_code_write!(b'f', 155, LONG);
const GET_TARGET_COUNT: ioctl_num_type = request_code_read!(b'f', 168, LONG);
const LADVISE: ioctl_num_type = request_code_read!(b'f', 250, ADVICE_LEN);

const ANY_TARGET: u16 = u16::MAX;
/// Lustre answers with the whole layout, and cannot be told how much room there is. A layout is an extended attribute,
/// of at most 64 KiB on today's servers and 1 MiB on older ones.
const LAYOUT_ROOM: usize = 1 << 20;

const LADVISE_MAGIC: u32 = 0x1ADF_1CE0;
const LADVISE_HEADER_LEN: usize = 32;
const ADVICE_LEN: usize = 32;
/// The client refuses `LAH_COUNT_MAX` itself.
const MOST_ADVICE: usize = 1023;
const LOCK_NO_EXPAND: u16 = 3;
const LOCK_AHEAD: u16 = 4;
const MODE_READ: u16 = 1;
const MODE_WRITE: u16 = 2;
/// The request neither waits nor takes a lock from another client.
const FLAG_ASYNC: u32 = 1;

/// Gives a file that has no layout yet a plain one.
pub(super) fn set_layout(kernel: &dyn Kernel, file: &File, striping: Striping) -> io::Result<()> {
    let pattern = PATTERN_RAID0 | if striping.is_overstriped { PATTERN_OVERSTRIPING } else { 0 };
    let record = [
        &MAGIC_V1.to_ne_bytes()[..],
        &pattern.to_ne_bytes(),
        &[0; 16],
        &striping.unit.to_ne_bytes(),
        &striping.factor.to_ne_bytes(),
        &striping.first_target.unwrap_or(ANY_TARGET).to_ne_bytes(),
    ];
    exchange_layout(kernel, file, SET_STRIPE, &record.concat()).map(drop)
}

/// The file's whole layout, with zeros after it.
pub(super) fn get_layout(kernel: &dyn Kernel, file: &File) -> io::Result<Vec<u8>> {
    // Asked with a plain layout's magic, Lustre would describe a composite one by a single component.
    match exchange_layout(kernel, file, GET_STRIPE, &MAGIC_COMPOSITE.to_ne_bytes()) {
        // A client from before composite layouts.
        Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => {
            exchange_layout(kernel, file, GET_STRIPE, &MAGIC_V1.to_ne_bytes())
        }
        reply => reply,
    }
}

fn exchange_layout(kernel: &dyn Kernel, file: &File, request: ioctl_num_type, record: &[u8]) -> io::Result<Vec<u8>> {
    let mut room = vec![0; LAYOUT_ROOM];
    room[..record.len()].copy_from_slice(record);
    // SAFETY: the record holds no pointer, and has room for the largest answer.
    unsafe { kernel.ioctl(file, request, &mut room) }.map(|()| room)
}

/// The number of the file system's OSTs, which only a folder tells.
pub(super) fn count_targets(kernel: &dyn Kernel, folder: &File) -> io::Result<u32> {
    // Anything but 0 would ask for the metadata targets.
    let mut count = [0; LONG];
    // SAFETY: the argument has the size that the request names, and is no pointer.
    unsafe { kernel.ioctl(folder, GET_TARGET_COUNT, &mut count) }?;
    Ok(u32::from_ne_bytes(field(&count, 0)))
}

/// From now on, I/O through this open of the file locks no more than its own pages.
pub(super) fn forbid_expansion(kernel: &dyn Kernel, file: &File) -> io::Result<()> {
    ladvise(kernel, file, &[advice(LOCK_NO_EXPAND, 0, 0, [0, 0])])
}

/// Asks for a lock on each of `extents`, none of which is empty, and does not wait for them.
pub(super) fn lock_ahead(
    kernel: &dyn Kernel,
    file: &File,
    direction: Direction,
    extents: &[Range<u64>],
) -> io::Result<()> {
    let mode = if direction == Direction::Write { MODE_WRITE } else { MODE_READ };
    // Lustre takes the last byte, and wants it after the first.
    let bounds = |extent: &Range<u64>| [extent.start, (extent.end - 1).max(extent.start + 1)];
    let all: Vec<_> = extents.iter().map(|extent| advice(LOCK_AHEAD, mode, FLAG_ASYNC, bounds(extent))).collect();
    all.chunks(MOST_ADVICE).try_for_each(|batch| ladvise(kernel, file, batch))
}

fn advice(kind: u16, mode: u16, flags: u32, [first, last]: [u64; 2]) -> [u8; ADVICE_LEN] {
    let mut record = [0; ADVICE_LEN];
    record[..2].copy_from_slice(&kind.to_ne_bytes());
    record[2..4].copy_from_slice(&mode.to_ne_bytes());
    record[4..8].copy_from_slice(&flags.to_ne_bytes());
    record[8..16].copy_from_slice(&first.to_ne_bytes());
    record[16..24].copy_from_slice(&last.to_ne_bytes());
    record
}

fn ladvise(kernel: &dyn Kernel, file: &File, batch: &[[u8; ADVICE_LEN]]) -> io::Result<()> {
    let mut record = [LADVISE_MAGIC.to_ne_bytes(), (batch.len() as u32).to_ne_bytes()].concat();
    record.resize(LADVISE_HEADER_LEN, 0);
    record.extend(batch.as_flattened());
    // SAFETY: the record holds no pointer, and as much advice as its header counts.
    unsafe { kernel.ioctl(file, LADVISE, &mut record) }
}
