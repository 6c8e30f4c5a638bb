//! File views: the bytes of a file that a process sees, and how positions count them.

pub use crate::layout::Footprint;
use crate::layout::{Layout, Shape};
use crate::{Error, ErrorKind, Result};

/// A filetype, tiled from a displacement on. Positions count etypes. The default shows every byte.
#[derive(Clone, Debug)]
pub struct View {
    displacement: u64,
    etype_size: u64,
    /// The first tile, with the displacement added.
    tile: Layout,
    extent: i64,
}

impl Default for View {
    fn default() -> Self {
        Self { displacement: 0, etype_size: 1, tile: Layout::run(0, 1).expect("one byte fits"), extent: 1 }
    }
}

impl View {
    /// The view with these parts. The filetype may be empty, unordered or overlapping, but not start before the view.
    pub fn new(displacement: u64, etype_size: u64, filetype: &Shape) -> Result<Self> {
        let size = filetype.layout.size();
        if !size.is_multiple_of(etype_size) {
            let cause = format_args!("a filetype of {size} bytes is not made of etypes of {etype_size} bytes");
            return Err(Error::new(ErrorKind::Datatype, cause));
        }
        if let low @ ..0 = filetype.layout.bounds().start {
            return Err(Error::new(
                ErrorKind::Datatype,
                format_args!("the filetype has the negative displacement {low}"),
            ));
        }
        let tile = i64::try_from(displacement).ok().and_then(|by| filetype.layout.shifted(by).ok());
        let tile = tile.ok_or_else(|| too_far(format_args!("a filetype at displacement {displacement}")))?;
        Ok(Self { displacement, etype_size: etype_size.max(1), tile, extent: filetype.extent })
    }

    /// The bytes in an etype; an empty one counts as 1.
    pub fn etype_size(&self) -> u64 {
        self.etype_size
    }

    /// Whether the filetype has no data, so that the view shows nothing.
    pub fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// Where the `bytes` data bytes from `position` on lie.
    pub fn footprint(&self, position: u64, bytes: u64) -> Result<Footprint> {
        self.footprint_after(position.saturating_mul(self.etype_size), bytes)
    }

    /// Where the `bytes` data bytes lie that follow the first `passed`. Neither need be whole etypes.
    pub fn footprint_after(&self, passed: u64, bytes: u64) -> Result<Footprint> {
        if bytes == 0 {
            return Ok(Footprint::default());
        }
        if self.is_empty() {
            let cause = format_args!("cannot access {bytes} bytes through a view whose filetype is empty");
            return Err(Error::new(ErrorKind::Argument, cause));
        }
        let too_far = || too_far(format_args!("an access at position {}", passed / self.etype_size));
        let (tiles, skip) = self.tiles_holding(passed, bytes).ok_or_else(too_far)?;
        let footprint = Footprint::of_part(&tiles, skip..skip + bytes);
        if self.extent < 0 && !footprint.as_ref().is_ok_and(|file| file.bounds().start >= self.displacement) {
            let cause = format_args!("the filetype's extent of {} takes the access before the view", self.extent);
            return Err(Error::new(ErrorKind::Datatype, cause));
        }
        footprint
    }

    /// The tiles that an access touches, and how many of their data bytes come before it.
    fn tiles_holding(&self, start: u64, bytes: u64) -> Option<(Layout, u64)> {
        let size = Some(self.tile.size()).filter(|_| start < u64::MAX)?;
        let (passed, skip) = (i64::try_from(start / size).ok()?, start % size);
        let first = self.tile.shifted(passed.checked_mul(self.extent)?).ok()?;
        Some((first.tiled(skip.checked_add(bytes)?.div_ceil(size), self.extent).ok()?, skip))
    }

    /// Where the etype at `position` starts. In an empty view, that is the displacement.
    pub fn byte_offset(&self, position: u64) -> Result<u64> {
        self.offset_after(position.saturating_mul(self.etype_size))
    }

    /// The same for the data byte that follows the first `passed`.
    pub fn offset_after(&self, passed: u64) -> Result<u64> {
        if self.is_empty() { Ok(self.displacement) } else { Ok(self.footprint_after(passed, 1)?.bounds().start) }
    }

    /// The position that `MPI_SEEK_END` counts from: just past the data before the end of the file, rounded up.
    pub fn end_position(&self, file_size: u64) -> u64 {
        let (end, high) = (i128::from(file_size), i128::from(self.tile.bounds().end));
        // Tiles that do not advance never reach the end: the first one has to do.
        let passed = if end < high || self.extent <= 0 { 0 } else { (end - high) / i128::from(self.extent) + 1 };
        let rest = self.tile.bytes_before(i64::try_from(end - passed * i128::from(self.extent)).unwrap_or(i64::MAX));
        let bytes = passed as u128 * u128::from(self.tile.size()) + u128::from(rest);
        bytes.div_ceil(self.etype_size.into()).min(i64::MAX as u128) as u64
    }
}

fn too_far(what: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::Argument, format_args!("{what} reaches past the largest file offset"))
}
