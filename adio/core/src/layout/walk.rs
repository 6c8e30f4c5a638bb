//! Visiting a layout's runs in data order, as many at a time as the tree allows.

use std::ops::Range;

use super::seek::{cut_list, cut_tiles, entry_holding};
use super::{Layout, RunStart, Strip, TreeKind};

impl Strip {
    fn single(offset: i64, len: u64) -> Self {
        Self { offset, len, stride: len as i64, count: 1 }
    }
}

/// Takes the runs of a walk. The provided methods break larger pieces into strips; a copy does better.
pub(crate) trait Visitor: Sized {
    fn strip(&mut self, strip: Strip);

    /// A stretch of an index list whose starts count from `origin`. The last entry only ends the one before it.
    fn entries(&mut self, origin: i64, entries: &[RunStart]) {
        for pair in entries.windows(2) {
            self.strip(Strip::single(origin + pair[0].start, pair[1].before - pair[0].before));
        }
    }

    /// `count` whole tiles of several runs each.
    fn tiles(&mut self, origin: i64, tile: &Layout, stride: i64, count: u64) {
        (0..count as i64).for_each(|index| tile.walk_whole(origin + index * stride, self));
    }
}

impl<F: FnMut(Strip)> Visitor for F {
    fn strip(&mut self, strip: Strip) {
        self(strip);
    }
}

impl Layout {
    /// Shows `visitor` the runs of `data`, with `origin` added to their offsets.
    pub(crate) fn walk(&self, origin: i64, data: Range<u64>, visitor: &mut impl Visitor) {
        if data.is_empty() {
            return;
        }
        let origin = origin + self.first;
        match self.kind() {
            None => visitor.strip(Strip::single(origin + data.start as i64, data.end - data.start)),
            Some(&TreeKind::Repeat { stride, ref tile, .. }) => {
                for (tiles, within) in cut_tiles(tile.size, data) {
                    let origin = origin + tiles.start as i64 * stride;
                    match tiles.end - tiles.start {
                        1 => tile.walk(origin, within, visitor),
                        count => tile.walk_tiles(origin, stride, count, visitor),
                    }
                }
            }
            Some(TreeKind::Runs(entries)) => walk_entries(origin, entries, data, visitor),
            Some(TreeKind::List(parts)) => {
                for (part, within) in cut_list(parts, data) {
                    if within.end - within.start == part.size {
                        part.walk_whole(origin, visitor);
                    } else {
                        part.walk(origin, within, visitor);
                    }
                }
            }
        }
    }

    /// [`walk`](Self::walk) over all of a layout that is not empty, with no division and no search.
    pub(crate) fn walk_whole(&self, origin: i64, visitor: &mut impl Visitor) {
        let origin = origin + self.first;
        match self.kind() {
            None => visitor.strip(Strip::single(origin, self.size)),
            Some(&TreeKind::Repeat { count, stride, ref tile }) => tile.walk_tiles(origin, stride, count, visitor),
            Some(TreeKind::Runs(entries)) => visitor.entries(origin, entries),
            Some(TreeKind::List(parts)) => parts.iter().for_each(|(_, part)| part.walk_whole(origin, visitor)),
        }
    }

    fn walk_tiles(&self, origin: i64, stride: i64, count: u64, visitor: &mut impl Visitor) {
        match self.node {
            None => visitor.strip(Strip { offset: origin, len: self.size, stride, count }),
            Some(_) => visitor.tiles(origin, self, stride, count),
        }
    }

    /// Calls `visit` with the offset and length of each run of `data`. Neighbours may touch.
    pub(crate) fn for_each_run(&self, data: Range<u64>, mut visit: impl FnMut(i64, u64)) {
        self.walk(0, data, &mut |strip: Strip| {
            (0..strip.count as i64).for_each(|index| visit(strip.offset + index * strip.stride, strip.len));
        });
    }
}

fn walk_entries(origin: i64, entries: &[RunStart], data: Range<u64>, visitor: &mut impl Visitor) {
    let (head, tail) = (entry_holding(entries, data.start), entry_holding(entries, data.end - 1));
    let head_len = data.end.min(entries[head + 1].before) - data.start;
    visitor.strip(Strip::single(origin + entries[head].start + (data.start - entries[head].before) as i64, head_len));
    if tail > head {
        visitor.entries(origin, &entries[head + 1..=tail]);
        visitor.strip(Strip::single(origin + entries[tail].start, data.end - entries[tail].before));
    }
}
