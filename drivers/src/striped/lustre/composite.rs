//! The one stripe size and width that suit all of a composite file.

use super::layout::{Component, Width};

/// A larger common unit would leave most aggregators idle in most calls.
const MOST_COMMON_UNIT: u32 = 64 << 20;

/// For a file that may grow without bound.
pub(super) fn for_writing(components: &[Component]) -> Option<(u32, Width)> {
    let mirror = best_mirror(components, |component| component.is_preferred_for_writes);
    Some(summary(&mirror, mirror.last()?))
}

/// For a file that stays `size` bytes long.
pub(super) fn for_reading(components: &[Component], size: u64) -> Option<(u32, Width)> {
    let mut mirror = best_mirror(components, |component| component.is_preferred_for_reads);
    let held = |component: &&Component| component.extent.end.min(size).saturating_sub(component.extent.start);
    let first = *mirror.first()?;
    mirror.retain(|component| held(component) > 0);
    Some(summary(&mirror, mirror.iter().copied().max_by_key(held).unwrap_or(first)))
}

/// The components of the first mirror that is up to date, and if possible preferred.
fn best_mirror(components: &[Component], is_preferred: fn(&Component) -> bool) -> Vec<&Component> {
    let mirrors = components.chunk_by(|one, next| one.mirror == next.mirror);
    let rank = |mirror: &&[Component]| (mirror.iter().any(|part| part.is_stale), !mirror.iter().any(is_preferred));
    mirrors.min_by_key(rank).unwrap_or_default().iter().collect()
}

/// The least unit that is made of whole stripes in all `components`, and the width of the `bulk` of the file.
fn summary(components: &[&Component], bulk: &Component) -> (u32, Width) {
    let common = components.iter().try_fold(bulk.stripe_size, |unit, component| {
        (unit / greatest_common_divisor(unit, component.stripe_size)).checked_mul(component.stripe_size)
    });
    (common.filter(|&unit| unit <= MOST_COMMON_UNIT).unwrap_or(bulk.stripe_size), bulk.width)
}

fn greatest_common_divisor(one: u32, other: u32) -> u32 {
    if other == 0 { one } else { greatest_common_divisor(other, one % other) }
}
