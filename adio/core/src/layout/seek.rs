//! Finding a byte in a layout, by arithmetic and binary search.

use std::ops::Range;

use super::{Layout, RunStart, TreeKind};

impl Layout {
    /// The offset of data byte `byte`, and how many bytes from there on are known to be adjacent.
    pub(crate) fn locate(&self, mut byte: u64) -> (i64, u64) {
        let (mut layout, mut origin) = (self, 0);
        loop {
            origin += layout.first;
            match layout.kind() {
                None => return (origin + byte as i64, layout.size - byte),
                Some(TreeKind::Repeat { stride, tile, .. }) => {
                    origin += (byte / tile.size) as i64 * stride;
                    (layout, byte) = (tile, byte % tile.size);
                }
                Some(TreeKind::Runs(entries)) => {
                    let index = entry_holding(entries, byte);
                    let RunStart { start, before } = entries[index];
                    return (origin + start + (byte - before) as i64, entries[index + 1].before - byte);
                }
                Some(TreeKind::List(parts)) => {
                    let (before, part) = &parts[part_holding(parts, byte)];
                    (layout, byte) = (part, byte - before);
                }
            }
        }
    }

    /// The number of data bytes before the first that lies at `offset` or beyond. Only unordered lists are scanned.
    pub(crate) fn bytes_before(&self, mut offset: i64) -> u64 {
        if offset >= self.bounds().end {
            return self.size;
        }
        // From here on, `layout` holds a byte at `offset` or beyond.
        let (mut layout, mut bytes) = (self, 0);
        while offset > layout.first {
            offset -= layout.first;
            let Some(node) = &layout.node else { return bytes + offset as u64 };
            match &node.kind {
                TreeKind::Repeat { stride, tile, .. } => {
                    let high = tile.bounds().end;
                    let passed = if offset < high { 0 } else { (offset - high) / stride + 1 };
                    bytes += passed as u64 * tile.size;
                    (layout, offset) = (tile, offset - passed * stride);
                }
                TreeKind::Runs(entries) => {
                    let end = |at: usize| entries[at].start + (entries[at + 1].before - entries[at].before) as i64;
                    let index = first_where(entries.len() - 1, node.summary.ordered, |at| end(at) > offset);
                    let RunStart { start, before } = entries[index];
                    return bytes + before + (offset.max(start) - start) as u64;
                }
                TreeKind::List(parts) => {
                    let index = first_where(parts.len(), node.summary.ordered, |at| parts[at].1.bounds().end > offset);
                    bytes += parts[index].0;
                    layout = &parts[index].1;
                }
            }
        }
        bytes
    }
}

/// The first index below `count` that passes `test`, or `count`. If `sorted`, all later ones pass too.
fn first_where(count: usize, sorted: bool, test: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, count);
    while low < high {
        let probe = if sorted { low.midpoint(high) } else { low };
        if test(probe) { high = probe } else { low = probe + 1 }
    }
    low
}

pub(super) fn entry_holding(entries: &[RunStart], byte: u64) -> usize {
    entries.partition_point(|entry| entry.before <= byte) - 1
}

fn part_holding(parts: &[(u64, Layout)], byte: u64) -> usize {
    parts.partition_point(|(before, _)| *before <= byte) - 1
}

/// Cuts `data` into a partial tile, whole tiles and a partial tile: their numbers, and the data of each of them.
pub(super) fn cut_tiles(tile_size: u64, data: Range<u64>) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
    let (head, skip) = (data.start / tile_size, data.start % tile_size);
    let (tail, rest) = (data.end / tile_size, data.end % tile_size);
    let pieces = if head == tail {
        [Some((head..head + 1, skip..rest)), None, None]
    } else {
        let whole = head + u64::from(skip > 0)..tail;
        [
            (skip > 0).then_some((head..head + 1, skip..tile_size)),
            (!whole.is_empty()).then_some((whole, 0..tile_size)),
            (rest > 0).then_some((tail..tail + 1, 0..rest)),
        ]
    };
    pieces.into_iter().flatten()
}

/// The parts that `data` touches, each with its own share of it.
pub(super) fn cut_list(parts: &[(u64, Layout)], data: Range<u64>) -> impl Iterator<Item = (&Layout, Range<u64>)> {
    let Range { start, end } = data;
    let touched = parts[part_holding(parts, start)..].iter().take_while(move |(before, _)| *before < end);
    touched.map(move |(before, part)| (part, start.saturating_sub(*before)..part.size.min(end - before)))
}
