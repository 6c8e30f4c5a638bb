//! The innermost copy loops. For a short run, a call to `memcpy` would cost more than the copy.

use std::ptr::copy_nonoverlapping;

/// One level of a loop nest: how often it turns, and how far each side moves in a turn.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) count: usize,
    pub(super) from: isize,
    pub(super) to: isize,
}

impl Axis {
    pub(super) const ONCE: Self = Self { count: 1, from: 0, to: 0 };
}

/// Copies a run of `len` bytes at each point of a grid, with a loop made for that length.
///
/// # Safety
/// Each run is readable at `from` and writable at `to`, and the two do not overlap.
pub(super) unsafe fn copy_grid(from: *const u8, to: *mut u8, len: usize, inner: Axis, outer: Axis) {
    macro_rules! by_length {
        (exactly $($exact:literal)*; twice $($half:literal)*) => {
            match len {
                $($exact => each(from, to, inner, outer, |from, to| copy_nonoverlapping(from, to, $exact)),)*
                $(_ if len <= 2 * $half => each(from, to, inner, outer, |from, to| ends::<$half>(from, to, len)),)*
                _ => each(from, to, inner, outer, |from, to| copy_run(from, to, len)),
            }
        };
    }
    // SAFETY: each arm copies exactly `len` bytes a run. The arms for 0, 1 and 2 leave `ends` at least its `N`.
    unsafe { by_length!(exactly 0 1 2 4 8 12 16 24 32 40 48 64 80 96 128; twice 2 4 8 16 32 64) }
}

#[inline(always)]
fn each(mut from: *const u8, mut to: *mut u8, inner: Axis, outer: Axis, copy: impl Fn(*const u8, *mut u8)) {
    for _ in 0..outer.count {
        let (mut source, mut target) = (from, to);
        for _ in 0..inner.count {
            copy(source, target);
            (source, target) = (source.wrapping_offset(inner.from), target.wrapping_offset(inner.to));
        }
        (from, to) = (from.wrapping_offset(outer.from), to.wrapping_offset(outer.to));
    }
}

/// Copies one run of any length.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[inline(always)]
pub(super) unsafe fn copy_run(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm stays within the `len` bytes.
    unsafe {
        match len {
            0 => {}
            1 => ends::<1>(from, to, len),
            2..4 => ends::<2>(from, to, len),
            4..8 => ends::<4>(from, to, len),
            8..16 => ends::<8>(from, to, len),
            16..=32 => ends::<16>(from, to, len),
            33..=64 => ends::<32>(from, to, len),
            65..=128 => ends::<64>(from, to, len),
            129..=SLICE | STREAMED.. => copy_nonoverlapping(from, to, len),
            _ => copy_in_slices(from, to, len),
        }
    }
}

/// Between these lengths glibc uses `rep movsb`, which some AMD processors run at a quarter of their speed when
/// source and target lie a few bytes apart within their pages: just what a `malloc`ed buffer and a mapping do.
const SLICE: usize = 2 << 10;
const STREAMED: usize = 1 << 20;

/// # Safety
/// As for [`copy_nonoverlapping`].
unsafe fn copy_in_slices(from: *const u8, to: *mut u8, len: usize) {
    for at in (0..len).step_by(SLICE) {
        // SAFETY: the slice lies within the `len` bytes.
        unsafe { copy_nonoverlapping(from.add(at), to.add(at), SLICE.min(len - at)) };
    }
}

/// Copies a run as its first and its last `N` bytes.
///
/// # Safety
/// As for [`copy_nonoverlapping`], and `len` is from `N` to `2 * N`.
#[inline(always)]
unsafe fn ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: both moves lie within the `len` bytes.
    unsafe {
        copy_nonoverlapping(from, to, N);
        copy_nonoverlapping(from.add(len - N), to.add(len - N), N);
    }
}
