//! Where a datatype's data lies, in memory or in a file of another representation.

use adio_core::layout::{Layout, Shape};
use adio_core::{Error, ErrorKind, Result};

use super::constructor::{Constructor, Dimension, Unit};
use super::handle::{TypeHandle, too_large};
use super::predefined::{Basic, Members, Predefined};
use super::walk::{self, OldTypes};

/// Decodes `datatype`. Its bounds are the host's, so that its rules of alignment hold.
pub fn shape_in_memory(datatype: TypeHandle) -> Result<Shape> {
    let typemap = |Shape { layout, lower, extent }| Typemap { entries: layout.into(), lower, extent };
    let derive = |datatype: TypeHandle, constructor: Constructor<'_>, old: OldTypes<'_, Typemap>| {
        let layout = construct(constructor, &old)?.layout;
        let (ours, theirs) = (layout.size(), datatype.size()?);
        if ours != theirs {
            let cause = format_args!("the host gives the datatype {theirs} bytes, but its constructor gives it {ours}");
            return Err(Error::new(ErrorKind::Datatype, cause));
        }
        let (lower, extent) = datatype.bounds()?;
        Ok(typemap(Shape { layout, lower, extent }))
    };
    walk::fold(datatype, |leaf| Ok(typemap(leaf.shape.clone())), derive).map(Shape::from)
}

/// Decodes `datatype` for a file in which basic types have the sizes that `size_of` gives, and no alignment.
///
/// Displacements that count elements scale with them; those given in bytes stay as they are.
pub fn shape_in_file(datatype: TypeHandle, size_of: impl Fn(&Basic) -> Result<u64>) -> Result<Shape> {
    let leaf = |Predefined { members, .. }: &Predefined| {
        let markers = Markers {
            lower: matches!(members, Members::LowerMarker).then_some(0),
            upper: matches!(members, Members::UpperMarker).then_some(0),
        };
        let size = members.basics().iter().map(&size_of).sum::<Result<u64>>()?;
        TypemapEntries { layout: Layout::run(0, size)?, markers }.bounded()
    };
    walk::fold(datatype, leaf, |_, constructor, old| construct(constructor, &old)?.bounded()).map(Shape::from)
}

/// A whole datatype.
struct Typemap {
    entries: TypemapEntries,
    lower: i64,
    extent: i64,
}

/// Some of a datatype's data and bound markers.
#[derive(Clone)]
struct TypemapEntries {
    layout: Layout,
    markers: Markers,
}

/// The outermost explicit bounds, which take the place of the data's own.
#[derive(Clone, Copy, Default)]
struct Markers {
    lower: Option<i64>,
    upper: Option<i64>,
}

fn construct(constructor: Constructor<'_>, old: &OldTypes<'_, Typemap>) -> Result<TypemapEntries> {
    match constructor {
        Constructor::Strided { count: 0, .. } => Ok(Layout::EMPTY.into()),
        Constructor::Strided { count, length, stride, unit } => {
            let old = old.of(0);
            old.block(length, 0)?.repeated(count, old.bytes(stride, unit)?)
        }
        // An index list may have millions of blocks, and most are of one basic type.
        Constructor::Blocks { count, lengths, displacements, unit } if old.only().is_some_and(Typemap::is_dense) => {
            let old = old.of(0);
            let (first, size) = (old.entries.layout.bounds().start, old.entries.layout.size());
            let step = if matches!(unit, Unit::Bytes) { 1 } else { size };
            let run = |block| {
                let offset = i128::from(first) + i128::from(displacements.get(block)) * i128::from(step);
                (offset, lengths.get(block).max(0) as u128 * u128::from(size))
            };
            Ok(Layout::of_runs((0..count).map(run))?.into())
        }
        Constructor::Blocks { count, lengths, displacements, unit } => {
            TypemapEntries::sequence((0..count).filter(|&block| lengths.get(block) > 0).map(|block| {
                let old = old.of(block);
                old.block(lengths.get(block) as u64, old.bytes(displacements.get(block), unit)?)
            }))
        }
        Constructor::Array(dimensions) => {
            let element = old.of(0).entries.clone().resized(0, old.of(0).extent)?.bounded()?;
            Ok(dimensions.iter().try_fold(element, |inner, dimension| inner.along(dimension))?.entries)
        }
        Constructor::Resized { lower, extent } => old.of(0).entries.clone().resized(lower, extent),
    }
}

