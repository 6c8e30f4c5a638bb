//! Reads the layout that Lustre answers with. No length or offset in it is trusted.

use std::io;
use std::ops::Range;

use crate::striped::field;

pub(super) const MAGIC_V1: u32 = 0x0BD1_0BD0;
/// The same record with a pool's name after it.
const MAGIC_V3: u32 = 0x0BD3_0BD0;
pub(super) const MAGIC_COMPOSITE: u32 = 0x0BD6_0BD0;
/// The data is kept outside Lustre.
const MAGIC_FOREIGN: u32 = 0x0BD7_0BD0;

pub(super) const PATTERN_RAID0: u32 = 1;
const PATTERN_MDT: u32 = 0x100;
pub(super) const PATTERN_OVERSTRIPING: u32 = 0x200;
pub(super) const MOST_STRIPES: u16 = 2000;
/// Counts from here on are negative: -1 is a stripe on each target, and under overstriping -2 is two.
const LOWEST_NEGATIVE_COUNT: u16 = 0xFFE0;

/// `lov_user_md_v1`, `lov_comp_md_v1` and `lov_comp_md_entry_v1`, without what follows each.
const PLAIN_LEN: usize = 32;
const HEADER_LEN: usize = 32;
const ENTRY_LEN: usize = 48;

const FLAG_STALE: u32 = 0x1;
const FLAG_PREFER_READ: u32 = 0x2;
const FLAG_PREFER_WRITE: u32 = 0x4;
const FLAG_EXTENSION: u32 = 0x40;
const FLAG_PARITY: u32 = 0x80;

pub(super) enum Layout {
    /// `None` if the file has no stripes.
    Plain(Option<(u32, Width)>),
    /// The components whose data is on OSTs, in order within each mirror.
    Composite(Vec<Component>),
}

/// How many stripes there are side by side.
#[derive(Clone, Copy)]
pub(super) enum Width {
    Stripes(u16),
    /// In a part of the file that has no objects yet.
    OnEachTarget(u16),
}

/// A part of a file with stripes of its own.
pub(super) struct Component {
    pub(super) mirror: u16,
    pub(super) is_stale: bool,
    pub(super) is_preferred_for_reads: bool,
    pub(super) is_preferred_for_writes: bool,
    /// With the room that it may extend itself into.
    pub(super) extent: Range<u64>,
    /// Not 0.
    pub(super) stripe_size: u32,
    pub(super) width: Width,
}

pub(super) fn parse(reply: &[u8]) -> io::Result<Layout> {
    let header = reply.get(..HEADER_LEN).ok_or_else(|| damaged("it ends in its header"))?;
    match u32_at(header, 0) {
        MAGIC_COMPOSITE => components(reply).map(Layout::Composite),
        _ => striping(reply).map(Layout::Plain),
    }
}

/// The stripe size and width of a plain layout, or of a component's.
fn striping(record: &[u8]) -> io::Result<Option<(u32, Width)>> {
    let cut_short = || damaged("a component is cut short");
    match u32_at(record.get(..4).ok_or_else(cut_short)?, 0) {
        MAGIC_V1 | MAGIC_V3 => {}
        MAGIC_FOREIGN => return Ok(None),
        magic => return Err(io::Error::other(format!("its kind, {magic:#x}, is unknown"))),
    }
    let record = record.get(..PLAIN_LEN).ok_or_else(cut_short)?;
    let (pattern, size) = (u32_at(record, 4), u32_at(record, 24));
    let width = match u16::from_ne_bytes(field(record, 28)) {
        count @ ..LOWEST_NEGATIVE_COUNT => Width::Stripes(count),
        count if pattern & PATTERN_OVERSTRIPING != 0 => Width::OnEachTarget(count.wrapping_neg()),
        _ => Width::OnEachTarget(1),
    };
    Ok((size != 0 && pattern & PATTERN_MDT == 0).then_some((size, width)))
}

fn components(reply: &[u8]) -> io::Result<Vec<Component>> {
    let (len, count) = (u32_at(reply, 4) as usize, usize::from(u16::from_ne_bytes(field(reply, 14))));
    let reply = reply.get(..len).ok_or_else(|| damaged("it is longer than the reply"))?;
    let entries_end = HEADER_LEN + count * ENTRY_LEN;
    let entries = reply.get(HEADER_LEN..entries_end).ok_or_else(|| damaged("it ends in its list of components"))?;
    let mut components = Vec::<Component>::new();
    for entry in entries.chunks_exact(ENTRY_LEN) {
        let (mirror, flags) = ((u32_at(entry, 0) >> 16) as u16 & 0x7FFF, u32_at(entry, 4));
        let extent = u64::from_ne_bytes(field(entry, 8))..u64::from_ne_bytes(field(entry, 16));
        if extent.start > extent.end {
            return Err(damaged("a component ends before it starts"));
        }
        let (offset, size) = (u32_at(entry, 24) as usize, u32_at(entry, 28) as usize);
        let record = reply.get(offset..).and_then(|rest| rest.get(..size)).filter(|_| offset >= entries_end);
        let striping = striping(record.ok_or_else(|| damaged("a component lies outside it"))?)?;
        if flags & FLAG_EXTENSION != 0 {
            // Its "stripe size" is the step by which the component before it grows.
            let grows = |before: &&mut Component| before.mirror == mirror && before.extent.end == extent.start;
            if let Some(before) = components.last_mut().filter(grows) {
                before.extent.end = extent.end;
            }
        } else if let Some((stripe_size, width)) = striping.filter(|_| flags & FLAG_PARITY == 0) {
            components.push(Component {
                mirror,
                is_stale: flags & FLAG_STALE != 0,
                is_preferred_for_reads: flags & FLAG_PREFER_READ != 0,
                is_preferred_for_writes: flags & FLAG_PREFER_WRITE != 0,
                extent,
                stripe_size,
                // Without objects, 0 stands for the file system's default, which is 1 unless a site changes it.
                width: if matches!(width, Width::Stripes(0)) { Width::Stripes(1) } else { width },
            });
        }
    }
    Ok(components)
}

fn u32_at(record: &[u8], offset: usize) -> u32 {
    u32::from_ne_bytes(field(record, offset))
}

fn damaged(how: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged: {how}"))
}
