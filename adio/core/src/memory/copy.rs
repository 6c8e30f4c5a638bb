//! Copying between bytes that a layout scatters and the same bytes packed.

use std::ops::Range;

use super::kernels::{Axis, copy_grid, copy_run};
use crate::layout::{Layout, RunStart, Strip, Visitor};

/// A tile of up to this many runs is copied a field at a time, as if from an array of structs.
const MOST_FIELDS: usize = 16;
/// A strip of fewer runs makes a poor inner loop, and is taken as fields.
const SHORTEST_ROW: u64 = 8;
/// The tiles of one such pass, few enough to stay in the first-level cache until the last field.
const TILES_A_PASS: u64 = 32;

/// The byte at `offset` from `base`. It need not lie in the same object: from a null `base`, offsets are addresses.
#[inline(always)]
pub(super) fn address(base: *mut u8, offset: i64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add_signed(offset as isize))
}

/// Packs `data` of `layout`, whose offsets count from `base`, into `packed`.
///
/// # Safety
/// Those bytes are readable, as many are writable at `packed`, and the two do not overlap.
pub(super) unsafe fn gather(layout: &Layout, data: Range<u64>, base: *mut u8, packed: *mut u8) {
    layout.walk(0, data, &mut RunCopier::<true> { base, packed });
}

/// The inverse of [`gather`]. Where runs overlap, any of them may win.
///
/// # Safety
/// Those bytes are writable, as many are readable at `packed`, and the two do not overlap.
pub(super) unsafe fn scatter(layout: &Layout, data: Range<u64>, base: *mut u8, packed: *const u8) {
    layout.walk(0, data, &mut RunCopier::<false> { base, packed: packed.cast_mut() });
}

/// Exists only during [`gather`] and [`scatter`], whose callers answer for every run that it is shown.
struct RunCopier<const GATHER: bool> {
    base: *mut u8,
    /// The next packed byte.
    packed: *mut u8,
}

impl<const GATHER: bool> RunCopier<GATHER> {
    /// Orders the two sides as source and target.
    fn oriented<T>(scattered: T, packed: T) -> (T, T) {
        if GATHER { (scattered, packed) } else { (packed, scattered) }
    }

    fn axis(count: u64, stride: i64, packed_stride: u64) -> Axis {
        let (from, to) = Self::oriented(stride as isize, packed_stride as isize);
        Axis { count: count as usize, from, to }
    }

    /// Copies a grid of runs, the first at `offset` and `skip` bytes past the next packed one.
    fn grid(&self, offset: i64, skip: u64, len: u64, inner: Axis, outer: Axis) {
        let scattered = address(self.base, offset);
        let (from, to) = Self::oriented(scattered, self.packed.wrapping_add(skip as usize));
        // SAFETY: these are runs of the walk, and their places among the packed bytes.
        unsafe { copy_grid(from, to, len as usize, inner, outer) }
    }

    #[inline(always)]
    fn run(&mut self, offset: i64, len: u64) {
        let (from, to) = Self::oriented(address(self.base, offset), self.packed);
        // SAFETY: this is the next run of the walk.
        unsafe { copy_run(from, to, len as usize) };
        self.advance(len);
    }

    fn advance(&mut self, bytes: u64) {
        self.packed = self.packed.wrapping_add(bytes as usize);
    }

    /// Turns the loops inside out, so that the inner one has a fixed length. Kept apart from the recursion, whose
    /// frames would each hold the table.
    #[inline(never)]
    fn tiles_by_field(&mut self, origin: i64, tile: &Layout, stride: i64, count: u64) {
        let (mut fields, mut known) = ([(0, 0); MOST_FIELDS], 0);
        tile.for_each_run(0..tile.size(), |offset, len| {
            fields[known] = (offset, len);
            known += 1;
        });
        for done in (0..count).step_by(TILES_A_PASS as usize) {
            let tiles = TILES_A_PASS.min(count - done);
            let (origin, mut skip) = (origin + done as i64 * stride, 0);
            for &(offset, len) in &fields[..known] {
                self.grid(origin + offset, skip, len, Self::axis(tiles, stride, tile.size()), Axis::ONCE);
                skip += len;
            }
            self.advance(tiles * tile.size());
        }
    }
}

impl<const GATHER: bool> Visitor for RunCopier<GATHER> {
    fn strip(&mut self, Strip { offset, len, stride, count }: Strip) {
        if count == 1 {
            return self.run(offset, len);
        }
        self.grid(offset, 0, len, Self::axis(count, stride, len), Axis::ONCE);
        self.advance(count * len);
    }

    fn entries(&mut self, origin: i64, entries: &[RunStart]) {
        // A copy that nothing else can point to stays in registers.
        let mut local = Self { ..*self };
        for pair in entries.windows(2) {
            local.run(origin + pair[0].start, pair[1].before - pair[0].before);
        }
        *self = local;
    }

    fn tiles(&mut self, origin: i64, tile: &Layout, stride: i64, count: u64) {
        if let Some(row) = tile.as_strip().filter(|row| row.count >= count.min(SHORTEST_ROW)) {
            let (inner, outer) = (Self::axis(row.count, row.stride, row.len), Self::axis(count, stride, tile.size()));
            self.grid(origin, 0, row.len, inner, outer);
            self.advance(count * tile.size());
        } else if tile.run_count() <= count.min(MOST_FIELDS as u64) {
            self.tiles_by_field(origin, tile, stride, count);
        } else {
            (0..count as i64).for_each(|index| tile.walk_whole(origin + index * stride, self));
        }
    }
}