impl Typemap {
    /// Whether any number of elements in a row are one run, and nothing else.
    fn is_dense(&self) -> bool {
        let TypemapEntries { layout, markers: Markers { lower, upper } } = &self.entries;
        layout.is_one_run() && layout.size() as i64 == self.extent && lower.or(*upper).is_none()
    }

    fn bytes(&self, displacement: i64, unit: Unit) -> Result<i64> {
        match unit {
            Unit::Bytes => Ok(displacement),
            Unit::Extents => displacement.checked_mul(self.extent).ok_or_else(too_large),
        }
    }

    /// `length` elements in a row, from the byte `offset` on.
    fn block(&self, length: u64, offset: i64) -> Result<TypemapEntries> {
        self.entries.repeated(length, self.extent)?.shifted(offset)
    }

    /// An array of these elements with one dimension.
    fn along(&self, dimension: &Dimension) -> Result<Self> {
        let &Dimension { size, start, period, blocks, block_len, last_len } = dimension;
        let bytes = |index| self.bytes(index, Unit::Extents);
        let whole = self.block(block_len, bytes(start)?)?.repeated(blocks, bytes(period)?);
        let last = (last_len > 0).then(|| self.block(last_len, bytes(size - last_len as i64)?));
        TypemapEntries::sequence([whole].into_iter().chain(last))?.resized(0, bytes(size)?)?.bounded()
    }
}

impl TypemapEntries {
    fn shifted(&self, by: i64) -> Result<Self> {
        Ok(Self { layout: self.layout.shifted(by)?, markers: self.markers.moved(by.into(), by.into())? })
    }

    fn repeated(&self, count: u64, stride: i64) -> Result<Self> {
        let Some(steps) = count.checked_sub(1) else { return Ok(Layout::EMPTY.into()) };
        let reach = i128::from(steps) * i128::from(stride);
        let markers = self.markers.moved(reach.min(0), reach.max(0))?;
        Ok(Self { layout: self.layout.repeated(count, stride)?, markers })
    }

    fn sequence(parts: impl Iterator<Item = Result<Self>>) -> Result<Self> {
        let mut markers = Markers::default();
        let layout = Layout::sequence(parts.map(|part| {
            let part = part?;
            markers.lower = markers.lower.into_iter().chain(part.markers.lower).min();
            markers.upper = markers.upper.max(part.markers.upper);
            Ok(part.layout)
        }))?;
        Ok(Self { layout, markers })
    }

    fn resized(self, lower: i64, extent: i64) -> Result<Self> {
        let upper = lower.checked_add(extent).ok_or_else(too_large)?;
        Ok(Self { markers: Markers { lower: Some(lower), upper: Some(upper) }, ..self })
    }

    fn bounded(self) -> Result<Typemap> {
        let data = self.layout.bounds();
        let (lower, upper) = (self.markers.lower.unwrap_or(data.start), self.markers.upper.unwrap_or(data.end));
        Ok(Typemap { entries: self, lower, extent: upper.checked_sub(lower).ok_or_else(too_large)? })
    }
}

impl Markers {
    fn moved(self, lower_by: i128, upper_by: i128) -> Result<Self> {
        let moved = |marker: Option<i64>, by| {
            marker.map(|marker| i64::try_from(i128::from(marker) + by).map_err(|_| too_large())).transpose()
        };
        Ok(Self { lower: moved(self.lower, lower_by)?, upper: moved(self.upper, upper_by)? })
    }
}

impl From<Layout> for TypemapEntries {
    fn from(layout: Layout) -> Self {
        Self { layout, markers: Markers::default() }
    }
}

impl From<Typemap> for Shape {
    fn from(Typemap { entries, lower, extent }: Typemap) -> Self {
        Self { layout: entries.layout, lower, extent }
    }
}
